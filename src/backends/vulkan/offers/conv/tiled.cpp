#include <algorithm>

#include "backends/vulkan/offers/conv/weights.hpp"
#include "backends/vulkan/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

/// Where each output pixel reads the same input pixel and all are evenly spaced, they become one long row.
Sliding flattened(const Step& step) {
  Sliding conv = sliding_of(step);
  if (!step.as<Conv>()->is_pixelwise()) return conv;
  std::vector<View> views{without_axis(step.output.view, 1)};
  for (const Operand& input : step.inputs) views.push_back(without_axis(input.view, 1));
  views = simplify_together(views);
  if (views[0].shape.size() > 1) return conv;
  conv.images = conv.y.inputs = conv.y.outputs = 1;
  conv.x.inputs = conv.x.outputs = views[0].shape[0];
  Image* const images[] = {&conv.target, &conv.source, &conv.residual};
  for (size_t i = 0; i < views.size(); ++i) images[i]->x_stride = stride_of(views[i], 0);
  return conv;
}

std::vector<Method> methods_for(const Sliding& conv, bool is_half, const Limits& limits) {
  const bool is_integer = conv.roundings.source.scale != 0;
  std::vector<Method> methods{{is_half ? Arithmetic::halves : Arithmetic::floats}};
  // Packed sums of whole numbers are not exact, so they are only for GPUs that have nothing else as fast.
  const bool may_pack = limits.has_f16 && !(is_integer && (limits.has_quick_dots || limits.has_quick_matrices));
  // A first layer's sums leave f16 after every step, which on Intel's GPUs takes the time that f16 saves.
  if (is_half && may_pack && (limits.broadcast_lanes == 0 || conv.group_inputs >= kRun))
    methods.push_back({Arithmetic::packed});
  // A transformed filter of bytes has more digits than f16.
  const Arithmetic transformed = is_integer && methods.size() == 1 ? Arithmetic::floats : methods.back().arithmetic;
  if (is_integer && limits.has_dots) methods.push_back({Arithmetic::dots});
  for (Method& method : methods) method.broadcasts = limits.broadcast_lanes > 0;
  const auto suits_winograd = [](const Slide& slide) {
    return slide.size == 3 && slide.stride == 1 && slide.dilation == 1;
  };
  if (suits_winograd(conv.y) && suits_winograd(conv.x) && conv.source.is_vector && conv.group_inputs >= 2 * kRun &&
      limits.broadcast_lanes == 0)
    methods.push_back({transformed, true});
  if (is_half && limits.matrices) methods.push_back({Arithmetic::matrices});
  return methods;
}

std::string family_of(Method method) {
  if (method.arithmetic == Arithmetic::matrices) return "conv_matrix";
  const std::string name = method.is_winograd ? "conv_winograd" : method.broadcasts ? "conv_broadcast" : "conv_tiled";
  if (method.arithmetic == Arithmetic::dots) return name + "_dots";
  return method.arithmetic == Arithmetic::packed ? name + "_packed" : name;
}

Launch launch_of(const Tiling& tiling, const Limits& limits) {
  const TiledConv& params = tiling.params;
  const Method method = tiling.method;
  const int offsets = !method.broadcasts ? 0 : limits.specialises ? tiling.steps(limits) : kMostBroadcastSteps;
  const int offset_bytes = offsets * int{sizeof(int)};
  const int packed_steps = method.arithmetic == Arithmetic::packed ? tiling.steps_at_once : 0;
  const int shared_vectors =
      limits.specialises ? tiling.shared_vectors : (limits.shared_bytes - offset_bytes) / kVectorBytes;
  Launch launch{"conv_tiled",
                words_of(params),
                tiling.groups(),
                tiling.threads,
                {shared_vectors, method.is_half(), tiling.loads_at_once},
                shared_vectors * kVectorBytes + offset_bytes};
  std::vector<int>& constants = launch.constants;
  if (method.broadcasts) {
    const int lanes = limits.broadcast_lanes, lane_vectors = ceil_div(tiling.across * kRun, lanes);
    constants.insert(constants.end(), {lanes, tiling.down, tiling.across, lane_vectors, packed_steps, offsets,
                                       limits.pairs_steps || !limits.specialises ? 2 : 1});
    launch.shader = "conv_broadcast";
    launch.subgroup_size = lanes;
    return launch;
  }
  if (method.arithmetic != Arithmetic::matrices) {
    constants.insert(constants.end(), {tiling.down, packed_steps, method.is_winograd, tiling.pixels_at_once});
    return launch;
  }
  const MatrixShape& shape = *limits.matrices;
  const int runs =
      ceil_div(params.slots * params.columns / kRun * (limits.specialises ? 1 : params.slices), tiling.threads);
  constants.insert(constants.end(), {shape.m, shape.n, shape.k, tiling.down, tiling.across, tiling.steps_at_once, runs,
                                     shape.lane_elements / kRun});
  launch.shader = "conv_matrix";
  launch.subgroup_size = shape.subgroup_size;
  return launch;
}

Offer offer_of(const Conv& conv, const Tiling& tiling, const Limits& limits) {
  const TiledConv& params = tiling.params;
  const MatrixShape shape = tiling.method.arithmetic == Arithmetic::matrices ? *limits.matrices : MatrixShape{};
  const int folded = params.y.folded * params.x.folded;
  Launch launch = launch_of(tiling, limits);
  launch.has_bytes = conv.integer.has_value();
  if (tiling.method.arithmetic == Arithmetic::dots) launch.shader += "_dots";
  return {
      family_of(tiling.method), std::move(launch), tiling.estimated_us,
      text(" {}x{} by {}x{}, {} slices, {} chunks of {}{}", params.slots, params.columns, tiling.down, tiling.across,
           params.slices, params.chunks, params.chunk, folded > 1 ? text(", {} taps folded", folded) : ""),
      [&conv, tiling, shape](WeightStore& store) { return pack_tiles(conv, tiling, shape, store); }};
}

}  // namespace

Offers offer_tiled_convs(const Step& step, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  if (!conv || conv->is_depthwise()) return {};
  Sliding sliding = flattened(step);
  Image& source = sliding.source;
  if (std::min({source.image_stride, source.y_stride, source.x_stride, source.channel_stride}) < 0) return {};
  const bool is_half_input = step.inputs[0].dtype == DType::f16;
  const bool is_half = step.precision == Precision::f16 && (is_half_input || conv->has_thin_input() || conv->integer);
  source.is_vector &= is_half == is_half_input || conv->integer;
  const bool has_dots = conv->integer && limits.has_dots, has_shifts = has_dots && conv->has_shifted_filters();
  const bool has_wide_bytes =
      has_dots && has_runs(step.inputs[0].view, 1, kVectorBytes) && sliding.group_inputs % kVectorBytes == 0;

  Offers offers;
  for (const Method method : methods_for(sliding, is_half, limits)) {
    // Whether to split the depth is what the estimates know least about, so both kinds are offered.
    const bool is_fallback = method.arithmetic == Arithmetic::halves && limits.has_quick_f16;
    int taken[2] = {};
    for (Tiling& tiling : tilings_of(sliding, method, limits)) {
      tiling.params.has_shifts = has_shifts;
      tiling.params.has_wide_bytes = has_wide_bytes;
      if (taken[!is_fallback && tiling.params.slices > 1]++ < (is_fallback ? 1 : limits.choices))
        offers.push_back(offer_of(*conv, tiling, limits));
    }
  }
  return offers;
}

}  // namespace anyfer::vulkan
