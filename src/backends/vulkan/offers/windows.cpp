// The kernels in which a thread takes a run of channels: pools, depthwise convolution and conv_simple.

#include <algorithm>

#include "backends/vulkan/offers/conv/weights.hpp"
#include "backends/vulkan/offers/offers.hpp"
#include "backends/vulkan/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

Offer window_offer(const char* shader, const Step& step, const Sliding& params, int pixels, double tap_instructions,
                   const Limits& limits) {
  const int64_t threads = int64_t{params.images} * params.y.outputs * ceil_div(params.x.outputs, pixels) *
                          params.groups * ceil_div(params.group_outputs, kRun);
  const double working =
      std::max<double>(threads, 4 * limits.compute_units * limits.unit_lanes);  // Fewer gain nothing.
  Offer offer{shader, launch_for_each(shader, words_of(params), threads),
              time_us(step, limits, 0.7, tap_instructions * working * params.y.size * params.x.size)};
  offer.launch.has_bytes = is_byte(step.inputs[0].dtype);
  if (const auto* conv = step.as<Conv>()) {
    offer.pack = [conv, groups = params.groups](WeightStore& store) { return pack_by_tap(*conv, groups, store); };
  }
  return offer;
}

/// A thread has at most some 25 vectors in flight, which its registers hold.
void add_channelwise(Offers& offers, const Step& step, const Sliding& params, const Limits& limits) {
  const bool unrolls = limits.specialises && params.x.size <= 9;
  const bool shares_inputs =
      unrolls && params.source.is_vector && params.x.dilation == 1 && params.x.stride < params.x.size;
  for (const int pixels : {1, limits.broadcast_lanes > 0 ? 2 : 4}) {
    if (pixels > 1 && (!shares_inputs || params.x.size > 7)) continue;
    const double loads = 1 + (pixels - 1.0) * params.x.stride / params.x.size + (params.pooling == 0 ? 2 : 0);
    Offer& offer = offers.emplace_back(window_offer("windows", step, params, pixels, 8 * pixels + 16 * loads, limits));
    const int64_t taps = int64_t{params.y.size} * params.x.size,
                  most_taps = params.pooling != 0 && params.source.dtype == static_cast<int>(DType::f16) ? 25 : 9;
    const bool is_whole = unrolls && pixels == 1 && params.source.is_vector && taps <= most_taps;
    offer.launch.constants = {pixels, is_whole ? params.y.size : 1,
                              unrolls && params.source.is_vector ? params.x.size : 1};
    offer.details = text(" by {}", pixels);
  }
}

}  // namespace

Offers offer_windows(const Step& step, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  if (!conv && !step.as<Pool>()) return {};
  Sliding params = sliding_of(step);
  Offers offers;
  if (!conv || conv->is_depthwise()) add_channelwise(offers, step, params, limits);
  if (!conv) return offers;
  if (conv->is_depthwise()) {
    params.groups = conv->groups;
    params.group_inputs = params.group_outputs = 1;
    params.target.is_vector = params.residual.is_vector = 0;
  }
  // Each thread waits for its loads one after another, however few threads there are.
  constexpr double kLoadUs = 0.1;
  Offer& simple = offers.emplace_back(window_offer("conv_simple", step, params, 1, 60.0 * params.group_inputs, limits));
  simple.estimated_us += kLoadUs * params.group_inputs * params.y.size * params.x.size;
  return offers;
}

}  // namespace anyfer::vulkan
