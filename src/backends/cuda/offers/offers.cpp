#include "backends/cuda/offers/offers.hpp"

#include <algorithm>

namespace anyfer::cuda {

Offers offers_for(const Step& step, const Limits& limits) {
  Offers all;
  for (const auto family :
       {offer_tiled_convs, offer_stem_conv, offer_windows, offer_plain_conv, offer_plain_matmul, offer_tensor_matmul,
        offer_attention, offer_pointwise, offer_indexing, offer_detection, offer_lanes}) {
    std::ranges::move(family(step, limits), std::back_inserter(all));
  }
  return all;
}

double streaming_us(const Step& step, double efficiency) {
  constexpr double kLaunchUs = 1.3, kBytesPerUs = 2.8e6;
  const auto bytes = [](const Operand& operand) { return element_count(operand.shape()) * size_of(operand.dtype); };
  double total = bytes(step.output);
  for (const Operand& input : step.inputs) total += bytes(input);
  return kLaunchUs + total / (kBytesPerUs * efficiency);
}

}  // namespace anyfer::cuda
