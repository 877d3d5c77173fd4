#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "core/error.hpp"
#include "import/onnx/model.hpp"

namespace anyfer::testing {

/// The node tests of the onnx package, in the folder that ANYFER_ONNX_NODE_TESTS names. Without it the test is skipped,
/// or fails in CI.
class NodeTests : public ::testing::Test {
 protected:
  void SetUp() override {
    const char* root = std::getenv("ANYFER_ONNX_NODE_TESTS");
    if (!root) {
      ASSERT_FALSE(std::getenv("CI")) << "ANYFER_ONNX_NODE_TESTS is not set";
      GTEST_SKIP() << "no node tests: set ANYFER_ONNX_NODE_TESTS";
    }
    for (const auto& entry : std::filesystem::directory_iterator(root)) {
      if (entry.is_directory()) cases_.insert(entry.path());
    }
  }

  std::set<std::filesystem::path> cases_;
};

/// `kind` is "input" or "output".
inline Tensor read_case_tensor(const std::filesystem::path& folder, const char* kind, size_t index) {
  return onnx::read_tensor_file(folder / "test_data_set_0" / text("{}_{}.pb", kind, index));
}

}  // namespace anyfer::testing
