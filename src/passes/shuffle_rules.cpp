#include "passes/shuffle_rules.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "graph/builder.hpp"
#include "passes/natural_views.hpp"
#include "passes/traced_view.hpp"

namespace anyfer {
namespace {

/// Whether it is concat(x[k:], x[:k]) along any axis but the last.
bool is_roll(const Value& value) {
  const auto* join = value.as<Concat>();
  if (!join || join->axis == value.rank() - 1 || value->inputs.size() != 2) return false;
  const Value &end = value->inputs[0], &start = value->inputs[1];
  const auto is_part = [&](const Slice* part) { return part && part->axis == join->axis && part->step == 1; };
  return is_part(end.as<Slice>()) && is_part(start.as<Slice>()) && end->inputs == start->inputs &&
         end->inputs[0].shape() == value.shape();
}

bool gathers_rows(const Value& value) {
  return value.as<Gather>() && value.rank() == 2 && value.as<Gather>()->axis == 0 && value->inputs[1].constant() &&
         value->inputs[1].shape()[1] == 1 && value->inputs[0].shape() == value.shape();
}

/// The value whose rows this one has in another order or shape, or null.
const Value* shuffled_by(const Value& value) {
  if (is_roll(value)) return value->inputs[0]->inputs.data();
  const auto* turn = value.as<Transpose>();
  const bool keeps_rows = turn                  ? turn->permutation.back() == value.rank() - 1
                          : value.as<Reshape>() ? value.rank() > 0 && value->inputs[0].rank() > 0 &&
                                                      value.shape().back() == value->inputs[0].shape().back()
                                                : gathers_rows(value);
  return keeps_rows ? value->inputs.data() : nullptr;
}

/// A chain of such steps, of which only the next reads each.
struct Shuffle {
  Value source;
  std::vector<Value> steps;  ///< From the last towards the source.
  int rolls = 0, gathers = 0, transposes = 0;

  Shuffle(Value value, const Uses& uses) : source(std::move(value)) {
    constexpr size_t kMostSteps = 12;
    for (const Value* before = nullptr; steps.size() < kMostSteps && (before = shuffled_by(source));) {
      const Value& step = steps.emplace_back(source);
      rolls += step.as<Concat>() != nullptr, gathers += step.as<Gather>() != nullptr,
          transposes += step.as<Transpose>() != nullptr;
      source = *before;
      if (uses.of(source) != (step.as<Concat>() ? 2 : 1)) break;
    }
  }

  int moves() const { return rolls + gathers + transposes; }

  /// The same for as many rows of any length.
  Value on(Value rows) const {
    for (const Value& step : std::views::reverse(steps)) {
      std::vector<Value> inputs = step->inputs;
      if (step.as<Reshape>()) {
        rows = reshape(rows, with_rows_of(step.shape(), rows.shape().back()));
        continue;
      }
      if (step.as<Concat>()) {
        for (Value& part : inputs) part = make_node(part->op, {rows});
      } else {
        inputs[0] = rows;
      }
      rows = make_node(step->op, inputs);
    }
    return rows;
  }

  static Shape with_rows_of(Shape shape, int64_t length) {
    shape.back() = length;
    return shape;
  }
};

/// For each axis of `shape`, the pieces of the view's axes that it is made of. Empty if a cut falls between divisors.
std::vector<View> pieces_of_axes(View view, const Shape& shape) {
  std::vector<View> axes(shape.size());
  size_t from = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t missing = shape[axis]; missing > 1;) {
      while (view.shape[from] == 1) ++from;
      const int64_t length = std::min(missing, view.shape[from]);
      if (missing % length != 0 || view.shape[from] % length != 0) return {};
      missing /= length, view.shape[from] /= length;
      axes[axis].shape.push_back(length);
      axes[axis].strides.push_back(view.strides[from] * view.shape[from]);
    }
  }
  return axes;
}

}  // namespace

Value gather_rolled_rows(const Value& value, const Uses& uses) {
  if (!shuffled_by(value)) return {};
  const Shuffle shuffle(value, uses);
  if (shuffle.rolls < 2 && (shuffle.gathers == 0 || shuffle.moves() < 2)) return {};
  const int64_t length = value.shape().back(), rows = value.type().count() / length;
  Tensor places({DType::i64, Shuffle::with_rows_of(shuffle.source.shape(), 1)});
  std::iota(places.values<int64_t>().begin(), places.values<int64_t>().end(), 0);
  const Value indices = reshape(shuffle.on(constant(places)), {rows, 1});
  if (!indices.constant()) return {};
  return reshape(make_node(Gather{0}, {reshape(shuffle.source, {rows, length}), indices}), value.shape());
}

Value normalise_shuffled_rows(const Value& value, const Uses& uses) {
  if (!value.as<Transpose>() || !shuffled_by(value)) return {};
  const Shuffle shuffle(value, uses);
  const auto* op = shuffle.source.as<Normalise>();
  if (!op || op->axis != shuffle.source.rank() - 1 || !uses.is_sole(shuffle.source) || shuffle.moves() > 1) return {};
  Normalise moved = *op;
  moved.axis = value.rank() - 1;
  Value result = make_node(moved, {shuffle.on(shuffle.source->inputs[0])});
  name_new_nodes(result, shuffle.source->layer);
  return result;
}

Value shuffle_before_projection(const Value& value, const Uses& uses) {
  for (int side = 0; side < 2 && is_op(value, ScalarOp::add); ++side) {
    const Value& shuffled = value->inputs[side];
    if (!shuffled_by(shuffled) || !uses.is_sole(shuffled) || shuffled.shape() != value->inputs[1 - side].shape())
      continue;
    const Shuffle shuffle(shuffled, uses);
    const AxisOrder to_rows{0, 2, 3, 1};
    const auto* turn = shuffle.source.as<Transpose>();
    if (shuffle.moves() == 0 || !turn || turn->permutation != to_rows || !uses.is_sole(shuffle.source)) continue;
    const Value& projected = shuffle.source->inputs[0];
    const auto* conv = projected.as<Conv>();
    if (!conv || !conv->is_pixelwise() || conv->residual != Residual::none || conv->integer ||
        !uses.is_sole(projected) || conv->input_channels() > conv->output_channels()) {
      continue;
    }
    const Value rows = shuffle.on(transpose(projected->inputs[0], to_rows));
    const Value moved = multiply_rows(*conv, rows);
    name_new_nodes(moved, projected->layer);
    return moved + value->inputs[1 - side];
  }
  return {};
}

Value compose_transposes(const Value& value, const Uses& uses) {
  if (!value.as<Reshape>() || !value->inputs[0].as<Transpose>()) return {};
  const Value &second = value->inputs[0], &between = second->inputs[0];
  if (!between.as<Reshape>() || !between->inputs[0].as<Transpose>()) return {};
  const Value &first = between->inputs[0], &source = first->inputs[0];
  if (!source.as<Reshape>() || !uses.is_sole(between) || !uses.is_sole(first)) return {};
  const View turned = View::row_major(source.shape()).transposed(first.as<Transpose>()->permutation);
  const std::vector<View> axes =
      turned.reshaped(between.shape()) ? std::vector<View>() : pieces_of_axes(turned, between.shape());
  if (axes.empty()) return {};
  TracedView whole{source};
  for (const int axis : second.as<Transpose>()->permutation) {
    std::ranges::copy(axes[axis].shape, std::back_inserter(whole.view.shape));
    std::ranges::copy(axes[axis].strides, std::back_inserter(whole.view.strides));
  }
  // A batch may add an axis.
  return std::ssize(whole.view.shape) < kMaxRank ? reshape(whole.as_value(), value.shape()) : Value();
}

Value order_filters_by_pixel(const Value& value, const Uses& uses) {
  const auto* turn = value.as<Transpose>();
  if (!turn || !std::ranges::equal(turn->permutation, std::array{0, 1, 4, 2, 5, 3})) return {};
  const Value& split = value->inputs[0];
  if (!split.as<Reshape>() || !uses.is_sole(split)) return {};
  const Value& image = split->inputs[0];
  const auto* op = image.as<Conv>();
  const Shape& shape = split.shape();
  if (!op || op->groups != 1 || op->residual != Residual::none || op->integer || !uses.is_sole(image) ||
      shape[1] % kVectorChannels != 0 ||
      image.shape() != Shape{shape[0], shape[1] * shape[2] * shape[3], shape[4], shape[5]}) {
    return {};
  }
  const auto by_pixel = [&](const Tensor& rows) {
    const Value parts = reshape(constant(rows), {shape[1], shape[2] * shape[3], rows.count() / image.shape()[1]});
    return transpose(parts, {1, 0, 2}).constant()->reshaped(rows.shape());
  };
  Conv conv = *op;
  conv.weights = by_pixel(op->weights), conv.bias = by_pixel(op->bias);
  const Value ordered = make_node(conv, image->inputs);
  name_new_nodes(ordered, image->layer);
  return transpose(reshape(ordered, {shape[0], shape[2], shape[3], shape[1], shape[4], shape[5]}), {0, 3, 4, 1, 5, 2});
}

}  // namespace anyfer
