#include "backends/cuda/offers/conv/choices.hpp"

#include <algorithm>
#include <map>

#include "backends/cuda/offers/conv/groups.hpp"
#include "backends/cuda/offers/conv/region_ends.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

constexpr int kMaxTurns = 64;  // Keeps the table of tiles small.

std::string function_of(const ConvChoice& choice) {
  const std::string suffix =
      text("{}{}{}{}", choice.is_holding ? "_holding" : "", choice.conv.ending.exists() ? "_ended" : "",
           choice.joined.exists() ? "_joined" : "", choice.conv.integer.exists() ? "_i8" : "");
  if (!choice.is_wgmma) return text("conv_mma_{}x{}{}", choice.warp_rows, choice.warp_columns, suffix);
  return text("{}_wgmma_{}{}{}", choice.tail_columns > 0 ? "chain" : "conv", choice.conv.tiling.taps > 1 ? "halo_" : "",
              choice.warp_columns, suffix);
}

std::string module_of(const ConvChoice& choice) {
  return text("conv_{}{}", choice.is_wgmma ? "wgmma" : "mma", choice.conv.integer.exists() ? "_bytes" : "");
}

std::string details_of(const ConvChoice& choice) {
  const ConvTiling& tiling = choice.conv.tiling;
  const Pixel tile = tiling.tile.size();
  return text(" tile={}x{}x{}{} warps={}x{}x{} chunk={} stages={}{} blocks={}", tile.image, tile.y, tile.x,
              tiling.taps > 1 ? "+halo" : "", choice.row_warps, choice.column_warps, choice.depth_warps,
              tiling.chunk_slices * choice.conv.step_channels(), choice.ring.stages,
              choice.ring.has_resident_weights ? "+resident" : "", choice.blocks());
}

Binder binder_of(const Step& step, const ConvChoice& choice, WeightStore& store) {
  const ConvWeights weights(store, *step.as<Conv>(), choice.packing(), choice.conv.borders);
  if (choice.is_wgmma) {
    return [weights, choice](const Bindings& bindings) {
      WgmmaConv bound = wgmma_params(choice);
      weights.bind(bound.conv, bindings);
      encode_input_map(bound);
      return bytes_of(bound);
    };
  }
  return [weights, params = mma_params(choice)](const Bindings& bindings) {
    MmaConv bound = params;
    weights.bind(bound.conv, bindings);
    return bytes_of(bound);
  };
}

}  // namespace

void add_with_rings(ConvChoices& choices, ConvChoice base, const RingNeeds& needs, const Limits& limits) {
  TiledConv& conv = base.conv;
  const ConvTiling& tiling = conv.tiling;
  if (conv.integer.exists()) {
    conv.table_columns = base.tile_columns() + base.tail_columns;
    conv.integer.channels = base.tail_columns > 0 ? base.tail_columns : conv.column_tiles.value * base.tile_columns();
  }
  // Registers are split four ways, and a warp's must lie in one quarter.
  const int register_warps = kMultiprocessorRegisters / 4 / (needs.registers * kWarpThreads) * 4;
  const int most_blocks =
      std::min(register_warps, limits.multiprocessor_threads / kWarpThreads) / (base.threads() / kWarpThreads);
  const int64_t all_weights = int64_t{tiling.steps} * base.step_bytes();
  const int64_t stage_weights = int64_t{std::min(tiling.chunk_slices, tiling.slices)} * tiling.taps * base.step_bytes();
  for (bool is_resident : {true, false}) {
    int previous_stride = 0, previous_stages = 0;
    for (int blocks : {1, 2, 3, 4, 6, 8}) {
      if (blocks > most_blocks) break;
      const int64_t tiles = tiling.tiles.count();
      const int64_t wanted = std::max(blocks * limits.multiprocessors / conv.column_tiles.value, 1);
      const int64_t turns = std::min<int64_t>(ceil_div(tiles, wanted), kMaxTurns), stride = ceil_div(tiles, turns);
      const int64_t iterations = turns * tiling.iterations;
      const int64_t stage_bytes = needs.patch_bytes + (is_resident ? 0 : stage_weights);
      const int64_t fixed_bytes = needs.other_bytes + conv.rows * sizeof(Spot) + turns * sizeof(TileEntry) +
                                  conv.table_bytes() + (is_resident ? all_weights : 0);
      const int64_t share = limits.multiprocessor_shared_bytes / blocks - kReservedSharedBytes;
      const int64_t room = std::min<int64_t>(share, limits.shared_bytes) - fixed_bytes;
      const int stages = std::min({room / stage_bytes, iterations, int64_t{needs.max_stages}});
      // Streaming weights gains nothing where a ring of them would hold them all.
      if (stages < std::min<int64_t>(iterations, 2) || (!is_resident && stages >= tiling.iterations)) continue;
      // wgmma frees a stage only once it has begun the next, so with two, streamed weights would never load ahead.
      if (base.is_wgmma && !is_resident && stages < 3 && tiling.taps > 1 && tiling.chunk_slices > 1) continue;
      if (stride == previous_stride && stages == previous_stages) continue;
      previous_stride = stride, previous_stages = stages;

      conv.tile_stride = Divisor::of(stride);
      base.ring = {.stages = stages,
                   .has_resident_weights = is_resident,
                   .patch_bytes = static_cast<int>(needs.patch_bytes),
                   .weight_bytes = is_resident ? 0 : static_cast<int>(stage_weights)};
      base.shared_bytes = fixed_bytes + stages * stage_bytes;
      base.estimated_us = estimate_us(base, limits) + crowding_us(base.blocks(), limits);
      if (!limits.lists_only_cheapest || choices.empty()) {
        choices.push_back(base);
      } else if (base.estimated_us < choices[0].estimated_us) {
        choices[0] = base;
      }
    }
  }
}

bool is_hopeless(const ConvChoices& choices, const ConvChoice& base, const Limits& limits) {
  return limits.lists_only_cheapest && !choices.empty() && least_us(base, limits) >= choices[0].estimated_us;
}

SharedLayout lay_out_ring(TiledConv& conv, Ring& ring, int step_bytes, int tail_bytes) {
  SharedLayout layout;
  ring.patches_at = layout.add(ring.stages * ring.patch_bytes);
  ring.weights_at =
      layout.add(ring.has_resident_weights ? conv.tiling.steps * step_bytes : ring.stages * ring.weight_bytes);
  layout.add(tail_bytes);
  layout.add_tables(conv);
  return layout;
}

ConvChoices conv_choices(const Step& step, const Limits& limits, const Ending& ending) {
  const auto* conv = step.as<Conv>();
  ConvChoices choices;
  if (!conv || conv->is_depthwise() || !limits.has_tensor_cores()) return choices;
  const bool has_halves = step.precision == Precision::f16 && step.inputs[0].dtype == DType::f16;
  if (conv->integer ? !offer_stem_conv(step, limits).empty() : conv->has_thin_input() || !has_halves) return choices;
  if (limits.has_wgmma()) add_wgmma_choices(choices, step, ending, limits);
  add_mma_choices(choices, step, ending, limits);
  return choices;
}

ConvChoices shortlist_of(const ConvChoices& choices) {
  constexpr size_t kCheapest = 24;
  constexpr int kMostOfAFunction = 5;
  std::vector<const ConvChoice*> ranked;
  ranked.reserve(choices.size());
  for (const ConvChoice& choice : choices) ranked.push_back(&choice);
  std::ranges::stable_sort(ranked, {}, &ConvChoice::estimated_us);

  ConvChoices listed;
  std::map<std::tuple<bool, int, int, bool, bool>, int> counts;
  for (const ConvChoice* choice : ranked) {
    const bool has_halo = choice->is_wgmma && choice->conv.tiling.taps > 1;
    const int count =
        ++counts[{choice->is_wgmma, choice->warp_rows, choice->warp_columns, has_halo, choice->is_holding}];
    const int most = choice->tail_columns > 0 ? kCheapest / 2 : kMostOfAFunction;  // A chain has at most two functions.
    if (count == 1 || (count <= most && listed.size() < kCheapest)) listed.push_back(*choice);
  }
  return listed;
}

Offer offer_of(const ConvChoice& choice, const Limits& limits, std::function<Binder(WeightStore&)> prepare) {
  const size_t conv_at = choice.is_wgmma ? offsetof(WgmmaConv, conv) : offsetof(MmaConv, conv);
  return fitted_offer({module_of(choice), function_of(choice), choice.blocks(), choice.threads(), choice.shared_bytes,
                       conv_at + offsetof(TiledConv, is_backwards)},
                      details_of(choice), cost_of(choice, limits), std::move(prepare));
}

Offers offer_ended_convs(const Step& step, const Ending& ending, const Limits& limits) {
  if (!step.as<Conv>() || (step.precision != Precision::f16 && !step.as<Conv>()->integer)) return {};
  const auto widened = std::make_shared<const Step>(with_wide_groups(step));
  Offers offers;
  for (const ConvChoice& choice : shortlist_of(conv_choices(*widened, limits, ending)))
    offers.push_back(
        offer_of(choice, limits, [widened, choice](WeightStore& store) { return binder_of(*widened, choice, store); }));
  return offers;
}

Offers offer_tiled_convs(const Step& step, const Limits& limits) {
  return offer_ended_convs(step, own_ending(step), limits);
}

}  // namespace anyfer::cuda
