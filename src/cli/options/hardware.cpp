#include "cli/options/options.hpp"

namespace anyfer::cli {

Action declare_devices(CLI::App& app) {
  app.description("List the devices, and try a kernel on each");
  const CLI::Option* json = app.add_flag("--json", "Print the results as JSON");
  const CLI::Option* test = app.add_flag("--test", "Also compare every family of Vulkan kernels with the CPU");
  return [=] { return devices(json->as<bool>(), test->as<bool>()); };
}

}  // namespace anyfer::cli
