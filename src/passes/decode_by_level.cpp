// A detector joins its levels' predictions along the anchors, and then decodes them. Decoding each level before it is
// joined lets a back end do that in the level's last convolution, so that the logits never reach memory.
//
//   f(concat(a, b)) -> concat(f(a), f(b))   where a and b are convolutions, and f is a sigmoid or an expectation

#include <numeric>

#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"
#include "passes/traced_view.hpp"

namespace anyfer {
namespace {

/// Some channels of a tensor that is [images, all channels, anchors], whatever its shape.
struct Channels {
  int64_t images, all, first, count;
};

/// The convolution that gives just those channels of a level, without its spare ones; or nothing.
Value convolution_of(const Value& level, const Channels& wanted) {
  const auto [source, view] = TracedView::of(level);
  const Shape& shape = source.shape();
  if (source.as<Conv>()) {
    if (shape[0] != wanted.images || shape[1] < wanted.all || wanted.count != wanted.all) return {};
    const View own = View::row_major(shape).sliced(1, 0, wanted.all);
    return element_count(own.shape) == level.type().count() && view.reshaped(own.shape) == own
               ? slice(source, 1, 0, wanted.all)
               : Value();
  }
  const auto* join = source.as<Concat>();
  if (!join || view != View::row_major(view.shape) || level.type().count() != source.type().count() ||
      shape[join->axis] != wanted.all || element_count({shape.begin(), shape.begin() + join->axis}) != wanted.images) {
    return {};
  }
  int64_t first = 0;
  for (const Value& part : source->inputs) {
    const int64_t count = part.shape()[join->axis];
    if (first == wanted.first && count == wanted.count) return convolution_of(part, {wanted.images, count, 0, count});
    first += count;
  }
  return {};
}

/// The levels' convolutions, if `logits` has some of their channels in order, with the anchors as its last axis.
std::vector<Value> levels_of(const TracedView& logits) {
  const Shape& joined = logits.root.shape();
  const auto* join = logits.root.as<Concat>();
  if (!join || joined.size() < 3 || logits.view.shape.empty() || join->axis != logits.root.rank() - 1 ||
      logits.view.shape.back() != joined.back())
    return {};
  const int64_t anchors = joined.back(), all = joined.end()[-2], images = element_count(joined) / all / anchors;
  const Channels channels{images, all, logits.view.offset / anchors,
                          element_count(logits.view.shape) / images / anchors};
  const View expected = View::row_major({images, all, anchors}).sliced(1, channels.first, channels.count);
  if (element_count(expected.shape) != element_count(logits.view.shape) || channels.first + channels.count > all ||
      logits.view.reshaped(expected.shape) != expected) {
    return {};
  }
  std::vector<Value> levels;
  for (const Value& level : logits.root->inputs) {
    if (!levels.emplace_back(convolution_of(level, channels))) return {};
  }
  return levels;
}

Value distribute(const Value& value, const Uses& uses) {
  const auto* mean = value.as<Expectation>();
  const bool is_scores = uses.is_exported && is_op(value, ScalarOp::sigmoid);
  if ((!is_scores && (!mean || mean->axis == value.rank() - 1)) || value.type().count() == 0) return {};
  TracedView logits = TracedView::of(value->inputs[0]);
  if (mean) {  // Its bins must be neighbouring channels.
    std::vector<int> order(value.rank());
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + mean->axis, order.begin() + mean->axis + 1, order.end() - 1);
    logits.view = logits.view.transposed(order);
  }
  std::vector<Value> levels = levels_of(logits);
  for (Value& level : levels) {
    const Shape image = level.shape();
    const int64_t bins = mean ? mean->values.count() : 1;
    if (image[1] % bins != 0) return {};
    const Value decoded = mean ? make_node(Expectation{2, mean->values},
                                           {reshape(level, {image[0], image[1] / bins, bins, image[2], image[3]})})
                               : make_node(value->op, {level});
    Shape shape = value.shape();
    shape.back() = image[2] * image[3];
    level = reshape(decoded, shape);
  }
  return levels.empty() ? Value() : concat(levels, -1);
}

}  // namespace

Graph decode_by_level(Graph graph) { return rewrite(std::move(graph), {distribute}); }

}  // namespace anyfer
