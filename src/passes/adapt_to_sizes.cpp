#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"
#include "passes/traced_view.hpp"

namespace anyfer {
namespace {

// conv(y) + conv(x) -> conv(concat(y, x)), for the 1x1 layers that end a ResNet block with a projection. It spares the
// projection's trip through memory. A small one is better left to run beside the block.
Value join_projection(const Value& value, const Uses& uses) {
  constexpr int64_t kFewestElements = 1 << 21;
  const auto* last = value.as<Conv>();
  if (!last || last->integer || last->residual != Residual::before_activation || !last->is_pixelwise() ||
      last->groups != 1 || value.type().count() < kFewestElements) {
    return {};
  }
  const Value& shortcut = value->inputs[1];
  const auto* projection = shortcut.as<Conv>();
  if (!projection || projection->integer || !uses.is_sole(shortcut) || projection->groups != 1 ||
      projection->residual != Residual::none || projection->activation.kind != Activation::Kind::none ||
      projection->has_thin_input() || projection->y != Window{1, projection->y.stride} ||
      projection->x != Window{1, projection->x.stride} ||
      2 * projection->input_channels() > projection->output_channels()) {
    return {};
  }
  const Value read = slice(slice(shortcut->inputs[0], 2, 0, value.shape()[2], projection->y.stride), 3, 0,
                           value.shape()[3], projection->x.stride);
  Conv joined = *last;
  joined.weights = *concat({constant(last->weights), constant(projection->weights)}, 1).constant();
  joined.bias = *(constant(last->bias) + constant(projection->bias)).constant();
  joined.residual = Residual::none;
  return make_node(joined, {concat({value->inputs[0], read}, 1)});
}

// mean(x) -> mean(the means of pieces of x), and so for a norm, where a layer's few long lanes would leave most of a
// device idle
Value split_mean(const Value& value, const Uses&) {
  constexpr int64_t kLongLane = 3000, kFewLanes = 1024, kMostPieces = 64;
  const auto* op = value.as<Reduce>();
  if (!op || (op->kind != Reduce::Kind::mean && op->kind != Reduce::Kind::norm) || value.rank() == kMaxRank ||
      value.type().count() > kFewLanes)
    return {};
  const Value& x = value->inputs[0];
  const int64_t length = x.shape()[op->axis];
  if (length < kLongLane || !TracedView::of(x).root.as<Conv>()) return {};
  int64_t pieces = kMostPieces;
  while (length % pieces != 0) --pieces;
  if (pieces < 4) return {};
  Shape split = x.shape(), means = value.shape();
  split[op->axis] /= pieces;
  split.insert(split.begin() + op->axis, pieces);
  means[op->axis] = pieces;
  return reduce(op->kind, reshape(reduce(op->kind, reshape(x, split), op->axis + 1), means), op->axis);
}

}  // namespace

Graph adapt_to_sizes(Graph graph) { return rewrite(std::move(graph), {join_projection, split_mean}); }

}  // namespace anyfer
