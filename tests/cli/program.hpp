#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "support/corpus.hpp"
#include "support/scratch.hpp"

namespace anyfer::testing {

using Words = std::vector<std::string>;

struct Outcome {
  int exit_code = 0;  ///< Negative for a signal.
  std::string out, err;
};

/// $ANYFER_PROGRAM, or else the anyfer beside this program.
std::string program_path();

/// Runs that program as a user does. Its cache is scratch/anyfer.
class ProgramTest : public ::testing::Test {
 protected:
  /// `variables` are NAME=VALUE, and replace those of this process.
  Outcome run(Words arguments, Words variables = {}) const;
  /// What a command prints with --json. The test fails unless the command succeeds.
  nlohmann::json run_json(Words arguments) const;
  /// Expects no results, and one line of error that holds `cause`.
  void expect_refusal(const Words& arguments, int exit_code, const std::string& cause) const;
  /// The id of each device that `anyfer devices` calls usable, but for software drivers, which are slow.
  Words usable_devices() const;

  static std::string model(const std::string& name) { return corpus_path("models/onnx/" + name + ".onnx"); }

  Scratch scratch;
};

class CorpusProgramTest : public ProgramTest {
 protected:
  void SetUp() override { SKIP_WITHOUT_CORPUS(); }
};

}  // namespace anyfer::testing
