#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/console.hpp"
#include "cli/output_paths.hpp"
#include "cli/setup.hpp"
#include "core/error.hpp"
#include "core/npy.hpp"
#include "runtime/runner.hpp"

namespace anyfer::cli {
namespace {

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

void require_known_names(const Model& model, const RunArguments& arguments) {
  const std::vector<Port>& ports = model.network().inputs;
  for (const auto& [name, path] : arguments.input_files) {
    if (std::ranges::count(ports, name, &Port::name) > 0) continue;
    std::string names;
    for (const Port& port : ports) names += text("{}'{}'", names.empty() ? "" : ", ", port.name);
    fail("{}: the model has no input '{}', only {}", model.path(), name, names);
  }
}

/// In the order of the model's inputs.
NamedTensors read_inputs(const Model& model, const RunArguments& arguments) {
  require_known_names(model, arguments);
  NamedTensors inputs;
  for (const auto& [name, type] : model.network().inputs) {
    if (!arguments.input_files.contains(name)) {
      fail("{0}: the input '{1}' needs a tensor of {2}: add -i {1}=FILE.npy", model.path(), name, to_string(type));
    }
    const std::string& path = arguments.input_files.at(name);
    const Tensor& tensor = inputs.emplace_back(name, read_npy(path)).second;
    const TensorType expected{type.dtype, arguments.shapes.contains(name) ? arguments.shapes.at(name) : type.shape};
    if (tensor.dtype() != type.dtype || (arguments.shapes.contains(name) && tensor.type() != expected)) {
      fail("{}: it holds {}, but the input '{}' takes {}", path, to_string(tensor.type()), name, to_string(expected));
    }
  }
  return inputs;
}

void print_outputs(const Runner& runner, bool as_json) {
  const Plan& plan = runner.plan();
  Json outputs = Json::array();
  for (const auto& [name, type] : runner.outputs()) {
    outputs.push_back({{"name", name}, {"dtype", name_of(type.dtype)}, {"shape", type.shape}});
    if (!as_json) print_result(text("{}: {}", name, to_string(type)));
  }
  if (as_json) {
    print_json({{"device", plan.device().info().id}, {"precision", name_of(plan.precision())}, {"outputs", outputs}});
  }
}

}  // namespace

int run(const RunArguments& arguments) {
  std::vector<std::string> input_paths{arguments.model};
  for (const auto& [name, path] : arguments.input_files) input_paths.push_back(path);
  refuse_to_overwrite(input_paths, {arguments.output});

  Setup setup = set_up(arguments.model, arguments);
  const NamedTensors inputs = read_inputs(*setup.model, arguments);
  for (const auto& [name, tensor] : inputs) setup.plan_options.shapes[name] = tensor.shape();
  Runner runner(*setup.model, setup.opened.device, setup.plan_options);
  setup.announce(runner.plan());

  for (size_t index = 0; index < inputs.size(); ++index) runner.set_input(index, inputs[index].second);
  runner.run();
  NamedTensors outputs;
  for (const Port& port : runner.outputs()) outputs.emplace_back(port.name, runner.output(outputs.size()));
  write_npz(arguments.output, outputs);
  print_outputs(runner, arguments.json);
  return kExitDone;
}

}  // namespace anyfer::cli
