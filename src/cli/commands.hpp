#pragma once

// Each command takes its parsed arguments, and returns an exit code or throws.

#include <map>
#include <string>
#include <vector>

#include "vision/detector_options.hpp"

namespace anyfer::cli {

constexpr int kExitDone = 0, kExitFailed = 1, kExitUsage = 2;

/// The options that mean the same in every command that runs a model.
struct SharedArguments {
  std::string device = "auto";
  std::string precision = "auto";
  std::map<std::string, Shape> shapes;
  int threads = 0;
  bool json = false;
};

struct DetectArguments : SharedArguments {
  std::optional<std::string> model;
  std::vector<std::string> sources;
  std::optional<std::string> output;
  DetectorOptions detector;
  bool benchmark = false;
};

struct RunArguments : SharedArguments {
  std::string model;
  std::map<std::string, std::string> input_files;  ///< By the input's name.
  std::string output;
};

struct BenchArguments : SharedArguments {
  std::string model;
  int batch = 0;
  double seconds = 3;
  bool with_transfers = false;
};

int detect(const DetectArguments& arguments);
int run(const RunArguments& arguments);
int bench(const BenchArguments& arguments);
int devices(bool json);

}  // namespace anyfer::cli
