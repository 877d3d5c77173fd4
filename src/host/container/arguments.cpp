#include "host/container/arguments.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "host/system_files.hpp"

namespace anyfer::host {
namespace {

constexpr const char* kProxyVariables[] = {"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "NO_PROXY",
                                           "http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy"};

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

std::string quoted(const std::string& word, char quote, std::string_view escaped_quote) {
  std::string result(1, quote);
  for (const char letter : word) result += letter == quote ? escaped_quote : std::string_view(&letter, 1);
  return result + quote;
}

/// The engines read the values of --mount and --gpus as a line of CSV.
std::string csv_field(const std::string& field) {
  const bool is_plain = field.find_first_of(",\"\r\n") == std::string::npos;
  return is_plain ? field : quoted(field, '"', "\"\"");
}

/// Not --volume, which cannot name a folder with a colon, and makes one that is missing.
Words mount(const std::string& source, const std::string& target, bool is_read_only) {
  return {"--mount", text("type=bind,{},{}{}", csv_field("source=" + source), csv_field("target=" + target),
                          is_read_only ? ",readonly" : "")};
}

}  // namespace

Words engine_options(const ContainerSettings& settings) {
  Words words;
  for (const std::string& device : settings.devices) append(words, {"--device", device});
  if (settings.nvidia_gpus == Words{"all"}) {
    append(words, {"--gpus", "all"});
  } else if (!settings.nvidia_gpus.empty()) {
    append(words, {"--gpus", csv_field("device=" + join(settings.nvidia_gpus, ","))});
  }
  if (settings.needs_nvidia_runtime) append(words, {"--runtime", "nvidia"});
  if (settings.is_rootless_podman) {
    // The host's groups have no numbers in the container's namespace.
    if (!settings.groups.empty()) append(words, {"--group-add", "keep-groups"});
    words.emplace_back("--userns=keep-id");
  } else {
    for (const int group : settings.groups) append(words, {"--group-add", std::to_string(group)});
  }
  for (const std::string& folder : settings.read_only_folders) append(words, mount(folder, folder, true));
  for (const auto& [name, value] : settings.variables) append(words, {"--env", text("{}={}", name, value)});
  // Frameworks load code that they compile into their caches, hence exec.
  append(words, {"--user", text("{}:{}", settings.user, settings.group), "--cap-drop=ALL",
                 "--security-opt=no-new-privileges", "--read-only", "--tmpfs", "/tmp:exec"});
  if (settings.offline) words.emplace_back("--network=none");
  return words;
}

Words run_command(ContainerSettings settings, const ContainerJob& job, const Snapshot& snapshot, const Caller& caller) {
  const bool is_podman = settings.format == Format::podman;
  if (!settings.is_rootless_docker) {  // Root too, or the folder could not be written to.
    settings.user = caller.user;
    settings.group = caller.group;
  }
  settings.variables["USER"] = caller.name.empty() ? "user" : caller.name;  // The image has no account for the number.

  // Without --init the command would be process 1, which Ctrl-C does not end. PyTorch's loaders need the shared memory.
  Words words{is_podman ? "podman" : "docker", "run", "--rm", "--init", "--interactive", "--shm-size=1g"};
  if (caller.has_terminal) words.emplace_back("--tty");
  if (settings.image.starts_with("localhost/anyfer:")) {
    words.emplace_back("--pull=never");
    if (!job.models_folder.empty()) {
      append(words, {"--tmpfs", "/tmp/anyfer:mode=1777"});  // runc 1.3.3 would leave it to root alone.
      append(words, mount(job.models_folder, "/tmp/anyfer/models", true));
    }
  }
  append(words, engine_options(settings));
  append(words, mount(job.folder, "/work", false));
  append(words, {"--workdir", "/work"});
  // The other way into the folder would be to relabel its files for good.
  if (snapshot.system.has_selinux) words.emplace_back("--security-opt=label=disable");
  for (const char* name : kProxyVariables) {
    // By name alone, so that a password in one shows in no list of processes.
    if (!settings.offline && caller.variables.contains(name)) append(words, {"--env", name});
  }
  append(words, job.engine_arguments);
  words.push_back(settings.image);
  append(words, job.command);
  return words;
}

bool has_loopback_proxy(const Caller& caller) {
  return std::ranges::any_of(kProxyVariables, [&](const std::string& name) {
    const auto found = caller.variables.find(name);
    if (found == caller.variables.end() || name == "NO_PROXY" || name == "no_proxy") return false;
    return contains(found->second, "localhost") || contains(found->second, "127.0.0.") ||
           contains(found->second, "[::1]");
  });
}

std::string shell_line(const Words& words) {
  constexpr std::string_view kPlain = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+=/.,:@%";
  Words spelled;
  for (const std::string& word : words) {
    const bool is_plain = !word.empty() && word.find_first_not_of(kPlain) == std::string::npos;
    spelled.push_back(is_plain ? word : quoted(word, '\'', R"('\'')"));
  }
  return join(spelled, " ");
}

}  // namespace anyfer::host
