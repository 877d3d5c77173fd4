#include "passes/optimise.hpp"

#include <algorithm>

#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

enum class Conversions : uint8_t { none, only_into_sums, any };

/// A dynamically quantised model has few: it only dequantises the rows that it takes from its embeddings.
Conversions find_conversions(const Graph& graph) {
  Conversions found = Conversions::none;
  for (const Value& value : sorted_values(graph)) {
    if (value.as<Quantise>()) return Conversions::any;
    if (value.as<Dequantise>()) found = Conversions::only_into_sums;
    if (found == Conversions::none || adds_variables(value)) continue;  // No rule removes those.
    if (std::ranges::any_of(value->inputs, [](const Value& input) { return input.as<Dequantise>() != nullptr; }))
      return Conversions::any;
  }
  return found;
}

Graph fuse_products(Graph graph) {
  const Conversions conversions = find_conversions(graph);
  graph = recognise_patterns(std::move(graph));
  // The conversions that use_integers removes hid some patterns, such as the parts of a Split that are joined again.
  if (conversions == Conversions::any) graph = recognise_patterns(use_integers(std::move(graph)));
  graph = fuse_epilogues(std::move(graph));
  return conversions == Conversions::none ? std::move(graph) : expand_quantisation(std::move(graph));
}

}  // namespace

Graph optimise(Graph graph, Doubling doubling) {
  graph = pad_channels(merge_siblings(defer_enlarging(fuse_products(std::move(graph)), doubling)));
  return stack_affine_parts(reuse_results(fuse_pointwise(centre_images(std::move(graph)))));
}

}  // namespace anyfer
