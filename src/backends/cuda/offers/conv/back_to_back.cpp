// Two 1x1 convolutions as one kernel. BackToBack says how.

#include "backends/cuda/params/back_to_back.hpp"

#include <algorithm>

#include "backends/cuda/offers/conv/weights.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

struct Widths {
  int inputs, outputs, registers;
};

#define ANYFER_LIST(inputs, outputs, registers) {inputs, outputs, registers},
constexpr Widths kKernels[] = {ANYFER_BACK_TO_BACKS(ANYFER_LIST)};
#undef ANYFER_LIST
constexpr int kChunk = BackToBack::kChunk, kFewestStreamedStages = 3;

// clang-format off
/// For a chunk, a multiprocessor is busy for each step of each warpgroup and for its activation, and a warpgroup waits.
ANYFER_COSTS(BackToBackCosts, launch, step, activation, curve, chunk_wait, residual_wait, tile_wait, output_wait, weight_byte, byte);

constexpr BackToBackCosts kBackToBackCosts{
    .launch = 0.977, .step = 0.0297, .activation = 0.113, .curve = 0.145, .chunk_wait = 0.283, .residual_wait = 0.207,
    .tile_wait = 0.717, .output_wait = 0.00306, .weight_byte = 1.49e-05, .byte = 2.6e-07};
// clang-format on

/// The image as one row of pixels, if it has whole vectors of f16 and its pixels are evenly spaced.
std::optional<Operand> as_row(Operand image) {
  const Shape& shape = image.shape();
  const auto row = image.view.transposed({1, 0, 2, 3}).reshaped({shape[1], 1, 1, shape[0] * shape[2] * shape[3]});
  if (!row || !has_channel_vectors(image)) return {};
  image.view = row->transposed({1, 0, 2, 3});
  return image;
}

std::optional<Step> with_rows(Step part) {
  for (Operand* operand : {&part.output, &part.inputs.front(), &part.inputs.back()}) {
    const std::optional<Operand> row = as_row(*operand);
    if (!row) return {};
    *operand = *row;
  }
  return part;
}

CostFormula cost_of(const BackToBack& params, Widths widths, double bytes, const Limits& limits) {
  using enum Activation::Kind;
  const Activation::Kind kind = params.first.activation.kind;
  const double is_curved = kind == silu || kind == gelu || kind == sigmoid;
  const double has_residual = params.first.residual_kind != Residual::none;
  const double turns = ceil_div(params.tiles, params.blocks), chunks = turns * params.chunks;
  const double warpgroups = 1.0 * params.tile_pixels / kWarpgroupRows * ceil_div(params.blocks, limits.multiprocessors);
  const double steps = 1.0 * (widths.inputs + widths.outputs) / kStepChannels;
  const double weight_bytes =
      (params.streams() ? chunks : params.chunks) * BackToBack::stage_bytes(widths.inputs, widths.outputs);
  return CostFormula::of("kBackToBackCosts", kBackToBackCosts, [=](const BackToBackCosts& cost) {
    const double work = steps * cost.step + cost.activation + is_curved * cost.curve;
    const double waiting = chunks * (work + cost.chunk_wait + has_residual * cost.residual_wait) +
                           turns * (cost.tile_wait + widths.outputs * cost.output_wait);
    return cost.launch + overlapped(overlapped(chunks * warpgroups * work, waiting), weight_bytes * cost.weight_byte,
                                    bytes * cost.byte);
  });
}

/// The images of the region's parts are single rows already.
Binder binder_of(const Step& region, const BackToBack& params, Widths widths, WeightStore& store) {
  const auto packed = [&](const Step& part, int depths, int columns) {
    const Conv& conv = *part.as<Conv>();
    return std::pair(
        store.packed(conv.weights, text("back to back {} {}", depths, columns),
                     [&] { return pack_tail_weights(conv, depths, {Packing::Steps::by_tap, columns, columns}); }),
        store.plain(pack_bias(conv, columns)));
  };
  return [params, first = packed(region.parts[0], widths.inputs, kChunk),
          second = packed(region.parts[1], params.chunks * kChunk, widths.outputs),
          residuals =
              std::pair(outer_residual(region.parts[0]), outer_residual(region.parts[1]))](const Bindings& bindings) {
    BackToBack bound = params;
    const auto bind = [&](Epilogue& epilogue, const auto& weights, const std::optional<Piece>& residual) {
      epilogue.bias = weights_in<float>(weights.second);
      if (residual) epilogue.residual.data = pointer_to(address_of(*residual, epilogue.residual, bindings));
      return weights_in<void>(weights.first);
    };
    bound.input.data = pointer_to(bindings.inputs[0]);
    bound.first_weights = bind(bound.first, first, residuals.first);
    bound.second_weights = bind(bound.second, second, residuals.second);
    bound.first.output.data = pointer_to(bindings.side_output);
    bind_output(bound.second.output, bindings);
    return bytes_of(bound);
  };
}

}  // namespace

RegionOffers offer_back_to_back(const Step& region, const Limits& limits) {
  const auto suits = [](const Step& part) {
    const auto* conv = part.as<Conv>();
    return conv && conv->is_pixelwise() && conv->groups == 1 && !conv->integer;
  };
  if (!limits.has_wgmma() || region.precision != Precision::f16 || region.parts.size() != 2 ||
      region.output_parts.size() != 1 || !std::ranges::all_of(region.parts, suits) || !is_linear(region)) {
    return {};
  }
  const auto rows = std::make_shared<Step>(region);
  for (Step& part : rows->parts) {
    if (part.inputs.size() > 1 && !outer_residual(part)) return {{}, "one adds the other's result, or joined pieces"};
    std::optional<Step> flat = with_rows(part);
    if (!flat) return {{}, "that needs evenly spaced pixels of f16 in whole vectors"};
    part = std::move(*flat);
  }
  const Step &first = rows->parts[0], &second = rows->parts[1];
  BackToBack params{.input = image_of(first.inputs[0]),
                    .first = epilogue_of(first),
                    .second = epilogue_of(second),
                    .inputs = static_cast<int>(first.inputs[0].shape()[1]),
                    .hidden = static_cast<int>(first.output.shape()[1]),
                    .outputs = static_cast<int>(second.output.shape()[1])};
  const auto* widths = std::ranges::find_if(
      kKernels, [&](Widths widest) { return params.inputs <= widest.inputs && params.outputs <= widest.outputs; });
  if (widths == std::end(kKernels)) return {{}, "the first's inputs and the second's sums do not fit in registers"};

  const int stage_bytes = BackToBack::stage_bytes(widths->inputs, widths->outputs);
  params.chunks = ceil_div(params.hidden, kChunk);
  const int bias_bytes = params.chunks * kChunk * static_cast<int>(sizeof(float));
  params.stages = std::min({params.chunks, BackToBack::kMaxStages,
                            (limits.shared_bytes - BackToBack::kStagesAt - bias_bytes) / stage_bytes});
  if (params.streams() && params.stages < kFewestStreamedStages) return {};
  params.bias_at = BackToBack::kStagesAt + params.stages * stage_bytes;
  RegionOffers found;
  for (int warpgroups = 1; warpgroups * kWarpgroupThreads * widths->registers <= kMultiprocessorRegisters;
       ++warpgroups) {
    params.tile_pixels = warpgroups * kWarpgroupRows;
    params.tiles = ceil_div(params.pixels(), params.tile_pixels);
    params.blocks = ceil_div(params.tiles, ceil_div(params.tiles, limits.multiprocessors));
    found.offers.push_back(
        fitted_offer({"back_to_back", text("back_to_back_{}_{}", widths->inputs, widths->outputs), params.blocks,
                      warpgroups * kWarpgroupThreads, params.bias_at + bias_bytes, offsetof(BackToBack, is_backwards)},
                     text(" tile={} blocks={}", params.tile_pixels, params.blocks),
                     cost_of(params, *widths, operand_bytes(region), limits),
                     [=](WeightStore& store) { return binder_of(*rows, params, *widths, store); }));
  }
  return found;
}

}  // namespace anyfer::cuda
