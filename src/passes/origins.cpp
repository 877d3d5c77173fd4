#include "passes/origins.hpp"

#include <algorithm>
#include <utility>

#include "graph/node_map.hpp"

namespace anyfer {
namespace {

/// Bounds both a node's list and the search for it, which keeps the passes linear.
constexpr size_t kMaxLayers = 64;

/// The nodes that a pass has just made, which have no origin yet.
struct Change {
  SmallVector<const Node*, 8> made;
  NodeMap<bool> seen{16};  ///< Those, and the older ones that they read.

  explicit Change(const Value& root) { visit(root); }

  void visit(const Value& value) {
    if (std::exchange(seen[value.node()], true) || !value->origin.layers.empty()) return;
    made.push_back(value.node());
    for (const Value& input : value->inputs) visit(input);
  }

  void assign(Origin origin, const LayerName& layer_if_none) const {
    if (origin.layers.empty()) origin.layers = {layer_if_none};
    for (const Node* node : made) node->origin = origin;
  }
};

/// Adds the origins of the nodes that compute something, from `value` down to those in `seen`, inputs first.
void collect(const Value& value, NodeMap<bool>& seen, size_t& budget, Origin& merged) {
  if (value->inputs.empty() || budget == 0 || std::exchange(seen[value.node()], true)) return;
  --budget;
  for (const Value& input : value->inputs) collect(input, seen, budget, merged);
  if (is_view(value->op) || value.as<Concat>()) return;
  merged.keeps_f32 |= value->origin.keeps_f32;
  for (const LayerName& layer : value->origin.layers) {
    if (merged.layers.size() < kMaxLayers && std::ranges::count(merged.layers, layer) == 0) {
      merged.layers.push_back(layer);
    }
  }
}

}  // namespace

bool name_matches(std::string_view pattern, std::string_view name) {
  const size_t first = pattern.find('*'), last = pattern.rfind('*');
  if (first == std::string_view::npos) return name == pattern;
  if (!name.starts_with(pattern.substr(0, first))) return false;
  name.remove_prefix(first);
  for (size_t star = first, next = 0; star != last; star = next) {
    next = pattern.find('*', star + 1);
    const std::string_view part = pattern.substr(star + 1, next - star - 1);
    const size_t found = name.find(part);
    if (found == std::string_view::npos) return false;
    name.remove_prefix(found + part.size());
  }
  return name.ends_with(pattern.substr(last + 1));
}

void keep_in_f32(const Graph& graph, const std::vector<std::string>& patterns) {
  if (patterns.empty()) return;
  for (const Value& value : sorted_values(graph)) {
    for (const std::string& pattern : patterns) value->origin.keeps_f32 |= name_matches(pattern, value->layer.text());
  }
}

void copy_origin(const Value& copy, const Value& original) {
  const auto has_origin = [](const Value& value) { return !value->origin.layers.empty(); };
  if (has_origin(copy)) return;
  if (!std::ranges::all_of(copy->inputs, has_origin)) return Change(copy).assign(original->origin, original->layer);
  // Every pass comes here for every node, so the usual case builds no sets.
  copy->origin = original->origin;
  if (!has_origin(copy)) copy->origin.layers = {original->layer};
}

void merge_origins(const Value& replacement, const Value& replaced) {
  Change change(replacement);
  Origin merged;
  size_t budget = kMaxLayers;
  collect(replaced, change.seen, budget, merged);
  change.assign(std::move(merged), replaced->layer);
}

}  // namespace anyfer
