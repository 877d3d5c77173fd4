// Narrow convolutions of one image with one window, such as those that begin a detector's box and class branches,
// become one with all their filters. The image is then read once, and the tensor cores get wider products.

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"
#include "passes/stack_filters.hpp"

namespace anyfer {
namespace {

constexpr int64_t kMostChannels = 256;  ///< The widest product of any kernel. A wider one reads the image again.
constexpr int64_t kAlignedChannels = 16;

struct Siblings {
  std::vector<Value> members;
  int64_t channels = 0;
  Value merged;  ///< Made when the first of them is met.
};

bool may_merge(const Conv& conv) {
  return conv.groups == 1 && conv.residual == Residual::none && conv.output_channels() % kAlignedChannels == 0 &&
         !conv.has_thin_input();
}

bool rounds_alike(const std::optional<IntegerConv>& a, const std::optional<IntegerConv>& b) {
  const auto roundings = [](const IntegerConv& it) {
    return std::tie(it.input, it.sums, it.gate, it.gated, it.activated, it.output);
  };
  return a && b ? roundings(*a) == roundings(*b) : !a && !b;
}

bool admits(const Siblings& siblings, const Value& value) {
  const auto parts_of = [](const Activation& it) { return std::tie(it.kind, it.alpha, it.beta); };
  const Conv &a = *siblings.members[0].as<Conv>(), &b = *value.as<Conv>();
  return siblings.channels + b.output_channels() <= kMostChannels && a.y == b.y && a.x == b.x &&
         parts_of(a.activation) == parts_of(b.activation) && rounds_alike(a.integer, b.integer) &&
         siblings.members[0]->origin.keeps_f32 == value->origin.keeps_f32;
}

/// For each convolution that has any. Only convolutions may read their results, as those take a slice without a copy.
std::unordered_map<const Node*, std::shared_ptr<Siblings>> find_siblings(const Graph& graph) {
  const std::vector<Value> values = sorted_values(graph);
  std::unordered_set<const Node*> read_by_others;
  for (const NamedValue& output : graph.outputs) read_by_others.insert(output.value.node());
  for (const Value& value : values) {
    for (const Value& input : value->inputs) {
      if (input.as<Conv>() && !value.as<Conv>()) read_by_others.insert(input.node());
    }
  }
  std::unordered_map<const Node*, std::shared_ptr<Siblings>> found, latest;  // The second is by their image.
  for (const Value& value : values) {
    if (!value.as<Conv>() || !may_merge(*value.as<Conv>()) || read_by_others.contains(value.node())) continue;
    std::shared_ptr<Siblings>& siblings = latest[value->inputs[0].node()];
    if (!siblings || !admits(*siblings, value)) siblings = std::make_shared<Siblings>();
    siblings->members.push_back(value);
    siblings->channels += value.shape()[1];
    if (siblings->members.size() > 1) found[siblings->members[0].node()] = found[value.node()] = siblings;
  }
  return found;
}

}  // namespace

Graph merge_siblings(Graph graph) {
  auto unmerged = find_siblings(graph);
  if (unmerged.empty()) return graph;
  const Rule take_slice = [&](const Value& value, const Uses& uses) -> Value {
    const auto entry = unmerged.extract(uses.original);
    if (!entry) return {};
    Siblings& siblings = *entry.mapped();
    if (!siblings.merged) siblings.merged = stack_filters(siblings.members, value->inputs[0]);
    int64_t first = 0;
    for (auto member = siblings.members.begin(); member->node() != uses.original; ++member) first += member->shape()[1];
    return slice(siblings.merged, 1, first, value.shape()[1]);
  };
  return rewrite(std::move(graph), {take_slice});
}

}  // namespace anyfer
