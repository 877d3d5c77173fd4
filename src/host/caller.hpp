#pragma once

#include <map>
#include <string>

namespace anyfer::host {

/// Who runs this program.
struct Caller {
  int user = 0, group = 0;  ///< Under sudo, those of who typed it.
  bool is_root = false;     ///< Under sudo too.
  std::string name, home;
  bool has_terminal = false;
  std::map<std::string, std::string> variables;
};

Caller this_caller();

}  // namespace anyfer::host
