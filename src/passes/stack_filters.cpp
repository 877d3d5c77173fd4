#include "passes/stack_filters.hpp"

#include <algorithm>

#include "graph/builder.hpp"

namespace anyfer {

Value stack_filters(const std::vector<Value>& convolutions, const Value& image) {
  const auto joined = [&](auto tensor_of) {
    std::vector<Value> parts;
    parts.reserve(convolutions.size());
    for (const Value& one : convolutions) parts.push_back(constant(tensor_of(*one.as<Conv>())));
    return *concat(parts, 0).constant();
  };
  Conv conv = *convolutions[0].as<Conv>();
  conv.weights = joined([](const Conv& it) { return it.weights; });
  conv.bias = joined([](const Conv& it) { return it.bias; });
  if (conv.integer) conv.integer->weight_scales = joined([](const Conv& it) { return it.integer->weight_scales; });
  Value stacked = make_node(conv, {image});
  name_new_nodes(stacked, convolutions[0]->layer);
  stacked->origin.keeps_f32 = convolutions[0]->origin.keeps_f32;
  stacked->origin.is_known = true;
  for (const Value& one : convolutions) std::ranges::copy(one->layers(), std::back_inserter(stacked->origin.fused));
  return stacked;
}

}  // namespace anyfer
