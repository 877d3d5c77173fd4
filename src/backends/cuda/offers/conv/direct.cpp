#include "backends/cuda/offers/conv/direct.hpp"

#include <algorithm>

#include "backends/cuda/offers/conv/weights.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

struct WarpShape {
  int rows, columns, steps_at_once, registers;
};

#define ANYFER_LIST(rows, columns, steps, registers) {rows, columns, steps, registers},
constexpr WarpShape kDirectShapes[] = {ANYFER_DIRECT_CONVS(ANYFER_LIST)};
constexpr WarpShape kSplitShapes[] = {ANYFER_SPLIT_CONVS(ANYFER_LIST)};
#undef ANYFER_LIST
/// For each multiprocessor. More tiles keep it busy without being split.
constexpr int kMostSplitTiles = 25;

// clang-format off
ANYFER_COSTS(DirectCosts,
  launch, plain_edge, wave, busy_share, byte,
  trip, load, part,      // What a warp waits for.
  row, column, output);  // How long it occupies the multiprocessor.

/// Fitted to YOLOv8n's and ResNet-50's layers on an H100.
constexpr DirectCosts kDirectCosts{
    .launch = 0.971, .plain_edge = 0.406, .wave = 0.404, .busy_share = 0.519, .byte = 4.17e-07, .trip = 0.215,
    .load = 0.0109, .part = 0.0394, .row = 0.00108, .column = 0.000187, .output = 6.29e-05};
// clang-format on

double direct_us(const DirectCosts& cost, double bytes, const WarpShape& shape, int sharing, int steps,
                 const Launch& launch, const Limits& limits) {
  const double trips = ceil_div(steps, sharing * shape.steps_at_once),
               blocks = ceil_div(launch.blocks, limits.multiprocessors);
  const double alone =
      trips * (cost.trip + shape.steps_at_once * (shape.rows + shape.columns) / 8.0 * cost.load) + sharing * cost.part;
  const double busy = blocks * launch.threads / kWarpThreads *
                      (trips * shape.steps_at_once * (shape.rows * cost.row + shape.columns * cost.column) +
                       shape.rows * shape.columns * cost.output);
  const int resident = kMultiprocessorRegisters / (shape.registers * launch.threads);
  const double later_waves = std::max(blocks / resident - 1, 0.0);
  return cost.launch + cost.plain_edge * !limits.has_programmatic_launch +
         overlapped(alone + later_waves * (alone + cost.wave) + busy * cost.busy_share, busy, bytes * cost.byte);
}

/// `sharing` warps take turns at the steps of the same outputs.
Offer offer_of(const Step& step, const WarpShape& shape, int sharing, const Limits& limits) {
  const DirectConv params = direct_params(step, shape.columns);
  const bool is_split = sharing > 1;
  const int64_t blocks =
      ceil_div(params.pixels.count(), shape.rows * (is_split ? 1 : kDirectWarps)) * params.column_tiles.value;
  const Launch launch{
      "conv_direct",
      text("conv_{}_{}x{}x{}", is_split ? "split" : "direct", shape.rows, shape.columns, shape.steps_at_once), blocks,
      (is_split ? sharing : kDirectWarps) * kWarpThreads,
      is_split ? sharing * shape.rows * shape.columns * int{sizeof(float)} : 0};
  const Packing packing{Packing::Steps::direct, shape.columns, shape.columns};
  const auto formula = [=, bytes = operand_bytes(step), steps = params.steps](const DirectCosts& cost) {
    return direct_us(cost, bytes, shape, sharing, steps, launch, limits);
  };
  Offer offer = fitted_offer(launch, is_split ? text(" warps={}", sharing) : "",
                             CostFormula::of("kDirectCosts", kDirectCosts, formula),
                             with_conv_weights(*step.as<Conv>(), packing, params));
  offer.estimated_us *= 1.1;  // The tiled kernels' model is the more exact, so they win a close call.
  return offer;
}

}  // namespace

DirectConv direct_params(const Step& step, int columns) {
  const Conv& conv = *step.as<Conv>();
  DirectConv params{.sliding = sliding_of(conv.y, conv.x),
                    .input = image_of(step.inputs[0]),
                    .epilogue = epilogue_of(step),
                    .column_tiles = Divisor::of(ceil_div(conv.output_channels(), columns)),
                    .slices = Divisor::of(ceil_div(conv.input_channels(), kDirectChannels)),
                    .inputs = static_cast<int>(conv.input_channels()),
                    .outputs = static_cast<int>(conv.output_channels())};
  params.pixels = Box::of(params.epilogue.output.size);
  params.steps = params.sliding.window.count() * params.slices.value;
  return params;
}

Offers offer_direct_convs(const Step& step, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  if (!conv || conv->groups != 1 || step.precision != Precision::f16 || !limits.has_tensor_cores() ||
      !has_channel_vectors(step.inputs[0])) {
    return {};
  }
  const bool is_vectorised = epilogue_of(step).is_vectorised;
  const bool stores_sums = step.output.dtype == DType::f32 && conv->activation.kind == Activation::Kind::none &&
                           conv->residual == Residual::none;
  if (!is_vectorised && !stores_sums) return {};
  const DirectConv params = direct_params(step, kDirectChannels);
  const int steps = params.steps;
  const auto suits = [&](const WarpShape& shape) {
    return shape.steps_at_once <= steps && (shape.columns == 32 || params.outputs > 32);
  };
  Offers offers;
  for (const WarpShape& shape : kDirectShapes) {
    if (suits(shape) && is_vectorised) offers.push_back(offer_of(step, shape, 1, limits));
  }
  for (const WarpShape& shape : kSplitShapes) {
    const int64_t tiles = ceil_div(params.pixels.count(), shape.rows) * params.column_tiles.value;
    if (!suits(shape) || tiles > kMostSplitTiles * limits.multiprocessors) continue;
    int previous = 0;
    for (const int trips : {1, 2, 3, 4, 6, 8}) {
      const int sharing = ceil_div(steps, trips * shape.steps_at_once),
                runs = shape.rows * shape.columns / (kWarpThreads * kVectorHalves);
      if (sharing == previous || sharing > kMostSplitWarps || sharing < runs) continue;
      offers.push_back(offer_of(step, shape, previous = sharing, limits));
    }
  }
  return offers;
}

}  // namespace anyfer::cuda
