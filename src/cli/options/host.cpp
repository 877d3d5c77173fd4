#include <algorithm>

#include "cli/host_commands.hpp"
#include "cli/options/options.hpp"

namespace anyfer::cli {
namespace {

using host::Format;

/// Hands `take` the words that no option took, and those after "--". They stay as they were typed, whereas a positional
/// would split one such as [a,b].
void accept_command(CLI::App& app, const std::function<void(const Words& unknown, const Words& command)>& take) {
  // While a positional is unfilled, CLI11 does not hand what follows "--" back to the parent. This one takes nothing.
  app.add_option("COMMAND")->group("")->check([](const std::string&) { return std::string("never"); });
  app.allow_extras()->validate_positionals();
  app.callback([&app, take] {
    const Words left_over = app.remaining();
    const auto dashes = std::ranges::find(left_over, "--");
    if (left_over.end() - dashes == 1) throw CLI::ValidationError(app.get_name() + " needs -- and then a command");
    take({left_over.begin(), dashes}, {dashes == left_over.end() ? dashes : dashes + 1, left_over.end()});
  });
}

/// CLI11 would take an empty name, as from a variable that is unset, for no option at all.
std::string check_file_name(const std::string& name) { return name.empty() ? "the file's name is empty" : ""; }

/// The engine would take a word that is no option's value for the image, and the real image for the command.
void refuse_stray_word(const Words& engine_arguments) {
  const Words plain_flags{"-i", "-t", "-it", "-ti", "-d", "--rm", "--interactive", "--tty", "--detach"};
  bool may_be_value = false;
  for (const std::string& word : engine_arguments) {
    const bool is_option = word.starts_with('-');
    if (!is_option && !may_be_value)
      throw CLI::ValidationError("'" + word + "' is no option: an image goes after --image, and the command after --");
    may_be_value = is_option && word.find('=') == std::string::npos && std::ranges::count(plain_flags, word) == 0;
  }
}

void add_doctor_options(CLI::App& app, DoctorArguments& arguments) {
  app.description("Say why a GPU is not usable, or whether a program really uses one");
  app.usage("anyfer doctor [OPTIONS] [-- COMMAND...]");
  CLI::Option* pid =
      app.add_option("--pid", arguments.pid, "Say whether this process, or one that it started, is using a GPU")
          ->option_text("PID")
          ->check(between(1, 1 << 22));
  app.add_option("--save", arguments.save, "Write the snapshot of this host, without personal details")
      ->option_text("FILE")
      ->check(check_file_name)
      ->excludes(pid);
  CLI::Option* from = app.add_option("--from", arguments.from, "Diagnose a saved snapshot in place of this host")
                          ->option_text("FILE")
                          ->check(check_file_name)
                          ->excludes(pid);
  app.add_option("-t,--time", arguments.seconds,
                 "How long a driver may take to answer (default: 30), or --pid watches (default: 2)")
      ->option_text("SECONDS")
      ->check(between(0.1, 86400))
      ->excludes(from);
  app.add_flag("--json", arguments.json, "Print the results as JSON");
  app.add_option("--probe", arguments.probe)->group("");
  accept_command(app, [&](const Words& unknown, const Words& command) {
    if (!unknown.empty()) throw CLI::ExtrasError(unknown);
    if (!command.empty() && (arguments.pid || arguments.save || arguments.from || arguments.seconds))
      throw CLI::ValidationError("a command excludes every option but --json");
    arguments.command = command;
  });
  app.footer(
      "With a COMMAND, it runs that and says whether it used a GPU.\n"
      "It exits with 1 if a GPU that is present is unusable, or unless the program is seen to use one.\n\n"
      "Examples:\n"
      "  anyfer doctor --save report.json\n"
      "  anyfer doctor -- python train.py");
}

void add_format(CLI::App& app, const std::string& option, ContainerArguments& arguments, const Words& choices,
                const std::string& help) {
  const auto parse = [&](const std::string& word) {
    const std::map<std::string, Format> formats{{"docker", Format::docker},
                                                {"podman", Format::podman},
                                                {"compose", Format::compose},
                                                {"kubernetes", Format::kubernetes}};
    arguments.format = formats.at(word);
  };
  app.add_option_function<std::string>(option, parse, help + " (default: docker, or podman if only that is installed)")
      ->option_text(CLI::detail::join(choices, "|"))
      ->transform(CLI::IsMember(choices, CLI::ignore_case));
}

void add_container_options(CLI::App& app, ContainerArguments& arguments) {
  host::ContainerWishes& wishes = arguments.wishes;
  const auto check_image = [](const std::string& word) {
    return word.empty() || word[0] == '-' ? "'" + word + "' is no image's name" : "";
  };
  app.add_option("--image", wishes.image, "Any image (default: anyfer's own, from ./dev image)")
      ->option_text("IMAGE")
      ->check(check_image);
  app.add_option("--gpu", wishes.gpus, "Only this one, by doctor's number or PCI address; repeatable (default: all)")
      ->option_text("GPU")
      ->allow_extra_args(false);
  app.add_flag("--rocm", wishes.rocm, "Add /dev/kfd and the HSA_* settings, for images with ROCm");
  app.add_flag("--oneapi", wishes.oneapi, "Mount /dev/dri/by-path, for Intel's TensorFlow and oneCCL images");
  app.add_flag("--offline", wishes.offline, "Give the container no network");
  app.add_option("--from", arguments.from, "Go by a snapshot from doctor --save in place of this host")
      ->option_text("FILE")
      ->check(check_file_name);
}

CLI::App& add_run(CLI::App& parent, ContainerArguments& arguments) {
  CLI::App& app =
      *parent.add_subcommand("run", "Run a command in a container with those settings, as you, in this folder");
  app.usage("anyfer container run [OPTIONS] [ENGINE_ARGUMENT...] -- COMMAND...");
  add_format(app, "--engine", arguments, {"docker", "podman"}, "The engine");
  add_container_options(app, arguments);
  app.add_flag("--dry-run", arguments.dry_run, "Print the engine's command in place of running it");
  accept_command(app, [&](const Words& unknown, const Words& command) {
    if (command.empty()) throw CLI::ValidationError("run needs -- and then a command");
    refuse_stray_word(unknown);
    arguments.engine_arguments = unknown;
    arguments.command = command;
  });
  app.footer(
      "Other options before -- go to the engine. The exit code is the command's.\n\n"
      "Examples:\n"
      "  anyfer container run -- anyfer detect -m yolov8n.onnx photo.jpg\n"
      "  anyfer container run --image rocm/pytorch --rocm -v /data:/data:ro -- python train.py");
  return app;
}

}  // namespace

Action declare_doctor(CLI::App& app) { return bind_options(app, add_doctor_options, doctor); }

Action declare_container(CLI::App& app) {
  const auto arguments = std::make_shared<ContainerArguments>();
  app.description("Print the least that a container needs to use this host's GPUs");
  add_format(app, "--format", *arguments, {"docker", "podman", "compose", "kubernetes"}, "What to print");
  add_container_options(app, *arguments);
  const CLI::App* run = &add_run(app, *arguments);
  app.footer(
      "Examples:\n"
      "  docker run --rm $(anyfer container) localhost/anyfer:mesa anyfer doctor\n"
      "  anyfer container --format compose --image rocm/pytorch --rocm > compose.yaml");
  return [=] { return *run ? container_run(*arguments) : container(*arguments); };
}

}  // namespace anyfer::cli
