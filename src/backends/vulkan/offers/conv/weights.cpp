#include "backends/vulkan/offers/conv/weights.hpp"

#include <algorithm>
#include <bit>

#include "backends/half_weights.hpp"
#include "backends/vulkan/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

/// What a step of a weight counts where floats multiply bytes. Packed sums then cannot overflow, and a quarter of it,
/// which Winograd makes, is still a normal f16.
constexpr float kFloatStep = 0x1p-12F;

Tensor rearranged(const Tensor& tensor, const Shape& split, const std::vector<int>& order) {
  return read_view(tensor, View::row_major(split).transposed(order));
}

/// The weights, or for an integer convolution their numbers of steps times `step`.
Tensor filters_of(const Conv& conv, float step) {
  if (!conv.integer) return conv.weights;
  Tensor filters(conv.weights.type());
  auto to = filters.values<float>().begin();
  for (int64_t channel = 0; channel < conv.output_channels(); ++channel)
    to = std::ranges::transform(conv.integer_filter(channel), to, [&](int16_t steps) { return steps * step; }).out;
  return filters;
}

/// [group][output, padded][step, padded] as signed bytes. See kernels/sums.glsl.
Tensor shifted_to_bytes(const Tensor& filters, const Conv& conv) {
  const std::vector<FilterSummary> summaries = conv.filter_summaries();
  const int64_t outputs = conv.output_channels() / conv.groups, padded_outputs = filters.shape()[1];
  const int64_t depth = filters.count() / conv.groups / padded_outputs;
  Tensor bytes({DType::i8, filters.shape()});
  for (int64_t channel = 0; channel < conv.output_channels(); ++channel) {
    const int64_t first = (channel / outputs * padded_outputs + channel % outputs) * depth;
    std::ranges::transform(
        filters.values<float>().subspan(first, depth), &bytes.values<int8_t>()[first],
        [shift = summaries[channel].shift()](float steps) { return static_cast<int8_t>(steps + shift); });
  }
  return bytes;
}

Tensor channel_rows(const Conv& conv, int64_t groups, int64_t padded_outputs, float step, bool has_dots) {
  const IntegerConv& integer = *conv.integer;
  const int64_t outputs = conv.output_channels() / groups, width = groups * padded_outputs;
  const int signed_zero = integer.input.zero_point - integer.input.lowest() + INT8_MIN;
  const std::vector<FilterSummary> filters = has_dots ? conv.filter_summaries() : std::vector<FilterSummary>();
  Tensor rows({DType::i32, {static_cast<int>(ChannelRow::end) * width + kVectorBytes / 4}});
  for (int64_t channel = 0; channel < conv.output_channels(); ++channel) {
    const auto set = [&](ChannelRow row, auto word) {
      rows.values<int32_t>()[static_cast<int>(row) * width + channel / outputs * padded_outputs + channel % outputs] =
          std::bit_cast<int32_t>(word);
    };
    set(ChannelRow::biases, conv.bias.values<float>()[channel]);
    set(ChannelRow::scales, integer.input.scale * integer.weight_scales.values<float>()[channel] / step);
    if (!has_dots) continue;
    set(ChannelRow::starts, -signed_zero * filters[channel].sum);
    set(ChannelRow::shifts, filters[channel].shift());
  }
  std::ranges::fill(rows.bytes().last(kVectorBytes), static_cast<std::byte>(integer.input.zero_point));
  return rows;
}

std::shared_ptr<Buffer> pack_bias(const Conv& conv, int64_t groups, int64_t padded_outputs, WeightStore& store,
                                  float step = 1, bool has_dots = false) {
  if (conv.integer) return store.plain(channel_rows(conv, groups, padded_outputs, step, has_dots));
  return store.packed(conv.bias, text("padded {} {}", groups, padded_outputs), [&] {
    const Tensor by_group =
        padded(conv.bias.reshaped({groups, conv.output_channels() / groups}), {groups, padded_outputs});
    return padded(by_group.reshaped({by_group.count()}), {by_group.count() + kRun});
  });
}

/// Turns each 3x3 filter g into the 4x4 of F(2x2, 3x3): g0, (g0 + g1 + g2) / 2, (g0 - g1 + g2) / 2 and g2, both ways.
Tensor winograd_filters(const Tensor& weights) {
  constexpr float kRows[4][3] = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}};
  Tensor filters({DType::f32, {weights.shape()[0], weights.shape()[1], 4, 4}});
  const float* from = weights.values<float>().data();
  float* to = filters.values<float>().data();
  for (int64_t left = weights.count() / 9; left > 0; --left, from += 9, to += 16) {
    for (int place = 0; place < 16; ++place) {
      for (int tap = 0; tap < 9; ++tap) to[place] += kRows[place / 4][tap / 3] * kRows[place % 4][tap % 3] * from[tap];
    }
  }
  return filters;
}

/// Of matrices that lie one after another, each by columns.
Tensor as_lanes_hold_them(Tensor matrices, const std::vector<int>& order) {
  auto* elements = reinterpret_cast<uint16_t*>(matrices.bytes().data());
  std::vector<uint16_t> matrix(order.size());
  for (int64_t first = 0; first < matrices.count(); first += order.size()) {
    std::copy_n(elements + first, order.size(), matrix.begin());
    std::ranges::transform(order, elements + first, [&](int place) { return matrix[place]; });
  }
  return matrices;
}

Tensor tiled_weights(const Conv& conv, const Tiling& tiling, const MatrixShape& shape) {
  const TiledConv& params = tiling.params;
  const Method method = tiling.method;
  const bool has_dots = method.arithmetic == Arithmetic::dots;
  const Tensor plain = filters_of(conv, has_dots ? 1 : kFloatStep);
  const Tensor filters = method.is_winograd
                             ? winograd_filters(plain).converted(method.is_half() ? DType::f16 : DType::f32)
                         : method.is_half() ? balanced_halves(plain)
                                            : plain;
  const int64_t groups = conv.groups, outputs = params.conv.group_outputs, inputs = params.conv.group_inputs;
  const int64_t window = filters.shape()[2] * filters.shape()[3], folded = params.y.folded * params.x.folded,
                taps = window / folded;
  const int64_t vector = method.vector_length(), chunk = params.chunk * vector, blocks = groups * params.column_tiles;

  // Folded taps are the last of the window's, so this is [group][output][tap][depth].
  const Tensor by_depth = rearranged(filters, {groups, outputs, inputs, window}, {0, 1, 3, 2})
                              .reshaped({groups, outputs, taps, folded * inputs});
  Tensor whole = padded(by_depth, {groups, int64_t{params.column_tiles} * params.columns, taps, params.chunks * chunk});
  if (has_dots) whole = shifted_to_bytes(whole, conv);
  if (method.is_winograd)
    return rearranged(whole, {blocks, params.columns, taps, int64_t{params.chunks} * params.chunk, vector},
                      {0, 3, 2, 4, 1});
  const int64_t together = method.broadcasts ? vector : has_dots ? 4 : std::max(shape.k, 1);
  const Tensor steps =
      rearranged(whole, {blocks, params.columns, taps, params.chunks, chunk / together, together}, {0, 3, 2, 4, 1, 5});
  return method.arithmetic == Arithmetic::matrices ? as_lanes_hold_them(steps, shape.order) : steps;
}

}  // namespace

Weights pack_by_tap(const Conv& conv, int64_t groups, WeightStore& store) {
  const int64_t outputs = conv.output_channels() / groups, inputs = conv.weights.shape()[1],
                taps = conv.y.size * conv.x.size;
  const auto pack = [&] {
    return padded(rearranged(filters_of(conv, 1), {groups, outputs, inputs, taps}, {0, 3, 2, 1}),
                  {groups, taps, inputs, round_up(outputs, kRun)});
  };
  return {store.packed(conv.weights, text("by tap {} {}", groups, conv.integer.has_value()), pack),
          pack_bias(conv, groups, round_up(outputs, kRun), store)};
}

Weights pack_tiles(const Conv& conv, const Tiling& tiling, const MatrixShape& shape, WeightStore& store) {
  const TiledConv& params = tiling.params;
  const bool has_dots = tiling.method.arithmetic == Arithmetic::dots;
  const std::string format =
      text("tiles {} {} {} {} {} {} {} {} {}", conv.groups, conv.integer.has_value(), tiling.method.vector_length(),
           tiling.method.is_winograd, params.y.folded * params.x.folded, params.columns, params.chunks, params.chunk,
           tiling.method.broadcasts ? -1 : shape.k);
  return {store.packed(conv.weights, format, [&] { return tiled_weights(conv, tiling, shape); }),
          pack_bias(conv, conv.groups, int64_t{params.column_tiles} * params.columns, store, has_dots ? 1 : kFloatStep,
                    has_dots)};
}

}  // namespace anyfer::vulkan
