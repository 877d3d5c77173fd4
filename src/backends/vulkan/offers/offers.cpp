#include "backends/vulkan/offers/offers.hpp"

#include <algorithm>

#include "backends/operands.hpp"

namespace anyfer::vulkan {

Offers offers_for(const Step& step, const Limits& limits) {
  Offers all;
  for (const auto offer : {offer_tiled_convs, offer_windows, offer_products, offer_pointwise, offer_indexing,
                           offer_sampling, offer_detection, offer_lanes})
    std::ranges::move(offer(step, limits), std::back_inserter(all));
  std::erase_if(all, [&](const Offer& offer) { return offer.launch.shared_bytes > limits.shared_bytes; });
  for (Offer& offer : all) {
    if (offer.launch.has_bytes && !offer.family.ends_with("_dots")) offer.family += "_bytes";
    offer.launch.is_specialised = limits.specialises;
    offer.estimated_us *= limits.slowdown;
  }
  return all;
}

Launch launch_for_each(std::string shader, std::vector<int> words, int64_t count) {
  constexpr int kThreads = 128;
  return {std::move(shader), std::move(words), ceil_div(count, kThreads), kThreads};
}

double time_us(const Step& step, const Limits& limits, double efficiency, double instructions) {
  return kDispatchUs + operand_bytes(step) / (limits.bytes_per_us * efficiency) +
         instructions / (kCyclesPerUs * limits.compute_units * limits.unit_lanes);
}

}  // namespace anyfer::vulkan
