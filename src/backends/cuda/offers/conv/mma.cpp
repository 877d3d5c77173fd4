#include <algorithm>
#include <map>

#include "backends/cuda/offers/conv/choices.hpp"
#include "backends/cuda/offers/conv/integers.hpp"

namespace anyfer::cuda {
namespace {

#define ANYFER_LIST(rows, columns) {rows, columns},
constexpr std::pair<int, int> kWarpTiles[] = {ANYFER_MMA_CONVS(ANYFER_LIST)};
constexpr std::pair<int, int> kEndedWarpTiles[] = {ANYFER_ENDED_MMA_CONVS(ANYFER_LIST)};
#undef ANYFER_LIST
constexpr int kMaxChunkSlices = 32;  // A pixel's vectors must not outnumber a block's threads.

int padded_pixel_bytes(const ConvTiling& tiling) { return tiling.chunk_slices * kColumnStepBytes + kVectorBytes; }
int patch_pixels(const ConvTiling& tiling) { return tiling.phases * tiling.patch.count(); }

/// The sizes of the tables of sources and of steps' places, and of the partial sums.
std::array<int64_t, 3> extra_bytes(const ConvChoice& choice) {
  const ConvTiling& tiling = choice.conv.tiling;
  return {round_up(patch_pixels(tiling) * sizeof(PatchSource), kVectorBytes),
          round_up(tiling.chunk_slices * tiling.taps * sizeof(int), kVectorBytes),
          static_cast<int64_t>((choice.depth_warps - 1) * choice.conv.rows * choice.tile_columns() * sizeof(float))};
}

bool fits_source_table(const ConvTiling& tiling) {
  const Pixel size = tiling.patch.size(), last = PatchSource::kLast;
  return size.image <= last.image + 1 && int64_t{size.y - 1} * tiling.patch_spacing.y < last.y &&
         int64_t{size.x - 1} * tiling.patch_spacing.x + tiling.phases <= last.x;
}

void add_with_chunks(ConvChoices& choices, ConvChoice choice, const Limits& limits) {
  ConvTiling& tiling = choice.conv.tiling;
  int previous = 0;
  for (int most : {kMaxChunkSlices, 8, 4, 2, 1}) {
    const int chunk = ceil_div(tiling.slices, ceil_div(tiling.slices, most)), steps = chunk * tiling.taps;
    // A barrier for every step or two is too many, unless the layer has no more.
    if (chunk == previous || steps < choice.depth_warps || (steps < 2 * choice.depth_warps && chunk < tiling.slices))
      continue;
    previous = chunk;
    set_chunk(tiling, chunk);
    const auto [sources, places, partial_sums] = extra_bytes(choice);
    add_with_rings(
        choices, choice,
        {mma_registers(choice.warp_rows, choice.warp_columns), patch_pixels(tiling) * padded_pixel_bytes(tiling),
         sources + places + partial_sums, kMmaMaxStages - 1},
        limits);
  }
}

/// Every way to share a tile among 4 or 8 warps without leaving any idle.
std::vector<ConvChoice> arrangements(const TiledConv& conv, int64_t groups, const Limits& limits) {
  const int64_t pixels = Box::of(conv.epilogue.output.size).count();
  std::vector<ConvChoice> found;
  using WarpTiles = std::span<const std::pair<int, int>>;
  for (const auto& [warp_rows, warp_columns] : conv.ending.exists() ? WarpTiles(kEndedWarpTiles) : kWarpTiles) {
    for (int row_warps : {1, 2, 4, 8}) {
      for (int column_warps : {1, 2, 4}) {
        const int rows = warp_rows * row_warps, columns = warp_columns * column_warps;
        const int64_t column_tiles = groups * ceil_div(conv.outputs, columns);
        if (round_up(conv.outputs, columns) > round_up(conv.outputs, 16) * 4 / 3) continue;
        for (int warps : {4, 8}) {
          const int depth_warps = warps / (row_warps * column_warps);
          const bool fills_gpu = ceil_div(pixels, rows) * column_tiles > 4 * limits.multiprocessors;
          if (depth_warps == 0 || (depth_warps > 1 && (fills_gpu || !mma_may_share_steps(warp_rows, warp_columns))))
            continue;
          found.push_back({false, warp_rows, warp_columns, row_warps, column_warps, depth_warps, conv});
          found.back().conv.rows = rows;
          found.back().conv.column_tiles = Divisor::of(column_tiles);
          found.back().conv.group_column_tiles = Divisor::of(column_tiles / groups);
        }
      }
    }
  }
  return found;
}

}  // namespace

void add_mma_choices(ConvChoices& choices, const Step& step, const Ending& ending, const Limits& limits) {
  const TiledConv conv = untiled_conv(step, ending);
  if (ending.kind == Ending::Kind::bytes && !conv.epilogue.is_vectorised) return;
  std::vector<ConvChoice> shared_out = arrangements(conv, step.as<Conv>()->groups, limits);
  std::erase_if(shared_out,
                [&](const ConvChoice& it) { return !suits_pairs(step, conv.integer.quick, it.warp_columns); });
  for (Patching patching : {Patching::tap_by_tap, Patching::halo}) {
    const int taps = conv.tiling.sliding.window.count();
    if (patching == Patching::halo && (taps == 1 || taps > kMmaMaxHaloTaps)) continue;
    std::map<int, std::optional<ConvTiling>> tilings;
    for (ConvChoice choice : shared_out) {
      const auto [tiling, is_new] = tilings.try_emplace(choice.conv.rows);
      if (is_new) tiling->second = best_tiling(conv, choice.conv.rows, patching, fits_source_table);
      if (!tiling->second) continue;
      choice.conv.tiling = *tiling->second;
      if (!is_hopeless(choices, choice, limits)) add_with_chunks(choices, choice, limits);
    }
  }
}

MmaConv mma_params(const ConvChoice& choice) {
  const ConvTiling& tiling = choice.conv.tiling;
  MmaConv params{.conv = choice.conv,
                 .ring = choice.ring,
                 .row_warps = Divisor::of(choice.row_warps),
                 .column_warps = Divisor::of(choice.column_warps),
                 .depth_warps = choice.depth_warps,
                 .step_bytes = choice.step_bytes(),
                 .pixel_vectors = Divisor::of(tiling.chunk_slices * kStepChannels / kVectorHalves),
                 .pixel_bytes = padded_pixel_bytes(tiling),
                 .phase_pixels = Divisor::of(tiling.patch.count()),
                 .patch_pixels = patch_pixels(tiling),
                 .taps = Divisor::of(tiling.taps)};
  params.pixels_at_once = params.pixel_vectors.divide(choice.threads());
  for (int tap = 0; tap < tiling.taps; ++tap)
    params.tap_distances[tap] = tiling.tap_distance(tap, tiling.patch.count());
  SharedLayout layout = lay_out_ring(params.conv, params.ring, choice.step_bytes());
  const auto [sources, places, partial_sums] = extra_bytes(choice);
  params.sources_at = layout.add(sources);
  params.step_places_at = layout.add(places);
  params.partial_sums_at = layout.add(partial_sums);
  // The kernel keeps one stage free to refill. Where the ring holds all of a block's work, that one is never touched.
  if (params.ring.stages == params.conv.tiles_from(0) * tiling.iterations) ++params.ring.stages;
  return params;
}

}  // namespace anyfer::cuda
