#include "operators/call.hpp"

#include <algorithm>

#include "operators/compose.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

Tensor single(Tensor tensor, size_t index) {
  if (tensor.count() != 1) fail("input {} is {}, where one value is needed", index + 1, to_string(tensor.type()));
  return tensor;
}

/// The tensors that a subgraph reads and does not define.
std::set<std::string> outer_names(const Network& network) {
  std::set<std::string> names;
  for (const Port& output : network.outputs) names.insert(output.name);
  for (const Layer& layer : network.layers) {
    names.insert(layer.inputs.begin(), layer.inputs.end());
    for (const auto& [name, attribute] : layer.attributes) {
      if (const auto* inner = std::get_if<Subgraph>(&attribute)) names.merge(outer_names(**inner));
    }
  }
  names.erase("");
  for (const Port& input : network.inputs) names.erase(input.name);
  for (const auto& [name, tensor] : network.constants) names.erase(name);
  for (const Layer& layer : network.layers) {
    for (const std::string& name : layer.outputs) names.erase(name);
  }
  return names;
}

}  // namespace

Call::Call(const Layer& layer, Scope& scope) : layer_(layer), scope_(scope), read_inputs_(layer.inputs.size()) {
  inputs_.reserve(layer.inputs.size());
  for (const std::string& name : layer.inputs) inputs_.push_back(name.empty() ? Value() : scope.find(name));
}

Call::Call(const Layer& layer, Scope& scope, std::vector<Value> inputs)
    : layer_(layer), scope_(scope), inputs_(std::move(inputs)), read_inputs_(inputs_.size()) {}

bool Call::has_all_inputs() const {
  return std::ranges::equal(layer_.inputs, inputs_,
                            [](const std::string& name, const Value& value) { return name.empty() || value; });
}

Value Call::input(size_t index) {
  Value value = optional_input(index);
  if (!value) fail("input {} is missing", index + 1);
  return value;
}

Value Call::float_input(size_t index, int min_rank) {
  Value value = input(index);
  if (!is_float(value.dtype())) fail("input {} is {}, where floats are needed", index + 1, to_string(value.type()));
  if (value.rank() < min_rank) {
    fail("input {} is {}, where at least {} axes are needed", index + 1, to_string(value.type()), min_rank);
  }
  return value;
}

Value Call::optional_input(size_t index) {
  if (index >= inputs_.size()) return {};
  read_inputs_[index] = true;
  return inputs_[index];
}

std::vector<Value> Call::all_inputs() {
  std::vector<Value> values{input(0)};
  for (size_t i = 1; i < input_count(); ++i) values.push_back(input(i));
  return values;
}

Tensor Call::known(size_t index) {
  const Value value = input(index);
  if (value.constant()) return *value.constant();
  if (value.type().count() == 0) return Tensor(value.type());
  in_range(value.type().count(), 0, kMaxTableElements, "the size of an input that decides a shape");
  if (layer_.inputs.empty()) fail("input {} must be a constant", index + 1);
  scope_.postpone_until_known(layer_.inputs[index]);
}

Ints Call::known_ints(size_t index) {
  if (is_float(input(index).dtype())) fail("input {} has floats, where integers are needed", index + 1);
  return known(index).to_ints();
}

int64_t Call::known_int(size_t index) { return single(known(index), index).to_ints()[0]; }

float Call::known_float(size_t index) { return single(known(index), index).to_floats()[0]; }

const Attribute& Call::read_attribute(const std::string& name) {
  const auto found = layer_.attributes.find(name);
  if (found == layer_.attributes.end()) fail("the attribute {} is missing", name);
  read_attributes_.push_back(&found->second);
  return found->second;
}

bool Call::has_read(const Attribute& attribute) const { return std::ranges::count(read_attributes_, &attribute) > 0; }

int64_t Call::integer(const std::string& name, int64_t fallback) {
  return has(name) ? attribute<int64_t>(name) : fallback;
}

float Call::real(const std::string& name, float fallback) { return has(name) ? attribute<float>(name) : fallback; }

Ints Call::ints(const std::string& name, const Ints& fallback) { return has(name) ? attribute<Ints>(name) : fallback; }

std::string_view Call::choice(const std::string& name, std::initializer_list<std::string_view> choices) {
  if (!has(name)) return *choices.begin();
  const auto& value = attribute<std::string>(name);
  const auto* found = std::ranges::find(choices, value);
  if (found == choices.end()) fail("{} = {:?} is not supported", name, value);
  return *found;
}

void Call::ignore(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (has(name)) read_attribute(name);
  }
}

Ints Call::moved_ints(const std::string& name, int since, size_t index) {
  if (version() < since) return ints(name);
  return optional_input(index) ? known_ints(index) : Ints{};
}

std::vector<Value> Call::lower_subgraph(const std::string& name) {
  const Network& branch = *attribute<std::shared_ptr<const Network>>(name);
  scope_.enter(branch);
  std::vector<Value> outputs;
  for (const Port& output : branch.outputs) {
    if (!outputs.emplace_back(scope_.find(output.name))) Scope::postpone();
  }
  return outputs;
}

Value Call::apply(const std::string& type, std::vector<Value> inputs, std::map<std::string, Attribute> attributes) {
  const Layer other{layer_.name, type, kNewestVersion, {}, {"result"}, std::move(attributes)};
  Call inner(other, scope_, std::move(inputs));
  Value result = find_operator(type)->lower(inner).values[0];
  inner.check_all_was_read();
  return result;
}

Value Call::lower_as(const std::string& type, std::vector<Value> inputs, int version) {
  const Layer other{layer_.name, type, version, {}, {"result"}, layer_.attributes};
  Call inner(other, scope_, std::move(inputs));
  Value result = find_operator(type)->lower(inner).values[0];
  for (const auto& [name, attribute] : other.attributes) {
    if (inner.has_read(attribute)) read_attribute(name);
  }
  return result;
}

void Call::replace_with(Network replacement) {
  check_all_was_read();
  scope_.replace_layer(std::move(replacement));
}

std::vector<Value> Call::on_host(size_t count, HostFunction function) {
  std::vector<Tensor> constants;
  for (size_t i = 0; i < count; ++i) {
    if (const Tensor* tensor = input(i).constant()) constants.push_back(*tensor);
  }
  if (constants.size() == count) {
    std::vector<Value> results;
    for (const Tensor& result : function(constants)) results.push_back(constant(result));
    return results;
  }
  run_as_loop({layer_.inputs.begin(), layer_.inputs.begin() + count},
              [function = std::move(function)](InputTensors inputs, const BodyRunner&) { return function(inputs); });
}

std::vector<std::string> Call::capture(Network& body) const {
  std::vector<std::string> captured;
  for (const std::string& name : outer_names(body)) {
    const Value value = scope_.find(name);
    if (!value) Scope::postpone();
    if (value.constant()) {
      body.constants[name] = *value.constant();
    } else {
      body.inputs.push_back({captured.emplace_back(name)});
    }
  }
  return captured;
}

void Call::run_as_loop(std::vector<std::string> inputs, LoopFunction loop) {
  check_all_was_read();
  scope_.leave_to_host({&layer_, std::move(inputs), std::move(loop)});
}

void Call::check_all_was_read() const {
  for (const auto& [name, attribute] : layer_.attributes) {
    if (!has_read(attribute)) fail("the attribute {:?} is not supported", name);
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i] && !read_inputs_[i]) fail("input {} is not expected", i + 1);
  }
}

}  // namespace anyfer
