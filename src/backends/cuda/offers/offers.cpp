#include "backends/cuda/offers/offers.hpp"

#include <algorithm>

#include "backends/cuda/offers/conv/region_ends.hpp"
#include "backends/operands.hpp"

namespace anyfer::cuda {
namespace {

void add_crowding(Offers& offers, const Limits& limits) {
  for (Offer& offer : offers) offer.estimated_us += crowding_us(offer.launch.blocks, limits);
}

}  // namespace

Offers offers_for(const Step& step, const Limits& limits) {
  Offers all;
  for (const auto family :
       {offer_tiled_convs, offer_direct_convs, offer_stem_conv, offer_windows, offer_tiled_depthwise, offer_float_convs,
        offer_sampling, offer_plain_matmul, offer_tensor_matmul, offer_attention, offer_pointwise, offer_columns,
        offer_quantise, offer_indexing, offer_detection, offer_lanes}) {
    std::ranges::move(family(step, limits), std::back_inserter(all));
  }
  add_crowding(all, limits);
  return all;
}

bool is_linear(const Step& region) {
  for (int part = 1; part < std::ssize(region.parts); ++part) {
    const Piece previous{false, part - 1, 0, region.parts[part - 1].output.shape()[1]};
    if (region.parts[part].pieces[0] != std::vector{previous}) return false;
  }
  return true;
}

RegionOffers offers_for_region(const Step& region, const Limits& limits) {
  RegionOffers all;
  const auto add = [&](RegionOffers found) {
    std::ranges::move(found.offers, std::back_inserter(all.offers));
    if (all.refusal.empty()) all.refusal = std::move(found.refusal);
  };
  const auto add_chains = [&](const Step& chain, const Ending& ending) {
    add(offer_conv_chain(chain, ending, limits));
    add(offer_tile_chain(chain, ending, limits));
    add(offer_pooled_stem(chain, ending, limits));
  };
  if (region.parts[0].pieces.empty()) {
    add(offer_conv_with_neighbour(region, limits));
  } else if (region.has_side_output) {
    add(offer_back_to_back(region, limits));
  } else if (const std::optional<Step> opened = without_opening(region)) {
    opened->parts.empty() ? add({offer_stem_conv(*opened, limits)}) : add_chains(*opened, {});
  } else if (const Step& last = region.parts.back(); last.as<Conv>() || last.as<Pool>()) {
    add(offer_pool_chain(region, limits));
    add(offer_joined_conv(region, limits));
    add_chains(region, {});
    add(offer_back_to_back(region, limits));
  } else if (const std::optional<EndedRegion> ended = split_ending(region)) {
    ended->body.parts.empty() ? add({offer_ended_convs(ended->body, ended->ending, limits)})
                              : add_chains(ended->body, ended->ending);
  }
  add_crowding(all.offers, limits);
  if (!all.offers.empty()) all.refusal.clear();
  return all;
}

double crowding_us(int64_t blocks, const Limits& limits) {
  constexpr double kCrowdingUs = 0.5;  // From whole runs of ResNet-50, ViT-B/16 and YOLOv8n at batch 1, on an H200.
  return limits.has_programmatic_launch && 2 * blocks > limits.multiprocessors ? kCrowdingUs : 0;
}

double streaming_us(const Step& step, double efficiency) {
  constexpr double kLaunchUs = 1.3, kBytesPerUs = 2.8e6;
  double bytes = distinct_bytes(step.output);
  for (const Operand& input : step.inputs) bytes += distinct_bytes(input);
  return kLaunchUs + bytes / (kBytesPerUs * efficiency);
}

}  // namespace anyfer::cuda
