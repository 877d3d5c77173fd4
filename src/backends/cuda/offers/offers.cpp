#include "backends/cuda/offers/offers.hpp"

#include <algorithm>

#include "backends/operands.hpp"

namespace anyfer::cuda {

Offers offers_for(const Step& step, const Limits& limits) {
  Offers all;
  for (const auto family :
       {offer_tiled_convs, offer_direct_convs, offer_stem_conv, offer_windows, offer_plain_conv, offer_plain_matmul,
        offer_tensor_matmul, offer_attention, offer_pointwise, offer_indexing, offer_detection, offer_lanes}) {
    std::ranges::move(family(step, limits), std::back_inserter(all));
  }
  return all;
}

double streaming_us(const Step& step, double efficiency) {
  constexpr double kLaunchUs = 1.3, kBytesPerUs = 2.8e6;
  return kLaunchUs + operand_bytes(step) / (kBytesPerUs * efficiency);
}

}  // namespace anyfer::cuda
