#include "import/tensorflow/obstacles.hpp"

#include <algorithm>
#include <set>

namespace anyfer::tensorflow {
namespace {

using Nodes = std::vector<Node*>;
using NodeSet = std::set<const Node*>;

bool is_control_flow(std::string_view op) {
  constexpr std::string_view kKinds[] = {"Enter",    "Exit",  "Merge", "Switch", "NextIteration",
                                         "LoopCond", "While", "If",    "Case"};
  if (op.starts_with("Stateless")) op.remove_prefix(std::string_view("Stateless").size());
  return std::ranges::count(kKinds, op) > 0 || op.starts_with("TensorArray") || op.starts_with("TensorList");
}

NodeSet as_set(const Nodes& nodes) { return {nodes.begin(), nodes.end()}; }

/// The tensors of the nodes that `is_source` picks, which the nodes that `is_reader` picks read.
std::string crossings(const Nodes& nodes, const auto& is_source, const auto& is_reader) {
  constexpr size_t kMostNamed = 8;
  std::set<std::string> names;
  for (const Node* node : nodes) {
    for (const Edge& input : node->inputs) {
      if (is_reader(node) && is_source(input.node)) names.insert(input.name());
    }
  }
  std::string list;
  for (size_t count = 0; const std::string& name : names) {
    if (count++ == kMostNamed) return list + ",...";
    const std::string quoted = text("{:?}", name);  // Escaped, so that the message stays one line.
    list += (list.empty() ? "" : ",") + quoted.substr(1, quoted.size() - 2);
  }
  return list;
}

}  // namespace

void refuse_obstacles(const std::vector<NamedEdge>& outputs, bool (*is_known)(const Node&)) {
  Nodes ends, obstacles, inputs;
  for (const NamedEdge& output : outputs) ends.push_back(output.edge.node);
  const Nodes needed = ancestors_of(ends);
  Unsupported unsupported;
  const Node* control = nullptr;
  for (Node* node : needed) {
    if (node->op == "Placeholder") inputs.push_back(node);
    if (is_known(*node)) continue;
    obstacles.push_back(node);
    unsupported.add(node->op);
    if (is_control_flow(node->op)) control = node;
  }
  if (obstacles.empty()) return;

  const NodeSet varying = as_set(descendants_of(inputs, needed)), after = as_set(descendants_of(obstacles, needed)),
                before = as_set(ancestors_of(obstacles));
  const std::string early_ends = crossings(
      needed,
      [&](const Node* node) { return varying.contains(node) && !after.contains(node) && node->op != "Placeholder"; },
      [&](const Node* node) { return after.contains(node); });
  const std::string late_starts = crossings(
      needed, [&](const Node* node) { return before.contains(node) && after.contains(node); },
      [&](const Node* node) { return !before.contains(node); });
  std::string advice;
  if (!early_ends.empty()) advice = "; stop before that with --outputs " + early_ends;
  if (!late_starts.empty())
    advice += text("{} start after that with --inputs {}", advice.empty() ? ";" : " or", late_starts);
  if (control) fail("control flow is not supported, as at node {:?} ({:.100?}){}", control->name, control->op, advice);
  unsupported.report(advice);
}

}  // namespace anyfer::tensorflow
