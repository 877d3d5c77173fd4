#include "operators/compose.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

using Kind = Reduce::Kind;

/// Applies `transform(x, axis)`. Before operator set 13, the lanes were all the axes from `axis` on.
template <Value (*transform)(const Value&, int64_t)>
Results over_lanes(Call& call) {
  const Value x = call.float_input(0);
  const int axis = normalise_axis(call.integer("axis", call.version() < 13 ? 1 : -1), x.rank());
  if (call.version() >= 13) return transform(x, axis);
  return reshape(transform(merge_axes(x, axis, x.rank()), axis), x.shape());
}

Value hardmax(const Value& x, int64_t axis) {
  return cast(equal(along(iota(x.shape()[axis]), axis, x.rank()), reduce(Kind::argmax, x, axis)), DType::f32);
}

/// Makes each lane's mean 0 and its variance 1, then applies a scale and a shift of the lane's length, if given.
Value normalise(const Value& x, int axis, float epsilon, const Value& scale = {}, const Value& shift = {}) {
  const int64_t length = in_range(x.shape()[axis], 0, kMaxTableElements, "the length of a normalised lane");
  const auto lane = [&](const Value& given, float fallback) {
    return given ? given.constant()->reshaped({length}) : Tensor::from_floats({length}, std::vector(length, fallback));
  };
  return make_node(Normalise{axis, epsilon, lane(scale, 1), lane(shift, 0)}, {x});
}

Value inverse_root(const Value& x, float epsilon) { return scalar(1) / unary(ScalarOp::sqrt, x + scalar(epsilon)); }

Value variance_of(const Value& x, const Value& mean, const std::vector<int>& axes) {
  const Value deviation = x - mean;
  return reduce_axes(Kind::mean, deviation * deviation, axes);
}

Results layer_normalisation(Call& call) {
  call.ignore({"stash_type"});  // Statistics are always computed in f32.
  const Value x = call.float_input(0), scale = call.float_input(1), shift = call.optional_input(2);
  const int axis = normalise_axis(call.integer("axis", -1), x.rank());
  const float epsilon = call.real("epsilon", 1e-5F);
  const Shape lane(x.shape().begin() + axis, x.shape().end());
  const auto fits = [&](const Value& parameter) {
    return !parameter || (parameter.constant() && parameter.shape() == lane);
  };
  const Value lanes = merge_axes(x, axis, x.rank());
  const bool is_fused = fits(scale) && fits(shift);
  Value y =
      reshape(is_fused ? normalise(lanes, axis, epsilon, scale, shift) : normalise(lanes, axis, epsilon), x.shape());
  if (!is_fused) y = shift ? y * scale + shift : y * scale;
  if (call.output_count() == 1) return y;
  const std::vector<int> axes = axis_range(axis, x.rank());
  const Value mean = reduce_axes(Kind::mean, x, axes);
  return std::vector{y, mean, inverse_root(variance_of(x, mean, axes), epsilon)};
}

Results rms_normalisation(Call& call) {
  call.ignore({"stash_type"});
  const Value x = call.float_input(0);
  const std::vector<int> axes = axis_range(normalise_axis(call.integer("axis", -1), x.rank()), x.rank());
  return x * inverse_root(reduce_axes(Kind::mean, x * x, axes), call.real("epsilon", 1e-5F)) * call.input(1);
}

/// Input `index`, shaped to broadcast over the channels of input 0.
Value per_channel(Call& call, size_t index) {
  const Value x = call.input(0), parameter = call.float_input(index);
  if (parameter.shape() != Shape{x.shape()[1]}) {
    fail("input {} is {}, but there are {} channels", index + 1, to_string(parameter.type()), x.shape()[1]);
  }
  return along(parameter, 1, x.rank());
}

/// Exporters standardise weights this way, as in NFNet.
Results normalised_by_own_moments(Call& call) {
  const Value x = call.float_input(0, 2), momentum = scalar(call.real("momentum", 0.9F));
  std::vector<int> axes = axis_range(2, x.rank());
  axes.push_back(0);
  const Value mean = reduce_axes(Kind::mean, x, axes), variance = variance_of(x, mean, axes);
  const Value scale = per_channel(call, 1) * inverse_root(variance, call.real("epsilon", 1e-5F));
  const auto running = [&](size_t index, const Value& current) {
    return reshape(per_channel(call, index) * momentum + current * (scalar(1) - momentum), {x.shape()[1]});
  };
  std::vector<Value> results{(x - mean) * scale + per_channel(call, 2), running(3, mean), running(4, variance)};
  results.resize(std::min(call.output_count(), results.size()));
  return results;
}

Results batch_normalisation(Call& call) {
  const Value x = call.float_input(0, 2);
  if (call.flag("training_mode") && x.constant()) return normalised_by_own_moments(call);
  call.ignore({"momentum"});
  if (call.flag("training_mode") || call.wants_output(1)) fail("training mode is not supported");
  const bool is_spatial = call.flag("spatial", true);
  const auto parameter = [&](size_t index) { return is_spatial ? per_channel(call, index) : call.input(index); };
  const Value scale = parameter(1) * inverse_root(parameter(4), call.real("epsilon", 1e-5F));
  return x * scale + (parameter(2) - parameter(3) * scale);
}

/// [N, C, ...] to [N, groups, rest], with each lane normalised.
Value normalised_groups(Call& call, int64_t groups) {
  const Value x = call.float_input(0, 2);
  if (groups < 1 || x.shape()[1] % groups != 0) fail("{} channels do not make {} groups", x.shape()[1], groups);
  const Value lanes = reshape(x, {x.shape()[0], groups, count_between(x.shape(), 1, x.rank()) / groups});
  return normalise(lanes, 2, call.real("epsilon", 1e-5F));
}

Value with_channel_affine(Call& call, const Value& groups) {
  return reshape(groups, call.input(0).shape()) * per_channel(call, 1) + per_channel(call, 2);
}

Results instance_normalisation(Call& call) {
  return with_channel_affine(call, normalised_groups(call, call.float_input(0, 2).shape()[1]));
}

Results group_normalisation(Call& call) {
  call.ignore({"stash_type"});
  const Value groups = normalised_groups(call, call.attribute<int64_t>("num_groups"));
  // Before operator set 21, the scale and the shift had one value for each group.
  if (call.version() >= 21) return with_channel_affine(call, groups);
  return reshape(groups * along(call.input(1), 1, 3) + along(call.input(2), 1, 3), call.input(0).shape());
}

Results mean_variance_normalisation(Call& call) {
  const Value x = call.float_input(0);
  const std::vector<int> axes = normalise_axes(call.ints("axes", {0, 2, 3}), x.rank());
  const Value mean = reduce_axes(Kind::mean, x, axes);
  return (x - mean) / (unary(ScalarOp::sqrt, variance_of(x, mean, axes)) + scalar(call.real("epsilon", 1e-9F)));
}

Results norm_normalisation(Call& call) {
  const Value x = call.float_input(0);
  const int64_t axis = call.integer("axis", -1);
  const Value norm = in_range(call.integer("p", 2), 1, 2, "p") == 1
                         ? reduce(Kind::sum, unary(ScalarOp::abs, x), axis)
                         : unary(ScalarOp::sqrt, reduce(Kind::sum, x * x, axis));
  return select(equal(norm, scalar(0)), scalar(0), x / norm);
}

Results local_response_normalisation(Call& call) {
  const Value x = call.float_input(0, 2);
  const int64_t size = in_range(call.attribute<int64_t>("size"), 1, kMaxRepeats, "size"), channels = x.shape()[1];
  const Value squares = pad_axis(x * x, 1, (size - 1) / 2, size / 2, scalar(0));
  Value sum = slice(squares, 1, 0, channels);
  for (int64_t i = 1; i < size; ++i) sum = sum + slice(squares, 1, i, channels);
  const Value base = sum * scalar(call.real("alpha", 1e-4F) / size) + scalar(call.real("bias", 1));
  return x / pointwise(ScalarOp::pow, {base, scalar(call.real("beta", 0.75F))});
}

constexpr Operator kNormalisationOperators[] = {
    {"BatchNormalization", batch_normalisation, "In training mode only on constants."},
    {"GroupNormalization", group_normalisation},
    {"Hardmax", over_lanes<hardmax>},
    {"InstanceNormalization", instance_normalisation},
    {"LRN", local_response_normalisation},
    {"LayerNormalization", layer_normalisation},
    {"LogSoftmax", over_lanes<log_softmax>},
    {"LpNormalization", norm_normalisation},
    {"MeanVarianceNormalization", mean_variance_normalisation},
    {"RMSNormalization", rms_normalisation},
    {"Softmax", over_lanes<softmax>},
};

}  // namespace

const OperatorFamily kNormalisations{"Normalisations", kNormalisationOperators};

}  // namespace anyfer
