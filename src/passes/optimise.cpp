#include "passes/optimise.hpp"

#include <algorithm>

namespace anyfer {
namespace {

bool is_quantised(const Graph& graph) {
  return std::ranges::any_of(sorted_values(graph),
                             [](const Value& value) { return value.as<Quantise>() || value.as<Dequantise>(); });
}

Graph fuse_products(const Graph& graph) {
  if (!is_quantised(graph)) return fuse_epilogues(recognise_patterns(graph));
  // The conversions that use_integers removes hid some patterns, such as the parts of a Split that are joined again.
  return expand_quantisation(fuse_epilogues(recognise_patterns(use_integers(recognise_patterns(graph)))));
}

}  // namespace

Graph optimise(const Graph& graph) {
  const Graph fused = fuse_pointwise(pad_channels(defer_enlarging(fuse_products(graph))));
  return stack_affine_parts(reuse_results(fused));
}

}  // namespace anyfer
