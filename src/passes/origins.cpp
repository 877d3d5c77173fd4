#include "passes/origins.hpp"

#include <algorithm>
#include <utility>

namespace anyfer {
namespace {

/// Bounds both a node's list and the search for it, which keeps the passes linear.
constexpr size_t kMaxLayers = 64;

using Nodes = SmallVector<const Node*, 32>;

/// A node that only moves elements is no step, so it needs no list.
void set_origin(const Node& node, std::span<const LayerName> layers, bool keeps_f32) {
  node.origin.is_known = true;
  node.origin.keeps_f32 = keeps_f32;
  if (node.inputs.empty() || is_view(node.op) || std::ranges::equal(layers, node.layers())) return;
  node.origin.fused.assign(layers.begin(), layers.end());
}

/// The nodes that a pass has just made, which have no origin yet.
struct Change {
  Nodes made;
  Nodes seen;  ///< Those, and the older ones that they read.

  explicit Change(const Value& root) { visit(root); }

  void visit(const Value& value) {
    seen.push_back(value.node());
    if (std::exchange(value->origin.is_known, true)) return;
    made.push_back(value.node());
    for (const Value& input : value->inputs) visit(input);
  }

  void assign(std::span<const LayerName> layers, bool keeps_f32) const {
    for (const Node* node : made) set_origin(*node, layers, keeps_f32);
  }
};

/// Adds the origins of the nodes that compute something, from `value` down to those in `ends`, inputs first. Those are
/// sorted.
void collect(const Value& value, const Nodes& ends, Nodes& entered, Origin& merged) {
  if (value->inputs.empty() || entered.size() == kMaxLayers || std::ranges::binary_search(ends, value.node()) ||
      std::ranges::count(entered, value.node()) > 0)
    return;
  entered.push_back(value.node());
  for (const Value& input : value->inputs) collect(input, ends, entered, merged);
  if (is_view(value->op) || value.as<Concat>()) return;
  merged.keeps_f32 |= value->origin.keeps_f32;
  if (!value->origin.is_known) return;
  for (const LayerName& layer : value->layers()) {
    if (merged.fused.size() < kMaxLayers && std::ranges::count(merged.fused, layer) == 0) merged.fused.push_back(layer);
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
  if (!copy->origin.is_known) Change(copy).assign(original->layers(), original->origin.keeps_f32);
}

Value in_place_of(const Value& value, Value made) {
  name_new_nodes(made, value->layer);
  copy_origin(made, value);
  return made;
}

void merge_origins(const Value& replacement, const Value& replaced) {
  constexpr size_t kUsualLayers = 8;
  if (replacement->origin.is_known) return;
  Change change(replacement);
  Origin merged;
  merged.fused.reserve(kUsualLayers);
  std::ranges::sort(change.seen);
  Nodes entered;
  collect(replaced, change.seen, entered, merged);
  if (merged.fused.empty()) merged.fused.push_back(replaced->layer);
  change.assign(merged.fused, merged.keeps_f32);
}

}  // namespace anyfer
