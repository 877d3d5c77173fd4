#include "operators/scope.hpp"

#include <algorithm>

#include "operators/table.hpp"
#include "operators/types.hpp"

namespace anyfer {
namespace {

/// All that layers fold may take this much memory, and this many times that of the model's weights and inputs.
constexpr size_t kFoldingAllowance = size_t{256} << 20, kFoldingFactor = 16;

struct Postponed {};
struct LeftToHost {};

}  // namespace

void Scope::give(const std::string& name, Value value) {
  given_bytes_ += value.type().bytes();
  define(name, std::move(value));
}

void Scope::define(const std::string& name, Value value) {
  if (!values_.emplace(name, std::move(value)).second) fail("the tensor {:?} is defined twice", name);
}

Value Scope::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? Value() : found->second;
}

void Scope::enter(const Network& network) {
  if (!remainder_.branches.insert(&network).second) return;
  for (const auto& entry : network.constants) {
    give(entry.first, in_context(text("tensor {:?}", entry.first), [&] { return checked_constant(entry.second); }));
  }
  for (const Layer& layer : network.layers) lower(layer);
}

void Scope::lower(const Layer& layer) {
  const auto is_unknown = [&](const std::string& name) { return !name.empty() && !values_.contains(name); };
  if (std::ranges::any_of(layer.inputs, is_unknown)) return remainder_.layers.push_back(&layer);
  const auto location = [&] { return text("node {:?} ({})", layer.name, layer.type); };
  try {
    return lower_now(layer);
  } catch (const Error& error) {
    fail("{}: {}", location(), error.what());
  } catch (const Postponed&) {
    remainder_.layers.push_back(&layer);
    if (remainder_.reason.empty()) remainder_.reason = location();
  } catch (const LeftToHost&) {
    if (remainder_.reason.empty()) remainder_.reason = location();
  }
}

void Scope::postpone() { throw Postponed(); }

void Scope::postpone_until_known(const std::string& name) {
  remainder_.deciding.insert(name);
  throw Postponed();
}

void Scope::leave_to_host(HostStep step) {
  remainder_.host_steps.push_back(std::move(step));
  throw LeftToHost();
}

void Scope::lower_now(const Layer& layer) {
  Call call(layer, *this);
  const std::vector<Value> results = find_operator(layer.type)->lower(call).values;
  call.check_all_was_read();
  for (size_t i = 0; i < layer.outputs.size(); ++i) {
    if (!call.wants_output(i)) continue;
    if (i >= results.size() || !results[i]) fail("output {} is not supported", i + 1);
    if (results[i].constant()) count_folded(layer, *results[i].constant());
    name_new_nodes(results[i], layer.name.empty() ? layer.outputs[i] : layer.name);
    define(layer.outputs[i], results[i]);
  }
}

void Scope::count_folded(const Layer& layer, const Tensor& result) {
  const Value first = layer.inputs.empty() ? Value() : find(layer.inputs[0]);
  if (first && first.constant() && first.constant()->bytes().data() == result.bytes().data()) return;
  (layer.inputs.empty() ? given_bytes_ : folded_bytes_) += result.bytes().size();
  const size_t limit = kFoldingAllowance + kFoldingFactor * given_bytes_;
  if (folded_bytes_ > limit) fail("the model's constants fold to more than {} MiB", limit >> 20);
}

}  // namespace anyfer
