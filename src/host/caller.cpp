#include "host/caller.hpp"

#include <pwd.h>
#include <unistd.h>

#include "host/system_files.hpp"

namespace anyfer::host {

Caller this_caller() {
  Caller caller{static_cast<int>(getuid()), static_cast<int>(getgid()), geteuid() == 0};
  caller.has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
  auto& variables = caller.variables;
  for (char** entry = environ; *entry; ++entry) {
    const std::string_view setting = *entry;
    const size_t equals = setting.find('=');
    variables.emplace(setting.substr(0, equals), setting.substr(equals + 1));
  }
  if (caller.is_root && variables.contains("SUDO_UID") && variables.contains("SUDO_GID")) {
    caller.user = number_in(variables["SUDO_UID"]);
    caller.group = number_in(variables["SUDO_GID"]);
  }
  if (const passwd* account = getpwuid(caller.user)) caller.name = account->pw_name;
  if (variables.contains("HOME")) caller.home = variables["HOME"];
  return caller;
}

}  // namespace anyfer::host
