#include "backends/cuda/offers/offers.hpp"

#include <algorithm>

#include "backends/operands.hpp"

namespace anyfer::cuda {

Offers offers_for(const Step& step, const Limits& limits) {
  Offers all;
  for (const auto family :
       {offer_tiled_convs, offer_direct_convs, offer_stem_conv, offer_windows, offer_tiled_depthwise, offer_float_convs,
        offer_sampling, offer_plain_matmul, offer_tensor_matmul, offer_attention, offer_pointwise, offer_quantise,
        offer_indexing, offer_detection, offer_lanes}) {
    std::ranges::move(family(step, limits), std::back_inserter(all));
  }
  return all;
}

RegionOffers offers_for_region(const Step& region, const Limits& limits) {
  for (const auto family : {offer_quantising_stem, offer_conv_chain, offer_pool_chain}) {
    if (RegionOffers found = family(region, limits); !found.offers.empty() || !found.refusal.empty()) return found;
  }
  return {};
}

double streaming_us(const Step& step, double efficiency) {
  constexpr double kLaunchUs = 1.3, kBytesPerUs = 2.8e6;
  return kLaunchUs + operand_bytes(step) / (kBytesPerUs * efficiency);
}

}  // namespace anyfer::cuda
