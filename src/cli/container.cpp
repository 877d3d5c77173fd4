#include <cstdio>
#include <filesystem>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "cli/host_commands.hpp"
#include "core/error.hpp"
#include "core/files.hpp"
#include "core/process.hpp"
#include "host/container/arguments.hpp"
#include "host/container/manifests.hpp"
#include "host/snapshot_file.hpp"
#include "host/survey.hpp"
#include "host/system_files.hpp"

namespace anyfer::cli {
namespace {

using namespace host;

Snapshot snapshot_for(const ContainerArguments& arguments) {
  if (arguments.from) return load_snapshot(*arguments.from);
  Snapshot snapshot = survey();
  snapshot.engines = survey_engines();
  return snapshot;
}

/// Prints their notes.
ContainerSettings settings_for(const ContainerArguments& arguments, const Snapshot& snapshot) {
  ContainerWishes wishes = arguments.wishes;
  wishes.format = arguments.format.value_or(snapshot.engines.has_only_podman() ? Format::podman : Format::docker);
  ContainerSettings settings = container_settings(snapshot, wishes, this_caller());
  for (const std::string& note : settings.notes) print_note("note: " + note);
  return settings;
}

/// Unlike print_result, it keeps the line breaks, which a quoted word may hold too.
void print_verbatim(const std::string& lines) {
  std::fputs(lines.c_str(), stdout);
  print_result("");
}

}  // namespace

int container(const ContainerArguments& arguments) {
  const ContainerSettings settings = settings_for(arguments, snapshot_for(arguments));
  if (settings.format == Format::compose) {
    print_verbatim(compose_file(settings));
  } else if (settings.format == Format::kubernetes) {
    print_verbatim(kubernetes_pod(settings));
  } else {
    std::vector<std::string> words = engine_options(settings);
    if (!arguments.wishes.image.empty()) words.push_back(settings.image);
    const std::string line = shell_line(words);
    if (line != join(words, " ")) print_note("note: these words hold quotes, so $(anyfer container) needs eval");
    print_verbatim(line);
  }
  return kExitDone;
}

int container_run(const ContainerArguments& arguments) {
  if (arguments.format == Format::compose || arguments.format == Format::kubernetes)
    fail("run takes no --format: choose docker or podman with run --engine");
  const Snapshot snapshot = snapshot_for(arguments);
  const std::string models = cache_folder() + "/models";
  const ContainerJob job{std::filesystem::current_path(), names_in(models).empty() ? "" : models,
                         arguments.engine_arguments, arguments.command};
  const Caller caller = this_caller();
  const std::vector<std::string> command = run_command(settings_for(arguments, snapshot), job, snapshot, caller);
  if (!arguments.wishes.offline && has_loopback_proxy(caller))
    print_note("note: your proxy is on this host's loopback, which a container reaches only with --network=host");
  if (!arguments.dry_run) become_process(command);
  print_verbatim(shell_line(command));
  return kExitDone;
}

}  // namespace anyfer::cli
