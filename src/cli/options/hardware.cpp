#include "cli/options/options.hpp"

namespace anyfer::cli {

Action declare_devices(CLI::App& app) {
  app.description("List the devices, and try a kernel on each");
  const CLI::Option* json = app.add_flag("--json", "Print the results as JSON");
  return [=] { return devices(json->as<bool>()); };
}

}  // namespace anyfer::cli
