#include "cli/input_files.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/npy.hpp"

namespace anyfer::cli {
namespace {

void require_known_names(const std::map<std::string, std::string>& files, const Model& model) {
  const std::vector<Port>& ports = model.network().inputs;
  for (const auto& [name, path] : files) {
    if (std::ranges::count(ports, name, &Port::name) > 0) continue;
    std::string names;
    for (const Port& port : ports) names += text("{}'{}'", names.empty() ? "" : ", ", port.name);
    fail("{}: the model has no input '{}', only {}", model.path(), name, names);
  }
}

}  // namespace

std::vector<Tensor> read_inputs(const std::map<std::string, std::string>& files, Setup& setup) {
  const Model& model = *setup.model;
  std::map<std::string, Shape>& shapes = setup.plan_options.shapes;
  require_known_names(files, model);
  std::vector<Tensor> inputs;
  for (const auto& [name, type] : model.network().inputs) {
    if (!files.contains(name)) {
      fail("{0}: the input '{1}' needs a tensor of {2}: add -i {1}=FILE.npy", model.path(), name, to_string(type));
    }
    const TensorType found = inputs.emplace_back(read_npy(files.at(name))).type();
    const TensorType expected{type.dtype, shapes.contains(name) ? shapes.at(name) : type.shape};
    if (found.dtype != type.dtype || (shapes.contains(name) && found != expected)) {
      fail("{}: it holds {}, but the input '{}' takes {}", files.at(name), to_string(found), name, to_string(expected));
    }
    shapes[name] = found.shape;
  }
  return inputs;
}

}  // namespace anyfer::cli
