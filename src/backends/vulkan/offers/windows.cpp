// The kernels in which a thread takes a run of channels of one pixel: pools, depthwise convolution and conv_simple.

#include "backends/vulkan/offers/conv/weights.hpp"
#include "backends/vulkan/offers/offers.hpp"
#include "backends/vulkan/offers/operands.hpp"

namespace anyfer::vulkan {
namespace {

Offer window_offer(const char* shader, const Step& step, const Sliding& params, double tap_instructions,
                   const Limits& limits) {
  const int64_t threads = int64_t{params.images} * params.y.outputs * params.x.outputs * params.groups *
                          ceil_div(params.group_outputs, kRun);
  Offer offer{shader, launch_for_each(shader, words_of(params), threads),
              time_us(step, limits, 0.7, tap_instructions * threads * params.y.size * params.x.size)};
  if (const auto* conv = step.as<Conv>()) {
    offer.pack = [conv, groups = params.groups](WeightStore& store) { return pack_by_tap(*conv, groups, store); };
  }
  return offer;
}

}  // namespace

Offers offer_windows(const Step& step, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  if (!conv && !step.as<Pool>()) return {};
  Sliding params = sliding_of(step);
  Offers offers;
  if (!conv || conv->is_depthwise()) offers.push_back(window_offer("windows", step, params, 30, limits));
  if (!conv) return offers;
  if (conv->is_depthwise()) {
    params.groups = conv->groups;
    params.group_inputs = params.group_outputs = 1;
    params.target.is_vector = params.residual.is_vector = 0;
  }
  // Each thread waits for its loads one after another, however few threads there are.
  constexpr double kLoadUs = 0.1;
  Offer& simple = offers.emplace_back(window_offer("conv_simple", step, params, 60.0 * params.group_inputs, limits));
  simple.estimated_us += kLoadUs * params.group_inputs * params.y.size * params.x.size;
  return offers;
}

}  // namespace anyfer::vulkan
