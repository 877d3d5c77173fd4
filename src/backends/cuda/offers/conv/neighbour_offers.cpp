// The choices, costs and weights of conv_wgmma_neighbours.cu.

#include <algorithm>
#include <numeric>

#include "backends/cuda/offers/conv/choices.hpp"
#include "backends/cuda/offers/conv/neighbours.hpp"
#include "backends/half_weights.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

// clang-format off
ANYFER_COSTS(NeighbourCosts,
  share, launch,  // Of the convolution's own time, and beyond it.
  step, output,   // For each step of a warpgroup, and for each of its columns, on the busiest multiprocessor.
  lone_step);     // For each step of a block.

// From whole runs of transformers on an H200. A fit to single kernels also makes up for the convolution's own estimate,
// which is low for these layers, and then leaves pairs apart that gain.
constexpr NeighbourCosts kNormalisingCosts{
    .share = 1.02, .launch = 0.01, .step = 0.015, .output = 3.43e-05, .lone_step = 0.0002};
// These two are fitted.
constexpr NeighbourCosts kScalingCosts{
    .share = 1.27, .launch = 0.63, .step = 0.0127, .output = 9.98e-05, .lone_step = 0.0778};
constexpr NeighbourCosts kGatedCosts{
    .share = 1.1, .launch = 0.171, .step = 0.000982, .output = 0.000513, .lone_step = 0.000493};
// clang-format on

#define ANYFER_LIST_KERNEL(...) {__VA_ARGS__},
constexpr WgmmaKernel kNormalisingKernels[] = {ANYFER_NORMALISING_CONVS(ANYFER_LIST_KERNEL)};
constexpr WgmmaKernel kScalingKernels[] = {ANYFER_SCALING_CONVS(ANYFER_LIST_KERNEL)};
constexpr WgmmaKernel kGatedKernels[] = {ANYFER_GATED_CONVS(ANYFER_LIST_KERNEL)};

struct NeighbourFamily {
  const char* suffix;
  std::span<const WgmmaKernel> kernels;
  const char* model;
  const NeighbourCosts& costs;
};

/// In the order of NeighbourKind.
constexpr NeighbourFamily kFamilies[] = {{"_normalising", kNormalisingKernels, "kNormalisingCosts", kNormalisingCosts},
                                         {"_scaling", kScalingKernels, "kScalingCosts", kScalingCosts},
                                         {"_gated", kGatedKernels, "kGatedCosts", kGatedCosts}};

double neighbour_us(const NeighbourCosts& cost, const ConvChoice& choice, double alone_us, const Limits& limits) {
  const double turns = choice.conv.tiles_from(0), steps = choice.conv.tiling.steps;
  const double groups = turns * ceil_div(choice.blocks(), limits.multiprocessors) * choice.conv.rows / kWarpgroupRows;
  return alone_us * cost.share + cost.launch + groups * (steps * cost.step + choice.warp_columns * cost.output) +
         turns * steps * cost.lone_step;
}

/// With the places of a warp's tables, which hold the numbers of its columns or of all the inputs.
NeighbourConv with_tables(NeighbourConv params, const ConvWithNeighbour& found, const ConvChoice& choice) {
  const int channels =
      found.kind == NeighbourKind::gated ? choice.warp_columns : round_up(choice.conv.inputs, kScaledChannels);
  params.scale.image_bytes = found.scale < 0 ? 0 : channels * size_of(params.scale.dtype);
  params.shift.image_bytes = found.shift < 0 ? 0 : channels * size_of(params.shift.dtype);
  params.shift.table_at = params.scale.table_end();
  return params;
}

ConvChoices choices_for(const ConvWithNeighbour& found, const NeighbourFamily& family, const Limits& limits) {
  ConvChoices choices = hosted_wgmma_choices(found.conv, family.kernels, limits, [&](ConvChoice& choice) {
    if (found.kind == NeighbourKind::normalising) {
      choice.set_table_bytes(2 * choice.warp_columns * sizeof(float));
      return true;
    }
    choice.set_table_bytes(choice.row_warps * with_tables(found.params, found, choice).shift.table_end());
    const Box& tile = choice.conv.tiling.tile;
    return choice.conv.input.size.image * choice.conv.input.size.y == 1 && tile.count() == tile.width.value;
  });
  std::erase_if(choices, [&](const ConvChoice& choice) {
    const ConvTiling& tiling = choice.conv.tiling;
    return found.kind == NeighbourKind::scaling && tiling.chunk_slices * kStepChannels < kScaledChannels &&
           tiling.slices > 1;
  });
  for (ConvChoice& choice : choices) {
    const double crowding = crowding_us(choice.blocks(), limits);
    choice.estimated_us = neighbour_us(family.costs, choice, choice.estimated_us - crowding, limits) + crowding;
  }
  return shortlist_of(choices);
}

/// The convolution's weights times the LayerNorm's scale, over `factor`.
Tensor scaled_weights(const Conv& conv, const Normalise& norm, float factor) {
  const auto scale = [factor](InputTensors sources) {
    Tensor scaled(sources[0].type());
    const std::span<const float> from = sources[0].values<float>(), by = sources[1].values<float>();
    const std::span<float> to = scaled.values<float>();
    for (size_t first = 0; first < from.size(); first += by.size()) {
      for (size_t i = 0; i < by.size(); ++i) to[first + i] = from[first + i] * (by[i] / factor);
    }
    return scaled;
  };
  return Tensor::deferred(conv.weights.type(), "scale inputs", {conv.weights, norm.scale}, scale);
}

/// f32 [the bias with the LayerNorm's shift in it, the sums of the filters as they are rounded][padded channels].
Tensor normalising_table(const Conv& conv, const Normalise& norm, const Tensor& scaled, int64_t padded) {
  Tensor table({DType::f32, {2, padded}});
  const Tensor rounded = balanced_halves(scaled).converted(DType::f32);
  const std::span<const float> shift = norm.shift.values<float>();
  for (int64_t output = 0; output < conv.output_channels(); ++output) {
    const auto filter = [&](const Tensor& all) { return all.values<float>().data() + output * shift.size(); };
    table.values<float>()[output] =
        std::transform_reduce(shift.begin(), shift.end(), filter(conv.weights), conv.bias.values<float>()[output]);
    table.values<float>()[padded + output] = std::reduce(filter(rounded), filter(rounded) + shift.size(), 0.0);
  }
  return table;
}

Binder neighbour_binder(const ConvWithNeighbour& found, const Normalise* norm, const ConvChoice& choice,
                        WeightStore& store) {
  Conv conv = *found.conv.as<Conv>();
  const int64_t padded = round_up(conv.output_channels(), choice.warp_columns);
  std::shared_ptr<Buffer> table;
  if (norm) {
    const Tensor scaled = scaled_weights(conv, *norm, found.params.factor);
    const Fingerprint bias = conv.bias.fingerprint(), shift = norm->shift.fingerprint(),
                      own = conv.weights.fingerprint();
    table = store.packed(
        scaled, text("normalising {} {} {} {} {} {} {}", padded, bias[0], bias[1], shift[0], shift[1], own[0], own[1]),
        [&] { return normalising_table(conv, *norm, scaled, padded); });
    conv.weights = scaled;
  }
  return [weights = ConvWeights(store, conv, choice.packing()), table, padded, choice,
          params = with_tables(found.params, found, choice),
          inputs = std::array{found.image, found.residual, found.scale, found.shift}](const Bindings& bindings) {
    const auto [image, residual, scale, shift] = inputs;
    Bindings own = bindings;
    own.inputs = {bindings.inputs[image]};
    if (residual >= 0) own.inputs.push_back(bindings.inputs[residual]);
    NeighbourConv bound = params;
    bound.wgmma = wgmma_params(choice);
    weights.bind(bound.wgmma.conv, own);
    encode_input_map(bound.wgmma);
    if (scale >= 0) bound.scale.data = pointer_to(bindings.inputs[scale]);
    if (shift >= 0) bound.shift.data = pointer_to(bindings.inputs[shift]);
    if (table) {
      bound.wgmma.conv.epilogue.bias = weights_in<float>(table);
      bound.filter_sums = weights_in<float>(table) + padded;
    }
    return bytes_of(bound);
  };
}

}  // namespace

RegionOffers offer_conv_with_neighbour(const Step& pair, const Limits& limits) {
  std::optional<ConvWithNeighbour> matched = limits.has_wgmma() ? match_neighbour(pair) : std::nullopt;
  if (!matched) return {};
  const auto found = std::make_shared<const ConvWithNeighbour>(std::move(*matched));
  const auto* first = pair.parts[0].as<Normalise>();
  const auto norm = first ? std::make_shared<const Normalise>(*first) : nullptr;
  const NeighbourFamily& family = kFamilies[static_cast<int>(found->kind)];

  RegionOffers all;
  for (const ConvChoice& choice : choices_for(*found, family, limits)) {
    Offer& offer = all.offers.emplace_back(offer_of(
        choice, limits, [=](WeightStore& store) { return neighbour_binder(*found, norm.get(), choice, store); }));
    offer.launch.module += "_neighbours";
    offer.launch.function += family.suffix;
    offer.cost =
        CostFormula::of(family.model, family.costs, [=, alone_us = offer.estimated_us](const NeighbourCosts& cost) {
          return neighbour_us(cost, choice, alone_us, limits);
        });
    offer.estimated_us = offer.cost.us();
  }
  return all;
}

}  // namespace anyfer::cuda
