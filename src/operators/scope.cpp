#include "operators/scope.hpp"

#include <algorithm>
#include <ranges>

#include "operators/table.hpp"
#include "operators/types.hpp"

namespace anyfer {
namespace {

/// All that layers fold may take this much memory, and this many times that of the model's weights and inputs.
constexpr size_t kFoldingAllowance = size_t{256} << 20, kFoldingFactor = 16;

/// Loops within loops multiply their limits, so these hold for all of them together.
constexpr size_t kMaxUnrolledLayers = 50'000, kMaxUnrollingSegments = 32;

struct Postponed {};
struct LeftToHost {};
struct Replaced {};

size_t count_layers(const Network& network) {
  size_t count = network.layers.size();
  for (const Layer& layer : network.layers) {
    for (const auto& [name, attribute] : layer.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<const Network>>(&attribute)) count += count_layers(**inner);
    }
  }
  return count;
}

}  // namespace

std::vector<std::string> HostStep::outputs() const {
  std::vector<std::string> names = layer->outputs;
  std::erase(names, "");
  return names;
}

void Scope::give(const std::string& name, Value value) {
  given_bytes_ += value.type().bytes();
  define(name, std::move(value));
}

void Scope::define(const std::string& name, Value value) {
  char* const copy = std::pmr::polymorphic_allocator<char>(&memory_).allocate(name.size());
  const std::string_view key(copy, name.copy(copy, name.size()));
  const auto [entry, is_new] = values_.try_emplace(key);
  if (!is_new) fail("the tensor {:?} is defined twice", name);
  entry->second = std::move(value);
}

Value Scope::find(const std::string& name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? Value() : found->second;
}

void Scope::give_constants(const Network& network) {
  for (const auto& entry : network.constants) {
    const auto location = [&] { return text("tensor {:?}", entry.first); };
    give(entry.first, in_context(location, [&] { return checked_constant(entry.second); }));
  }
}

void Scope::enter(const Network& network) {
  if (!remainder_.branches.insert(&network).second) return;
  values_.reserve(values_.size() + network.constants.size() + network.layers.size());
  give_constants(network);
  for (const Layer& layer : network.layers) lower(layer);
}

void Scope::lower(const Layer& layer) {
  // Each iteration of a loop ends with a layer that is replaced in its turn, which recursion would pay for in stack.
  for (SmallVector<const Layer*, 4> pending{&layer}; !pending.empty();) {
    const Layer* next = pending.back();
    pending.pop_back();
    const Network* replacement = lower_or_leave(*next);
    if (!replacement) continue;
    give_constants(*replacement);
    for (const Layer& inner : std::views::reverse(replacement->layers)) pending.push_back(&inner);
  }
}

const Network* Scope::lower_or_leave(const Layer& layer) {
  Call call(layer, *this);
  if (!call.has_all_inputs()) {
    remainder_.layers.push_back(&layer);
    return nullptr;
  }
  const auto location = [&] { return text("node {:?} ({})", layer.name, layer.type); };
  try {
    in_context(location, [&] { lower_now(call); });
  } catch (const Postponed&) {
    remainder_.layers.push_back(&layer);
    if (remainder_.reason.empty()) remainder_.reason = location();
  } catch (const LeftToHost&) {
    if (remainder_.reason.empty()) remainder_.reason = location();
  } catch (const Replaced&) {
    return &replacements_->networks.back();
  }
  return nullptr;
}

bool Scope::may_unroll() const {
  const Replacements* done = remainder_.replacements.get();
  return !done || (done->layers < kMaxUnrolledLayers && done->segments < kMaxUnrollingSegments);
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

void Scope::replace_layer(Network replacement) {
  if (!replacements_) {
    const std::shared_ptr<const Replacements> earlier = remainder_.replacements;
    replacements_ = std::make_shared<Replacements>(
        Replacements{{}, earlier, earlier ? earlier->layers : 0, earlier ? earlier->segments + 1 : 1});
    remainder_.replacements = replacements_;
  }
  replacements_->layers += count_layers(replacement);
  replacements_->networks.push_back(std::move(replacement));
  throw Replaced();
}

void Scope::lower_now(Call& call) {
  const Layer& layer = call.layer();
  const std::vector<Value> results = find_operator(layer.type)->lower(call).values;
  call.check_all_was_read();
  for (size_t i = 0; i < layer.outputs.size(); ++i) {
    if (!call.wants_output(i)) continue;
    if (i >= results.size() || !results[i]) fail("output {} is not supported", i + 1);
    if (results[i].constant()) count_folded(call, *results[i].constant());
    // Most constants are only shapes. The others take the name of their first reader.
    if (results[i]->layer.empty() && !results[i].constant())
      name_new_nodes(results[i], layer.name.empty() ? layer.outputs[i] : layer.name);
    define(layer.outputs[i], results[i]);
  }
}

void Scope::count_folded(Call& call, const Tensor& result) {
  const Value first = call.optional_input(0);
  if (first && first.constant() && first.constant()->shares_elements_with(result)) return;
  (call.input_count() == 0 ? given_bytes_ : folded_bytes_) += result.type().bytes();
  const size_t limit = kFoldingAllowance + kFoldingFactor * given_bytes_;
  if (folded_bytes_ > limit) fail("the model's constants fold to more than {} MiB", limit >> 20);
}

}  // namespace anyfer
