#pragma once

// The host's side of each family of kernels: which of them suit a step, how they are launched and what they would cost.

#include <cstring>

#include "backends/cuda/limits.hpp"
#include "backends/cuda/offers/cost_model.hpp"
#include "backends/cuda/params/ending.hpp"
#include "backends/weight_store.hpp"

namespace anyfer::cuda {

struct Launch {
  std::string module, function;
  int64_t blocks = 1;
  int threads = 0;
  int shared_bytes = 0;
  /// The offset of a flag in the parameter, if the kernel can also go through its images from the last to the first.
  /// It then starts with what the kernel before it wrote last, which is still in the L2 cache.
  std::optional<size_t> backwards_flag_at;
};

/// Gives the bytes of a kernel's one parameter, a struct from params/. It keeps the kernel's weights alive.
using Binder = std::function<std::vector<std::byte>(const Bindings&)>;

template <class Params>
std::vector<std::byte> bytes_of(const Params& params) {
  std::vector<std::byte> bytes(sizeof params);
  std::memcpy(bytes.data(), &params, sizeof params);
  return bytes;
}

struct Offer {
  Launch launch;
  std::string details;  ///< What tells it from other offers of the same function: empty, or starting with a space.
  double estimated_us = 0;
  std::function<Binder(WeightStore&)> prepare;  ///< Called while the step is alive.
  CostFormula cost;                             ///< What the estimate comes from, if that is fitted.
};

inline Offer fitted_offer(Launch launch, std::string details, CostFormula cost,
                          std::function<Binder(WeightStore&)> prepare) {
  return {std::move(launch), std::move(details), cost.us(), std::move(prepare), std::move(cost)};
}

inline std::function<Binder(WeightStore&)> without_weights(Binder bind) {
  return [bind = std::move(bind)](WeightStore&) { return bind; };
}

using Offers = std::vector<Offer>;

/// Every way to run the step.
Offers offers_for(const Step& step, const Limits& limits);

/// As in Fusion.
struct RegionOffers {
  Offers offers;
  std::string refusal;
};

constexpr int kLongestRegion = 6;

/// As in Device.
inline bool fuses_doubling(Precision precision, const Limits& limits) {
  return precision == Precision::f16 && limits.has_wgmma();
}

/// Whether each part's first input is just the output of the part before.
bool is_linear(const Step& region);

RegionOffers offers_for_region(const Step& region, const Limits& limits);
RegionOffers offer_pool_chain(const Step& region, const Limits& limits);
RegionOffers offer_conv_with_neighbour(const Step& pair, const Limits& limits);
RegionOffers offer_joined_conv(const Step& region, const Limits& limits);
RegionOffers offer_back_to_back(const Step& region, const Limits& limits);
// These also take the two halves of an EndedRegion.
RegionOffers offer_conv_chain(const Step& region, const Ending& ending, const Limits& limits);
RegionOffers offer_pooled_stem(const Step& region, const Ending& ending, const Limits& limits);
RegionOffers offer_tile_chain(const Step& region, const Ending& ending, const Limits& limits);
Offers offer_ended_convs(const Step& step, const Ending& ending, const Limits& limits);

// Each family gives no offer for a step that it does not suit.
Offers offer_tiled_convs(const Step& step, const Limits& limits);
Offers offer_direct_convs(const Step& step, const Limits& limits);
Offers offer_stem_conv(const Step& step, const Limits& limits);
Offers offer_float_convs(const Step& step, const Limits& limits);
Offers offer_plain_matmul(const Step& step, const Limits& limits);
Offers offer_tensor_matmul(const Step& step, const Limits& limits);
Offers offer_attention(const Step& step, const Limits& limits);
Offers offer_windows(const Step& step, const Limits& limits);
Offers offer_tiled_depthwise(const Step& step, const Limits& limits);
Offers offer_sampling(const Step& step, const Limits& limits);
Offers offer_pointwise(const Step& step, const Limits& limits);
Offers offer_columns(const Step& step, const Limits& limits);
Offers offer_quantise(const Step& step, const Limits& limits);
Offers offer_indexing(const Step& step, const Limits& limits);
Offers offer_detection(const Step& step, const Limits& limits);
Offers offer_lanes(const Step& step, const Limits& limits);

/// What a kernel costs the next, where that starts while it still runs: on more than half of the multiprocessors, it
/// leaves too few free for the next to fetch its weights undisturbed. A kernel that is timed alone does not show it, so
/// it is added to every estimate, and is no part of a fitted formula.
double crowding_us(int64_t blocks, const Limits& limits);

/// The time of a kernel that only moves the step's operands, at a fraction of the memory's speed.
double streaming_us(const Step& step, double efficiency);
/// The time of a plain kernel whose blocks each sum a tile over this depth.
double plain_product_us(int64_t blocks, int64_t depth, const Limits& limits);

}  // namespace anyfer::cuda
