#include "backends/cuda/offers/conv/floats.hpp"

#include <algorithm>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/conv/weights.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

struct FloatTile {
  int rows, columns, registers;
};

#define ANYFER_LIST_FLOAT_TILE(rows, columns, registers) {rows, columns, registers},
constexpr FloatTile kFloatTiles[] = {ANYFER_FLOAT_CONVS(ANYFER_LIST_FLOAT_TILE)};
constexpr int kFewestFloatWarps = 4;

// clang-format off
ANYFER_COSTS(FloatCosts,
  launch, busy_share, byte,
  product, row, column, scalar_row, output, part,  // How long a warp occupies the multiprocessor.
  trip, lone_product, lone_finish, wave);          // What it waits for.

constexpr FloatCosts kPlainCosts{
    .launch = 0.454, .busy_share = 1.92, .byte = 8.4e-07, .product = 1.26e-05, .row = 0.000951, .column = 0.000717,
    .scalar_row = 0.000435, .output = 1.93e-05, .part = 4.85e-05, .trip = 0.0278, .lone_product = 0.000319,
    .lone_finish = 0.525, .wave = 0.292};
constexpr FloatCosts kTf32Costs{
    .launch = 0.736, .busy_share = 2.16, .byte = 6.1e-07, .product = 2e-05, .row = 0.000227, .column = 0.000101,
    .scalar_row = 0.00103, .output = 9.96e-06, .part = 3.22e-05, .trip = 0.0896, .lone_product = 0.000107,
    .lone_finish = 0.497, .wave = 0.512};
// clang-format on

double float_us(const FloatCosts& cost, const FloatConv& params, const FloatTile& tile, const Launch& launch,
                double bytes, const Limits& limits) {
  const double sharing = params.sharing.value, warps = ceil_div(launch.threads, kWarpThreads),
               area = tile.rows * tile.columns;
  const double blocks = ceil_div(launch.blocks, limits.multiprocessors),
               trips = ceil_div(params.steps, params.sharing.value);
  const double step = area * cost.product + tile.columns * cost.column +
                      tile.rows * (cost.row + cost.scalar_row * !params.has_input_quads);
  const double busy = blocks * warps / sharing * (params.steps * step + area * (cost.output + sharing * cost.part));
  const double alone = cost.wave + trips * (cost.trip + area * cost.lone_product) +
                       std::ceil(area / (kQuad * kWarpThreads * sharing)) * cost.lone_finish;
  const int resident = std::min(kMultiprocessorRegisters / (tile.registers * launch.threads),
                                limits.multiprocessor_shared_bytes / (launch.shared_bytes + 1024));
  const double waves = std::ceil(blocks / std::max(resident, 1));
  return cost.launch + overlapped(waves * alone + busy * cost.busy_share, busy, bytes * cost.byte);
}

bool has_quads(const Operand& image, int64_t group_channels) {
  return has_runs(image.view, 1, kQuad) && group_channels % kQuad == 0 &&
         std::ranges::all_of(image.view.strides, [](int64_t stride) { return stride >= 0; });
}

/// Without the kernel's name.
Launch float_launch(const FloatConv& params, const FloatTile& tile) {
  const int sharing = params.sharing.value, row_warps = std::max(kFewestFloatWarps / sharing, 1),
            warps = row_warps * sharing;
  return {"conv_floats", "",
          ceil_div(params.pixels.count(), row_warps * tile.rows) * params.groups.value * params.column_tiles.value,
          warps * kWarpThreads, warps * float_warp_floats(tile.rows, tile.columns) * int{sizeof(float)}};
}

Offer float_offer(const Step& step, const FloatTile& tile, int sharing, bool is_tensor, const Limits& limits) {
  const FloatConv params = float_params(step, tile.columns, sharing);
  Launch launch = float_launch(params, tile);
  launch.function = text("conv_{}_{}x{}{}", is_tensor ? "tf32" : "plain", tile.rows, tile.columns,
                         params.integer.exists() ? "_i8" : "");
  const int row_warps = launch.threads / kWarpThreads / sharing;
  const auto formula = [=, bytes = operand_bytes(step)](const FloatCosts& cost) {
    return float_us(cost, params, tile, launch, bytes, limits);
  };
  const auto prepare = [params, &conv = *step.as<Conv>(), columns = tile.columns](WeightStore& store) -> Binder {
    const ConvWeights weights(
        store.packed(conv.weights, text("quads {} {} {}", conv.groups, columns, conv.integer.has_value()),
                     [&] { return pack_float_weights(conv, columns); }),
        store.plain(pack_step_table(conv, columns)));
    return weights.binder_for(params);
  };
  return fitted_offer(launch, text(" warps={}x{}", row_warps, sharing),
                      is_tensor ? CostFormula::of("kTf32Costs", kTf32Costs, formula)
                                : CostFormula::of("kPlainCosts", kPlainCosts, formula),
                      prepare);
}

}  // namespace

FloatConv float_params(const Step& step, int columns, int sharing) {
  const Conv& conv = *step.as<Conv>();
  const int64_t inputs = conv.weights.shape()[1], outputs = conv.output_channels() / conv.groups;
  FloatConv params{.sliding = sliding_of(conv.y, conv.x),
                   .input = image_of(step.inputs[0]),
                   .epilogue = epilogue_of(step),
                   .column_tiles = Divisor::of(ceil_div(outputs, columns)),
                   .groups = Divisor::of(conv.groups),
                   .tap_quads = Divisor::of(ceil_div(inputs, kQuad)),
                   .sharing = Divisor::of(sharing),
                   .steps = static_cast<int>(ceil_div(ceil_div(inputs, kQuad) * conv.y.size * conv.x.size, kStepQuads)),
                   .inputs = static_cast<int>(inputs),
                   .outputs = static_cast<int>(outputs),
                   .has_input_quads = has_quads(step.inputs[0], inputs),
                   .has_output_quads = has_quads(step.output, outputs) &&
                                       (step.inputs.size() == 1 || has_quads(step.inputs[1], outputs))};
  params.integer = requantisation_of(conv);
  params.integer.channels = static_cast<int>(conv.groups * round_up(outputs, columns));
  params.pixels = Box::of(params.epilogue.output.size);
  return params;
}

Tensor pack_float_weights(const Conv& conv, int columns) {
  constexpr int kDepth = kStepQuads * kQuad;
  const int64_t inputs = conv.weights.shape()[1], taps = conv.y.size * conv.x.size, tap_depth = round_up(inputs, kQuad);
  const int64_t outputs = conv.output_channels() / conv.groups, tiles = ceil_div(outputs, columns);
  const int64_t steps = ceil_div(taps * tap_depth, kDepth);
  Tensor packed({DType::f32, {conv.groups * tiles, steps, columns, kDepth}});
  const Tensor weights = summed_weights(conv);
  const float* from = weights.values<float>().data();
  for (int64_t channel = 0; channel < conv.output_channels(); ++channel) {
    const int64_t output = channel % outputs, tile = channel / outputs * tiles + output / columns;
    float* to = packed.values<float>().data() + (tile * steps * columns + output % columns) * kDepth;
    for (int64_t input = 0; input < inputs; ++input) {
      for (int64_t depth = input; depth < taps * tap_depth; depth += tap_depth)
        to[depth / kDepth * columns * kDepth + depth % kDepth] = *from++;
    }
  }
  return packed;
}

Offers offer_float_convs(const Step& step, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  if (!conv || conv->is_depthwise() || (conv->integer && limits.has_tensor_cores())) return {};
  struct Choice {
    double estimated_us;
    const FloatTile* tile;
    int sharing;
    bool is_tensor;
  };
  std::vector<Choice> choices;
  const double bytes = operand_bytes(step);
  for (const FloatTile& tile : kFloatTiles) {
    FloatConv params = float_params(step, tile.columns, 1);
    const int64_t tiles = ceil_div(params.pixels.count(), tile.rows) * params.column_tiles.value * conv->groups;
    for (const int sharing : {1, 2, 4, 6, 8, 12, 16}) {
      constexpr int kMostSharingWarps = 48;  // For each multiprocessor. More keep it busy without sharing.
      if (sharing > params.steps || (sharing > 1 && tiles * sharing > kMostSharingWarps * limits.multiprocessors) ||
          round_up(sharing, 4) * kWarpThreads * tile.registers > kMultiprocessorRegisters) {
        break;
      }
      params.sharing = Divisor::of(sharing);
      const Launch launch = float_launch(params, tile);
      for (const bool is_tensor : {false, true}) {
        if ((is_tensor && !limits.has_tf32()) || launch.shared_bytes > limits.shared_bytes) continue;
        choices.push_back({float_us(is_tensor ? kTf32Costs : kPlainCosts, params, tile, launch, bytes, limits), &tile,
                           sharing, is_tensor});
      }
    }
  }
  // Beside the f16 kernels, these only serve what those take slowly or not at all.
  const bool is_beside_halves = step.precision == Precision::f16 && limits.has_tensor_cores();
  const size_t most = limits.lists_only_cheapest ? 1 : is_beside_halves ? 2 : choices.size();
  if (choices.size() > most) {
    std::ranges::stable_sort(choices, {}, &Choice::estimated_us);
    choices.resize(most);
  }
  Offers offers;
  for (const Choice& choice : choices)
    offers.push_back(float_offer(step, *choice.tile, choice.sharing, choice.is_tensor, limits));
  return offers;
}

}  // namespace anyfer::cuda
