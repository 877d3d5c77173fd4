#include <nlohmann/json.hpp>

#include "cli/console.hpp"
#include "cli/input_files.hpp"
#include "cli/output_paths.hpp"
#include "core/error.hpp"
#include "core/npy.hpp"
#include "runtime/runner.hpp"

namespace anyfer::cli {
namespace {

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
  const std::vector<Tensor> inputs = read_inputs(arguments.input_files, setup);
  Runner runner(*setup.model, setup.opened.device, setup.plan_options);
  setup.announce(runner.plan());

  runner.run(inputs);
  std::vector<std::pair<std::string, Tensor>> outputs;
  for (const Port& port : runner.outputs()) outputs.emplace_back(port.name, runner.output(outputs.size()));
  write_npz(arguments.output, outputs);
  print_outputs(runner, arguments.json);
  return kExitDone;
}

}  // namespace anyfer::cli
