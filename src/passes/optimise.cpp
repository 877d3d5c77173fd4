#include "passes/optimise.hpp"

#include <algorithm>

namespace anyfer {
namespace {

bool is_quantised(const Graph& graph) {
  return std::ranges::any_of(sorted_values(graph),
                             [](const Value& value) { return value.as<Quantise>() || value.as<Dequantise>(); });
}

Graph fuse_products(Graph graph) {
  const bool has_conversions = is_quantised(graph);
  graph = recognise_patterns(std::move(graph));
  if (!has_conversions) return fuse_epilogues(std::move(graph));
  // The conversions that use_integers removes hid some patterns, such as the parts of a Split that are joined again.
  return expand_quantisation(fuse_epilogues(recognise_patterns(use_integers(std::move(graph)))));
}

}  // namespace

Graph optimise(Graph graph) {
  graph = fuse_pointwise(pad_channels(merge_siblings(defer_enlarging(fuse_products(std::move(graph))))));
  return stack_affine_parts(reuse_results(std::move(graph)));
}

}  // namespace anyfer
