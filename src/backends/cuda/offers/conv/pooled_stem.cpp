#include "backends/cuda/offers/conv/pooled_stem.hpp"

#include <algorithm>
#include <set>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"
#include "backends/half_weights.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

#define ANYFER_LIST(side) side,
constexpr int kSides[] = {ANYFER_POOLED_STEMS(ANYFER_LIST)};
#undef ANYFER_LIST
constexpr int kNeighbours = kMultiprocessorRegisters / (PooledStem::kThreads * PooledStem::kRegisters);

// clang-format off
/// For a row of sums, a multiprocessor is busy for each step and once more, and a block waits for the same.
ANYFER_COSTS(PooledStemCosts, launch, block, step, row, step_wait, row_wait, byte);

constexpr PooledStemCosts kPooledStemCosts{
    .launch = 1, .block = 0.7, .step = 0.032, .row = 0.24, .step_wait = 0.032, .row_wait = 0.45, .byte = 2.5e-07};
// clang-format on

/// Whether a greater sum never gives a smaller result, and nothing is rounded before that.
bool only_clamps(const Conv& conv) {
  const Activation::Kind kind = conv.activation.kind;
  return (kind == Activation::Kind::none || kind == Activation::Kind::clamp) && conv.residual == Residual::none &&
         !(conv.integer && (conv.integer->sums || conv.integer->activated));
}

bool suits(const Step& region, const Conv& conv, const Pool& pool) {
  const auto halves = [](const Window& window, int64_t longest) {
    return window.size <= longest && window.stride == 2 && window.dilation == 1 && window.pad_begin < window.size;
  };
  const auto pools = [&](const Window& window) {
    return window.size == 3 && halves(window, 3) && window.pad_begin <= 1 && window.pad_end < window.size;
  };
  const DType from = region.inputs[0].dtype;
  const int longest = std::ranges::max(kSides);
  return halves(conv.y, longest) && halves(conv.x, longest) && conv.groups == 1 && only_clamps(conv) &&
         conv.input_channels() <= PooledStem::kInputs && conv.output_channels() <= PooledStem::kOutputs &&
         pool.kind == Pool::Kind::max && pools(pool.y) && pools(pool.x) && is_linear(region) &&
         region.output_parts.size() == 1 && (from == DType::f32 || from == DType::f16) &&
         has_channel_runs(region.output);
}

/// One band for each image, and those that fill the multiprocessors some times over.
std::set<int64_t> band_heights(const PooledStem& whole, const Limits& limits) {
  std::set<int64_t> heights{whole.band_rows};
  for (const int blocks : {1, 2, kNeighbours, 2 * kNeighbours, 3 * kNeighbours, 4 * kNeighbours})
    heights.insert(ceil_div(whole.band_rows, std::max(blocks * limits.multiprocessors / whole.bands.count(), 1)));
  return heights;
}

CostFormula cost_of(const PooledStem& stem, int side, double bytes, const Limits& limits) {
  const double steps = side * PooledStem::row_steps(side), rows = 2 * stem.band_rows + 1;
  const int64_t blocks = ceil_div(stem.bands.count(), limits.multiprocessors);
  const double waves = ceil_div(blocks, kNeighbours);
  return CostFormula::of("kPooledStemCosts", kPooledStemCosts, [=](const PooledStemCosts& cost) {
    return cost.launch + overlapped(blocks * rows * (steps * cost.step + cost.row),
                                    waves * (cost.block + rows * (steps * cost.step_wait + cost.row_wait)),
                                    bytes * cost.byte);
  });
}

}  // namespace

PooledStem pooled_stem_params(const Step& region, const Ending& ending, int64_t band_rows) {
  const Conv& conv = *region.parts[0].as<Conv>();
  const Pool& pool = *region.parts[1].as<Pool>();
  const auto padding = [](const Window& y, const Window& x) {
    return Pixel{0, static_cast<int>(y.pad_begin), static_cast<int>(x.pad_begin)};
  };
  const bool clamps = conv.activation.kind == Activation::Kind::clamp;
  PooledStem stem{.input = image_of(region.inputs[0]),
                  .output = image_of(region.output),
                  .inputs = static_cast<int>(conv.input_channels()),
                  .outputs = static_cast<int>(conv.output_channels()),
                  .sums = image_of(region.parts[0].output).size,
                  .padding = padding(conv.y, conv.x),
                  .pool_padding = padding(pool.y, pool.x),
                  .band_rows = static_cast<int>(band_rows),
                  .low = clamps ? conv.activation.alpha : -INFINITY,
                  .high = clamps ? conv.activation.beta : INFINITY,
                  .line = ending.line};
  const Pixel size = stem.output.size;
  const int64_t strips = std::max<int64_t>(ceil_div(size.x - stem.pool_padding.x, PooledStem::kStripSlots), 1);
  stem.bands = Box::of({size.image, static_cast<int>(ceil_div(size.y, band_rows)), static_cast<int>(strips)});
  if (conv.integer) stem.steps = rounding_of(conv.integer->input);
  if (conv.integer && conv.integer->output) stem.line = ByteLine::to(rounding_of(*conv.integer->output));
  return stem;
}

Tensor pack_pooled_stem(const Conv& conv, int side) {
  const int row_steps = PooledStem::row_steps(side);
  const int64_t depth = conv.weights.count() / conv.output_channels();
  std::vector<float> filters = balanced_halves(conv.weights).to_floats();
  for (int64_t output = 0; conv.integer && output < conv.output_channels(); ++output)
    std::ranges::copy(conv.integer_filter(output), filters.begin() + output * depth);
  Tensor packed({DType::f32, {int64_t{side} * row_steps, PooledStem::kThreads, kVectorHalves}});
  for (int place = 0; place < packed.count(); ++place) {
    const int vector = place / kVectorHalves, step = vector / PooledStem::kThreads, y = step / row_steps;
    const auto [output, input, in_step] = PooledStem::weight_of(vector % PooledStem::kThreads, place % kVectorHalves);
    const int x = step % row_steps * PooledStem::kStepPixels + in_step;
    if (output < conv.output_channels() && input < conv.input_channels() && y < conv.y.size && x < conv.x.size)
      packed.values<float>()[place] = filters[output * depth + (input * conv.y.size + y) * conv.x.size + x];
  }
  return packed.converted(DType::f16);
}

Tensor pooled_stem_table(const Conv& conv) {
  Tensor table({DType::f32, {PooledStem::kOutputs, 2}});
  for (int64_t output = 0; output < conv.output_channels(); ++output) {
    table.values<float>()[2 * output] =
        conv.integer ? conv.integer->input.scale * conv.integer->weight_scales.values<float>()[output] : 1;
    table.values<float>()[2 * output + 1] = conv.bias.values<float>()[output];
  }
  return table;
}

RegionOffers offer_pooled_stem(const Step& region, const Ending& ending, const Limits& limits) {
  const auto* conv = region.parts[0].as<Conv>();
  const auto* pool = region.parts[1].as<Pool>();
  if (!limits.has_wgmma() || region.parts.size() != 2 || !conv || !pool || ending.decodes() ||
      (conv->integer ? ending.exists() : region.precision != Precision::f16) || !suits(region, *conv, *pool)) {
    return {};
  }
  const int side = *std::ranges::lower_bound(kSides, std::max(conv->y.size, conv->x.size));
  const std::string function = text("pooled_stem_{}{}", side, region.inputs[0].dtype == DType::f16 ? "_of_halves" : "");
  RegionOffers found;
  for (const int64_t rows : band_heights(pooled_stem_params(region, ending, region.output.shape()[2]), limits)) {
    const PooledStem params = pooled_stem_params(region, ending, rows);
    const auto prepare = [params, side, conv = *conv](WeightStore& store) -> Binder {
      const auto weights = store.packed(conv.weights, text("pooled stem {}", conv.integer.has_value()),
                                        [&] { return pack_pooled_stem(conv, side); });
      return [params, weights, table = store.plain(pooled_stem_table(conv))](const Bindings& bindings) {
        PooledStem bound = params;
        bound.input.data = pointer_to(bindings.inputs[0]);
        bind_output(bound.output, bindings);
        bound.weights = weights_in<void>(weights);
        bound.table = weights_in<float>(table);
        return bytes_of(bound);
      };
    };
    found.offers.push_back(
        fitted_offer({"pooled_stem", function, params.bands.count(), PooledStem::kThreads, PooledStem::kSharedBytes},
                     text(" rows={}", rows), cost_of(params, side, operand_bytes(region), limits), prepare));
  }
  return found;
}

}  // namespace anyfer::cuda
