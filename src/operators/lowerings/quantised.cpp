// Quantised operators become float ones between a Dequantise and a Quantise, from which the passes make integer
// convolutions. What those two cannot express, such as a scale for each channel of an activation, is arithmetic.

#include <algorithm>
#include <cmath>

#include "graph/element_codes.hpp"
#include "operators/compose.hpp"
#include "operators/convolve.hpp"
#include "operators/quantise.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

/// Which elements share a scale and a zero point, if not all do.
struct Granularity {
  int64_t axis = 1, block = 0;
};

/// A scale or a zero point as floats that broadcast over `x`.
Value spread(const Value& parameter, const Value& x, Granularity granularity) {
  const Value floats = as_floats(parameter);
  if (floats.type().count() == 1) return reshape(floats, {});
  const int axis = normalise_axis(granularity.axis, x.rank());
  if (granularity.block <= 0) return floats.rank() == 1 ? along(floats, axis, x.rank()) : floats;
  if (floats.rank() != x.rank())
    fail("{} does not hold blocks of {}", to_string(parameter.type()), to_string(x.type()));
  Ints blocks(in_range(x.shape()[axis], 0, kMaxTableElements, "the length of a blocked axis"));
  for (size_t i = 0; i < blocks.size(); ++i) blocks[i] = i / granularity.block;
  return take(floats, axis, blocks);
}

float lowest_of(DType dtype) { return dtype == DType::i8 ? INT8_MIN : dtype == DType::i16 ? INT16_MIN : 0; }
float highest_of(DType dtype) { return lowest_of(dtype) + (1 << (8 * size_of(dtype))) - 1; }

/// `x` holds whole numbers.
Value saturated(const Value& x, DType dtype) {
  if (is_float(dtype) || size_of(dtype) > 2 || dtype == DType::boolean) {
    fail("quantising to {} is not supported", name_of(dtype));
  }
  return cast(activate(x, {Activation::Kind::clamp, lowest_of(dtype), highest_of(dtype)}), dtype);
}

/// So far from the ends of f32 that its inverse and its multiples are finite.
bool is_usable_scale(float scale) { return scale > 1e-18F && scale < 1e18F; }

/// What the passes can work with: bytes, with one scale and one zero point that are known. The latter may be null.
std::optional<Quantisation> per_tensor(const Value& x, const Value& scale, const Value& zero_point, DType dtype) {
  const auto is_number = [](const Value& value) { return value.constant() && value.type().count() == 1; };
  if (x.constant() || !is_byte(dtype) || !is_number(scale)) return std::nullopt;
  if (zero_point && (!is_number(zero_point) || zero_point.dtype() != dtype)) return std::nullopt;
  const float step = scale.constant()->to_floats()[0];
  if (!is_usable_scale(step)) return std::nullopt;
  return Quantisation{step, zero_point ? static_cast<int>(zero_point.constant()->to_ints()[0]) : 0, dtype};
}

/// The usual case of a model's weights, many times faster than folding the arithmetic. Empty for any other.
Value dequantised_weights(const Value& x, const Value& scale, const Value& zero_point, Granularity granularity) {
  if (!x.constant() || !is_byte(x.dtype()) || x.type().count() == 0 || granularity.block > 0 || !scale.constant() ||
      scale.rank() > 1)
    return {};
  const int64_t channels = scale.type().count();
  if (zero_point && (!zero_point.constant() || zero_point.shape() != scale.shape())) return {};
  const int axis = channels == 1 ? -1 : normalise_axis(granularity.axis, x.rank());
  if (axis >= 0 && x.shape()[axis] != channels) return {};
  const int64_t run = count_between(x.shape(), axis + 1, x.rank());
  const auto compute = [run, channels](InputTensors sources) {
    const std::vector<float> zeros = sources[2].to_floats();
    Tensor weights = sources[0].converted(DType::f32);
    const float* steps = sources[1].values<float>().data();
    for (float *weight = weights.values<float>().data(), *end = weight + weights.count(); weight != end;) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        const float zero = zeros[channel], step = steps[channel];
        for (const float* last = weight + run; weight != last; ++weight) *weight = (*weight - zero) * step;
      }
    }
    return weights;
  };
  const Tensor zeros = zero_point ? *zero_point.constant() : Tensor(scale.type());
  return constant(Tensor::deferred({DType::f32, x.shape()}, text("dequantise runs of {}", run),
                                   {*x.constant(), *scale.constant(), zeros}, compute));
}

/// x less its zero point, which may be null, as floats.
Value centred(const Value& x, const Value& zero_point, Granularity granularity) {
  if (const auto from = per_tensor(x, scalar(1), zero_point, x.dtype())) return dequantise(x, *from);
  if (x.constant()) {
    const Value ones = broadcast(scalar(1), zero_point ? zero_point.shape() : Shape());
    if (Value weights = dequantised_weights(x, ones, zero_point, granularity)) return weights;
  }
  const Value floats = as_floats(x);
  return zero_point ? broadcast(floats - spread(zero_point, x, granularity), x.shape()) : floats;
}

/// Inputs `index` on are a tensor, its scale and its zero point.
Value dequantised(Call& call, size_t index, Granularity granularity = {}) {
  const Value x = call.input(index);
  if (const auto from = per_tensor(x, call.float_input(index + 1), call.optional_input(index + 2), x.dtype()))
    return dequantise(x, *from);
  if (Value weights = dequantised_weights(x, call.float_input(index + 1), call.optional_input(index + 2), granularity))
    return weights;
  return centred(x, call.optional_input(index + 2), granularity) * spread(call.float_input(index + 1), x, granularity);
}

/// Inputs `index` on are the scale and the zero point. The result has the latter's type, if it is given.
Value quantised(Call& call, const Value& x, size_t index, DType fallback, Granularity granularity = {}) {
  const Value zero_point = call.optional_input(index + 1);
  if (const auto to = per_tensor(x, call.float_input(index), zero_point, zero_point ? zero_point.dtype() : fallback))
    return quantise(x, *to);
  const Value steps = unary(ScalarOp::round, x / spread(call.float_input(index), x, granularity));
  return zero_point ? saturated(steps + spread(zero_point, x, granularity), zero_point.dtype())
                    : saturated(steps, fallback);
}

Granularity read_granularity(Call& call) { return {call.integer("axis", 1), call.integer("block_size", 0)}; }

Results quantise_linear(Call& call) {
  call.ignore({"saturate", "precision"});  // One concerns only 8-bit floats, and the division is always in f32.
  const int64_t code = call.integer("output_dtype", 0);
  return quantised(call, cast(call.input(0), DType::f32), 1, code == 0 ? DType::u8 : element_type(code),
                   read_granularity(call));
}

Results dequantise_linear(Call& call) {
  call.ignore({"output_dtype"});
  return dequantised(call, 0, read_granularity(call));
}

Results quantise_dynamically(Call& call) {
  const auto [bytes, scale, zero_point] = quantise_by_range(call.float_input(0));
  return std::vector{cast(bytes, DType::u8), scale, cast(zero_point, DType::u8)};
}

Value whole_sums(const Value& sums) { return cast(unary(ScalarOp::round, sums), DType::i32); }

Results integer_convolution(Call& call) {
  const Value weights = centred(call.input(1), call.optional_input(3), {0});
  return whole_sums(convolve(call, centred(call.input(0), call.optional_input(2), {}), weights, {}));
}

/// The integers `a` times those of input 1, each less its zero point, as floats.
Value centred_product(Call& call, const Value& a, const Value& a_zero, const Value& b_zero) {
  const Value b = call.input(1), weights = centred(b, b_zero, {-1});
  const bool is_dynamic =
      is_byte(a.dtype()) && !a.constant() && a_zero && !a_zero.constant() && a_zero.type().count() == 1;
  const bool are_bytes = weights.constant() && is_byte(b.dtype()) && (!b_zero || b_zero.dtype() == b.dtype());
  if (is_dynamic && are_bytes && a.rank() >= 2 && b.rank() == 2 && a.shape().back() == b.shape()[0] &&
      b.type().count() > 0 && b.shape()[0] <= IntegerConv::kMaxDepth) {
    if (Value sums = product_of_bytes(a, a_zero, weights)) return sums;
  }
  return matrix_product(centred(a, a_zero, {-2}), weights);
}

Results integer_product(Call& call) {
  return whole_sums(centred_product(call, call.input(0), call.optional_input(2), call.optional_input(3)));
}

/// An integer bias counts in units of the two operands' scales, which are inputs 1 and 4.
Value read_quantised_bias(Call& call, size_t index) {
  if (!call.optional_input(index)) return {};
  return cast(call.input(index), DType::f32) * (reshape(call.input(1), {}) * along(call.input(4), 0, 1));
}

/// Applies `work` to an image [N, C, ...], where the layer may say that its own have their channels last.
template <class Work>
Value with_channels_first(bool are_last, const Value& x, const Work& work) {
  if (!are_last) return work(x);
  return move_axis(work(move_axis(x, normalise_axis(-1, x.rank()), 1)), 1, x.rank() - 1);
}

Results linear_convolution(Call& call) {
  const Value sums = with_channels_first(call.flag("channels_last"), dequantised(call, 0), [&](const Value& x) {
    return convolve(call, x, dequantised(call, 3, {0}), read_quantised_bias(call, 8));
  });
  return quantised(call, sums, 6, DType::u8);
}

Results linear_product(Call& call) {
  return quantised(call, matrix_product(dequantised(call, 0, {-2}), dequantised(call, 3, {-1})), 6, DType::u8, {-2});
}

// ONNX Runtime's quantiser writes these where the standard has no QLinear operator.

Results linear_gemm(Call& call) {
  const bool turns_a = call.flag("transA"), turns_b = call.flag("transB");
  const Value a = dequantised(call, 0), b = dequantised(call, 3, {turns_b ? 0 : 1}),
              bias = read_quantised_bias(call, 6);
  const Value product = matmul(turns_a ? transpose(a, {1, 0}) : a, turns_b ? transpose(b, {1, 0}) : b);
  const Value y = scaled(bias ? product + bias : product, call.real("alpha", 1));
  return call.optional_input(7) ? quantised(call, y, 7, call.input(0).dtype()) : y;
}

template <ScalarOp op>
Results linear_arithmetic(Call& call) {
  return quantised(call, pointwise(op, {dequantised(call, 0), dequantised(call, 3)}), 6, call.input(0).dtype());
}

Value requantised(Call& call, const Value& y) { return quantised(call, y, 3, call.input(0).dtype()); }

Results linear_sigmoid(Call& call) { return requantised(call, unary(ScalarOp::sigmoid, dequantised(call, 0))); }

Results linear_leaky_relu(Call& call) {
  return requantised(call, activate(dequantised(call, 0), {Activation::Kind::leaky_relu, call.real("alpha", 0.01F)}));
}

Results linear_global_pool(Call& call) {
  const Value x = dequantised(call, 0);
  const int first = call.flag("channels_last") ? 1 : 2;
  return requantised(call, reduce_axes(Reduce::Kind::mean, x, axis_range(first, first + x.rank() - 2)));
}

Results linear_average_pool(Call& call) {
  const auto pooled = [&](const Value& x) { return call.lower_as("AveragePool", {x}); };
  return requantised(call, with_channels_first(call.flag("channels_last"), dequantised(call, 0), pooled));
}

Results channels_last_max_pool(Call& call) {
  return with_channels_first(true, call.input(0), [&](const Value& x) { return call.lower_as("MaxPool", {x}); });
}

Results linear_mean(Call& call) {
  constexpr int kVersionWithAxesAttribute = 13;
  return requantised(call, call.lower_as("ReduceMean", {dequantised(call, 0)}, kVersionWithAxesAttribute));
}

/// Its attribute `opset` tells which version of Softmax it stands for, but the default axis is the last in all.
Results linear_softmax(Call& call) {
  const Value x = dequantised(call, 0);
  const int axis = normalise_axis(call.integer("axis", -1), x.rank());
  const Value lanes = call.attribute<int64_t>("opset") < 13 ? merge_axes(x, axis, x.rank()) : x;
  return requantised(call, reshape(softmax(lanes, axis), x.shape()));
}

Results linear_where(Call& call) {
  return quantised(call, select(call.input(0), dequantised(call, 1), dequantised(call, 4)), 7, call.input(1).dtype());
}

Value with_bias(Call& call, const Value& product, size_t index) {
  return call.optional_input(index) ? product + call.float_input(index) : product;
}

Results dynamic_product(Call& call) {
  const DynamicBytes a = quantise_by_range(call.float_input(0));
  const Value sums = centred_product(call, cast(a.bytes, DType::u8), a.zero_point, call.optional_input(3));
  return with_bias(call, sums * (a.scale * call.float_input(2)), 4);
}

Results integer_product_as_floats(Call& call) {
  const Value sums = centred_product(call, call.input(0), call.optional_input(4), call.optional_input(5));
  return with_bias(call, sums * (call.float_input(2) * call.float_input(3)), 6);
}

/// The first `count` numbers of each of the rows that the bytes fill, as floats. A byte's lowest bits come first.
Value unpacked_rows(const Tensor& packed, int64_t rows, int64_t count, int64_t bits) {
  const int64_t row_bytes = packed.count() / rows;
  if (packed.dtype() != DType::u8 || row_bytes < ceil_div(count * bits, 8))
    fail("{} does not hold {} rows of {} numbers of {} bits", to_string(packed.type()), rows, count, bits);
  const TensorType type{DType::f32, {rows, count}};
  return constant(Tensor::deferred(type, text("unpack {} bits", bits), {packed}, [=](InputTensors sources) {
    Tensor numbers(type);
    float* number = numbers.values<float>().data();
    for (int64_t row = 0; row < rows; ++row) {
      const uint8_t* bytes = sources[0].values<uint8_t>().data() + row * row_bytes;
      for (int64_t bit = 0; bit < count * bits; bit += bits) *number++ = bytes[bit / 8] >> bit % 8 & ((1 << bits) - 1);
    }
    return numbers;
  }));
}

/// Each column of the weights is quantised in blocks, which have a scale and a zero point.
Results few_bits_product(Call& call) {
  call.ignore({"accuracy_level"});  // It only allows less precise arithmetic.
  const int64_t bits = call.integer("bits", 4);
  if ((bits != 2 && bits != 4 && bits != 8) || call.flag("weight_prepacked")) fail("this packing is not supported");
  const auto size = [&](const char* name) { return in_range(call.attribute<int64_t>(name), 1, kMaxElements, name); };
  const int64_t depth = size("K"), columns = size("N"), block = size("block_size"), blocks = ceil_div(depth, block);
  Value zero_points = call.optional_input(3);
  if (zero_points && !is_float(zero_points.dtype())) zero_points = unpacked_rows(call.known(3), columns, blocks, bits);
  const Shape each_block{columns, blocks, 1};
  const Value steps = split_axis(unpacked_rows(call.known(1), columns, blocks * block, bits), 1, {blocks, block}) -
                      (zero_points ? reshape(zero_points, each_block) : scalar(1 << (bits - 1)));
  const Value weights = slice(merge_axes(steps * reshape(call.float_input(2), each_block), 1, 3), 1, 0, depth);
  return with_bias(call, matrix_product(call.float_input(0), transpose(weights, {1, 0})), 5);
}

Results linear_concat(Call& call) {
  std::vector<Value> parts;
  for (size_t i = 2; i < call.input_count(); i += 3) parts.push_back(dequantised(call, i));
  return quantised(call, concat(parts, call.attribute<int64_t>("axis")), 0, call.input(2).dtype());
}

bool holds_everywhere(const Value& condition) {
  return condition.constant() && std::ranges::count(condition.constant()->values<bool>(), false) == 0;
}

/// The bytes whose 256 levels go from `low` to `high`, if the range is the same everywhere and zero is one of them.
std::optional<Quantisation> spanning(const Value& low, const Value& high) {
  constexpr float kSlack = 1e-3F;  // Of a step.
  const auto is_uniform = [](const Value& x) {
    return x.constant() && x.type().count() > 0 &&
           std::ranges::count(x.constant()->values<float>(), x.constant()->values<float>()[0]) == x.type().count();
  };
  if (!is_uniform(low) || !is_uniform(high)) return std::nullopt;
  const float first = low.constant()->values<float>()[0];
  const float scale = (high.constant()->values<float>()[0] - first) / UINT8_MAX, zero = std::rint(-first / scale);
  if (!is_usable_scale(scale) || zero < 0 || zero > UINT8_MAX || std::abs(zero + first / scale) > kSlack)
    return std::nullopt;
  return Quantisation{scale, static_cast<int>(zero)};
}

/// Rounds to the nearest of `levels` even steps between inputs 2 and 3, and spreads those between inputs 4 and 5.
Results fake_quantise(Call& call) {
  const Value x = call.float_input(0), low = call.float_input(1), high = call.float_input(2);
  const Value least = call.float_input(3), most = call.float_input(4);
  const float top = in_range(call.attribute<int64_t>("levels"), 2, int64_t{1} << 32, "levels") - 1;
  if (holds_everywhere(equal(low, high))) return select(less(high, x), most, least);

  const std::optional<Quantisation> to = spanning(low, high), from = spanning(least, most);
  if (top == UINT8_MAX && to && from && !x.constant()) {
    Shape shape = x.shape();
    for (const Value& bound : {low, high, least, most}) shape = broadcast_shapes(shape, bound.shape());
    return broadcast(dequantise(quantise(x, *to), *from), shape);
  }

  const Value step = (most - least) / scalar(top);
  if (holds_everywhere(less(low, high))) {  // In this form, all before the rounding can join a convolution.
    const Value scale = scalar(top) / (high - low);
    return unary(ScalarOp::round, activate(x * scale - low * scale, {Activation::Kind::clamp, 0, top})) * step + least;
  }
  const Value inside = unary(ScalarOp::round, (x - low) / (high - low) * scalar(top)) * step + least;
  return select(less_equal(x, minimum(low, high)), least, select(less(maximum(low, high), x), most, inside));
}

constexpr std::string_view kSumLimits = "Sums are computed in f32, so those beyond 2^24 are rounded.";

constexpr Operator kQuantisedOperators[] = {
    {"ConvInteger", integer_convolution, kSumLimits},
    {"DequantizeLinear", dequantise_linear},
    {"DynamicQuantizeLinear", quantise_dynamically},
    {"MatMulInteger", integer_product, kSumLimits},
    {"QLinearConv", linear_convolution},
    {"QLinearMatMul", linear_product},
    {"QuantizeLinear", quantise_linear},
    {"anyfer.FakeQuantize", fake_quantise},
    {"com.microsoft.DequantizeLinear", dequantise_linear},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_product, kSumLimits},
    {"com.microsoft.MatMulIntegerToFloat", integer_product_as_floats, kSumLimits},
    {"com.microsoft.MatMulNBits", few_bits_product, "No `g_idx`. The weights are expanded to floats."},
    {"com.microsoft.NhwcMaxPool", channels_last_max_pool},
    {"com.microsoft.QGemm", linear_gemm},
    {"com.microsoft.QLinearAdd", linear_arithmetic<ScalarOp::add>},
    {"com.microsoft.QLinearAveragePool", linear_average_pool},
    {"com.microsoft.QLinearConcat", linear_concat},
    {"com.microsoft.QLinearConv", linear_convolution},
    {"com.microsoft.QLinearGlobalAveragePool", linear_global_pool},
    {"com.microsoft.QLinearLeakyRelu", linear_leaky_relu},
    {"com.microsoft.QLinearMul", linear_arithmetic<ScalarOp::mul>},
    {"com.microsoft.QLinearReduceMean", linear_mean},
    {"com.microsoft.QLinearSigmoid", linear_sigmoid},
    {"com.microsoft.QLinearSoftmax", linear_softmax},
    {"com.microsoft.QLinearWhere", linear_where},
    {"com.microsoft.QuantizeLinear", quantise_linear},
};

}  // namespace

const OperatorFamily kQuantised{"Quantised operators", kQuantisedOperators};

}  // namespace anyfer
