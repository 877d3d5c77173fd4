#include "support/lavapipe.hpp"

#include <cstdlib>
#include <filesystem>

namespace anyfer::testing {

ScopedVariable::ScopedVariable(std::string name, const std::string& value) : name_(std::move(name)) {
  if (const char* before = std::getenv(name_.c_str())) before_ = before;
  setenv(name_.c_str(), value.c_str(), 1);
}

ScopedVariable::~ScopedVariable() {
  if (before_) {
    setenv(name_.c_str(), before_->c_str(), 1);
  } else {
    unsetenv(name_.c_str());
  }
}

Lavapipe::Lavapipe()
    : driver_("VK_DRIVER_FILES", ANYFER_LAVAPIPE),
      shader_cache_("MESA_SHADER_CACHE_DIR",
                    std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path()) {}

}  // namespace anyfer::testing
