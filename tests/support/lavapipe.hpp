#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace anyfer::testing {

/// Sets an environment variable for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::string& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

/// While it lives, "vulkan" is Mesa's software driver, in the programs that a test starts and in the test's own
/// process. A process keeps the first drivers that it finds, so there "vulkan" may be a real GPU, or lavapipe
/// afterwards too.
///
/// Compiled shaders are kept in the build folder, whatever cache folder a test gives anyfer. A kernel still takes some
/// tenths of a second the first time, and YOLOv8n seconds for each run, so use small models.
class Lavapipe {
 public:
  Lavapipe();

 private:
  ScopedVariable driver_, shader_cache_;
};

}  // namespace anyfer::testing
