#include "graph/builder.hpp"
#include "passes/integer_scales.hpp"
#include "passes/mean_rules.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

/// Whether the sums of both can be added before anything is done to them.
bool have_plain_sums(const Conv& last, const Conv& projection) {
  if (!last.integer || !projection.integer) return !last.integer && !projection.integer;
  const IntegerConv &a = *last.integer, &b = *projection.integer;
  return !a.sums && !b.sums && !b.activated && !b.output && a.input.zero_point == b.input.zero_point &&
         a.input.dtype == b.input.dtype &&
         last.input_channels() + projection.input_channels() <= IntegerConv::kMaxDepth;
}

// conv(y) + conv(x) -> conv(concat(y, x)), for the 1x1 layers that end a ResNet block with a projection. It spares the
// projection's trip through memory. A small one is better left to run beside the block, unless that trip would be the
// only one in floats. Integer sums must have common units, as `quantize` gives them.
Value join_shortcut(const Value& value, const Uses& uses) {
  constexpr int64_t kFewestElements = 1 << 21;
  const auto* last = value.as<Conv>();
  if (!last || last->residual != Residual::before_activation || !last->is_pixelwise() || last->groups != 1) return {};
  const Value& shortcut = value->inputs[1];
  const auto* projection = shortcut.as<Conv>();
  if (!projection || !have_plain_sums(*last, *projection) || !uses.is_sole(shortcut) || projection->groups != 1 ||
      projection->residual != Residual::none || projection->activation.kind != Activation::Kind::none ||
      projection->has_thin_input() || projection->y != Window{1, projection->y.stride} ||
      projection->x != Window{1, projection->x.stride}) {
    return {};
  }
  const bool pays =
      value.type().count() >= kFewestElements && 2 * projection->input_channels() <= projection->output_channels();
  if (!pays && !last->integer) return {};

  Value added = constant(projection->weights);
  if (last->integer) added = added * scalar(projection->integer->input.scale / last->integer->input.scale);
  Conv joined = *last;
  joined.weights = *concat({constant(last->weights), added}, 1).constant();
  joined.bias = *(constant(last->bias) + constant(projection->bias)).constant();
  joined.residual = Residual::none;
  if (joined.integer) {
    joined.integer->weight_scales = integer_scales(joined.weights);
    if (joined.integer->weight_scales.count() == 0) return {};
  }
  const Value read = slice(slice(shortcut->inputs[0], 2, 0, value.shape()[2], projection->y.stride), 3, 0,
                           value.shape()[3], projection->x.stride);
  return make_node(joined, {concat({value->inputs[0], read}, 1)});
}

}  // namespace

Graph adapt_to_sizes(Graph graph) {
  return rewrite(std::move(graph), {join_shortcut, take_mean_early, compose_layers, split_mean});
}

}  // namespace anyfer
