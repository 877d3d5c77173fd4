#include "operators/scope.hpp"

#include "operators/table.hpp"
#include "operators/types.hpp"

namespace anyfer {

Value Scope::find(const std::string& name) {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  if (const auto found = network_.constants.find(name); found != network_.constants.end()) {
    return values_[name] = checked_constant(found->second);
  }
  if (!outer_) fail("the tensor {:?} is used but never defined", name);
  return outer_->find(name);
}

std::vector<Value> Scope::lower() {
  for (const Layer& layer : network_.layers) {
    const auto located = [&](const Error& error) {
      return text("node {:?} ({}): {}", layer.name, layer.type, error.what());
    };
    try {
      lower_layer(layer);
    } catch (const ValueNeeded& error) {
      throw ValueNeeded(located(error), error.inputs);
    } catch (const Error& error) {
      throw Error(located(error));
    }
  }
  std::vector<Value> outputs;
  outputs.reserve(network_.outputs.size());
  for (const Port& output : network_.outputs) outputs.push_back(find(output.name));
  return outputs;
}

void Scope::lower_layer(const Layer& layer) {
  Call call(layer, *this);
  const std::vector<Value> results = find_operator(layer.type)->lower(call).values;
  call.check_all_was_read();
  for (size_t i = 0; i < layer.outputs.size(); ++i) {
    if (!call.wants_output(i)) continue;
    if (i >= results.size() || !results[i]) fail("output {} is not supported", i + 1);
    name_new_nodes(results[i], layer.name.empty() ? layer.outputs[i] : layer.name);
    define(layer.outputs[i], results[i]);
  }
}

}  // namespace anyfer
