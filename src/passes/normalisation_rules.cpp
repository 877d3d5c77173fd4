#include "passes/normalisation_rules.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "passes/natural_views.hpp"
#include "passes/traced_view.hpp"

namespace anyfer {
namespace {

/// The axis over which `value` is a mean of `x`, or -1.
int axis_of_mean(const Value& value, const Value& x) {
  const auto* op = value.as<Reduce>();
  return op && op->kind == Reduce::Kind::mean && value->inputs[0] == x ? op->axis : -1;
}

bool is_uniform(const Tensor& tensor) {
  const std::span<const float> numbers = tensor.values<float>();
  return std::ranges::adjacent_find(numbers, std::not_equal_to()) == numbers.end();
}

/// The moments of an image's groups of channels, as [images, groups, copies, 2].
Value group_moments(const Value& image, int64_t groups, int64_t copies, float epsilon) {
  constexpr int64_t kFewestPixels = 128, kMostPieces = 256;
  const int64_t images = image.shape()[0], channels = image.shape()[1], pixels = image.shape()[2] * image.shape()[3];
  int64_t pieces = std::clamp<int64_t>(pixels / kFewestPixels, 1, kMostPieces);
  while (pixels % pieces != 0) --pieces;
  Value lanes = reshape(image, {images, channels, pieces, pixels / pieces});
  if (groups < channels || pieces > 1) {
    const int64_t length = channels / groups * pieces * 2;
    lanes = broadcast(reshape(make_node(Moments{3}, {lanes}), {images, groups, 1, length}),
                      {images, groups, copies, length});
  }
  return make_node(Moments{3, epsilon}, {lanes});
}

}  // namespace

Value layer_normalisation(const Value& value, const Uses&) {
  if (!is_op(value, ScalarOp::div) || !is_op(value->inputs[1], ScalarOp::sqrt)) return {};
  const auto guarded = match_with_scalar(value->inputs[1]->inputs[0], ScalarOp::add);
  const Value& deviation = value->inputs[0];
  if (!guarded || !guarded->operand.as<Reduce>() || !is_op(deviation, ScalarOp::sub)) return {};
  const Value &x = deviation->inputs[0], &squares = guarded->operand->inputs[0];
  const int axis = axis_of_mean(deviation->inputs[1], x);
  const auto is_deviation = [&](const Value& factor) {
    return is_op(factor, ScalarOp::sub) && factor->inputs == deviation->inputs;
  };
  if (axis < 0 || axis_of_mean(guarded->operand, squares) != axis || !is_op(squares, ScalarOp::mul) ||
      !std::ranges::all_of(squares->inputs, is_deviation)) {
    return {};
  }
  const int64_t length = x.shape()[axis];
  constexpr int64_t kLongestLane = 1 << 16;  // Its scale and shift are as long.
  if (length > kLongestLane) return {};
  return make_node(Normalise{axis, guarded->number, Tensor::from_floats({length}, std::vector<float>(length, 1)),
                             Tensor({DType::f32, {length}})},
                   {x});
}

Value normalise_groups(const Value& value, const Uses& uses) {
  if (!value.as<Reshape>() || value.rank() != 4) return {};
  const Value& lanes = value->inputs[0];
  const auto* op = lanes.as<Normalise>();
  if (!op || !uses.is_sole(lanes) || !lanes->inputs[0].as<Reshape>() || op->axis != lanes.rank() - 1) return {};
  const Value& source = lanes->inputs[0]->inputs[0];
  const Shape& shape = value.shape();
  const int64_t channels = shape[1], pixels = shape[2] * shape[3], length = lanes.shape().back();
  if (source.rank() < 4 || source.shape()[1] != channels || source.as<Input>() || channels == 1 || pixels == 1 ||
      length % pixels != 0 || channels % (length / pixels) != 0 || op->activation.kind != Activation::Kind::none ||
      !is_uniform(op->scale) || !is_uniform(op->shift)) {
    return {};
  }
  // Kernels take channels in runs. Where a run would span several groups, each channel gets a copy of its group's
  // moments.
  const int64_t group_channels = length / pixels, groups = channels / group_channels;
  const bool is_by_channel = groups > 1 && group_channels % kVectorChannels != 0;
  const Value image = reshape(source, shape),
              moments = group_moments(image, groups, is_by_channel ? group_channels : 1, op->epsilon);
  const Value x =
      is_by_channel || groups == 1 ? image : reshape(image, {shape[0], groups, group_channels, shape[2], shape[3]});
  Shape moment_shape(x.rank(), 1);
  moment_shape[0] = shape[0], moment_shape[1] = is_by_channel ? channels : groups;
  const auto moment = [&](int which) { return reshape(slice(moments, 3, which, 1), moment_shape); };
  Value result = (x - moment(0)) * moment(1);
  if (const float scale = op->scale.values<float>()[0]; scale != 1) result = result * scalar(scale);
  if (const float shift = op->shift.values<float>()[0]; shift != 0) result = result + scalar(shift);
  return reshape(result, shape);
}

Value euclidean_norm(const Value& value, const Uses& uses) {
  const auto sums = is_op(value, ScalarOp::sqrt) ? SoleViews::of(value->inputs[0], uses) : std::nullopt;
  const auto* op = sums ? sums->source.as<Reduce>() : nullptr;
  const auto squares =
      op && op->kind == Reduce::Kind::sum ? SoleViews::of(sums->source->inputs[0], uses) : std::nullopt;
  if (!squares || !is_op(squares->source, ScalarOp::mul) || squares->source->inputs[0] != squares->source->inputs[1])
    return {};
  return sums->on(reduce(Reduce::Kind::norm, squares->on(squares->source->inputs[0]), op->axis));
}

}  // namespace anyfer
