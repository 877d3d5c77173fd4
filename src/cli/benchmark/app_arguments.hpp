#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/shape.hpp"

namespace anyfer::cli {

/// By input name, where an empty name stands for every input. -data_shape may give several for each.
using ShapeLists = std::map<std::string, std::vector<Shape>>;

/// What -d names: "MULTI:GPU,CPU" is {"multi", {"gpu", "cpu"}}, and "BATCH:GPU(16)" is {"batch", {"gpu"}, 16}.
struct AppDevice {
  std::string scheme;
  std::vector<std::string> members;
  int batch = 1;
};

/// The flags of OpenVINO's benchmark_app.
struct AppArguments {
  std::string model;
  std::vector<std::string> inputs;
  AppDevice device{"", {"cpu"}};
  std::string hint, api = "async", precision, cache_folder;
  double seconds = 0;
  int64_t iterations = 0;
  int batch = 0, requests = 0, streams = 0, threads = 0, percentile = 50;
  ShapeLists shapes, data_shapes;
  bool inference_only = true, uses_device_memory = false, counts_layers = false;
};

/// Each fails on text of another form. An open dimension, such as ? or 1..8, becomes kUnknownDim.
AppDevice parse_app_device(std::string word);
ShapeLists parse_shape_lists(const std::string& word);

int benchmark_app(const AppArguments& arguments);

}  // namespace anyfer::cli
