#include <algorithm>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/offers/conv/choices.hpp"
#include "backends/cuda/offers/conv/integers.hpp"

namespace anyfer::cuda {
namespace {

#define ANYFER_LIST(columns) columns,
constexpr int kColumnCounts[] = {ANYFER_WGMMA_CONVS(ANYFER_LIST)};
constexpr int kEndedColumnCounts[] = {ANYFER_ENDED_WGMMA_CONVS(ANYFER_LIST)};
constexpr int kJoinedColumnCounts[] = {ANYFER_JOINED_WGMMA_CONVS(ANYFER_LIST)};
#undef ANYFER_LIST
constexpr int kBarrierBytes = round_up((1 + 2 * kWgmmaMaxStages) * 8, kVectorBytes);

int pixel_bytes(const ConvTiling& tiling) { return tiling.chunk_slices * kColumnStepBytes; }

/// Rows beyond the tile's pixels are multiplied too, and thrown away. They read within the phase, or from its start.
int phase_bytes(const TiledConv& conv) {
  const ConvTiling& tiling = conv.tiling;
  return round_up((tiling.taps == 1 ? conv.rows : tiling.patch.count()) * pixel_bytes(tiling), 8 * pixel_bytes(tiling));
}

bool suits_copy_engine(const ConvTiling& tiling) {
  constexpr int kMaxBox = 256, kMaxSpacing = 8;
  const Pixel size = tiling.patch.size(), spacing = tiling.patch_spacing;
  return std::max(spacing.y, spacing.x) <= kMaxSpacing &&
         std::max({size.image, size.y * spacing.y, size.x * spacing.x}) <= kMaxBox;
}

bool suits_halo_kernel(const ConvTiling& tiling) {
  return tiling.tile.width.value == 8 && tiling.tile.height.value % 8 == 0 && suits_copy_engine(tiling);
}

bool has_even_sides(const ConvTiling& tiling) {
  return tiling.tile.width.value % 2 == 0 && tiling.tile.height.value % 2 == 0 && suits_copy_engine(tiling);
}

bool repeats_pixels(const Image& image) {
  const auto repeats = [&](int Pixel::* axis) { return image.size.*axis > 1 && image.strides.*axis == 0; };
  return repeats(&Pixel::image) || repeats(&Pixel::y) || repeats(&Pixel::x);
}

#define ANYFER_LIST(columns, registers) {columns, registers},
constexpr WgmmaKernel kChainKernels[] = {ANYFER_WGMMA_CHAINS(ANYFER_LIST)};
constexpr WgmmaKernel kHoldingKernels[] = {ANYFER_HOLDING_WGMMA_CONVS(ANYFER_LIST)};
#undef ANYFER_LIST

bool wastes_columns(int outputs, int columns) { return round_up(outputs, columns) > round_up(outputs, 16) * 4 / 3; }

void add_wgmma_chunks(ConvChoices& choices, ConvChoice choice, int registers, const Limits& limits) {
  if (is_hopeless(choices, choice, limits)) return;
  ConvTiling& tiling = choice.conv.tiling;
  for (int chunk : {4, 2, 1}) {
    if (chunk >= 2 * tiling.slices || (chunk == 1 && tiling.taps == 1 && tiling.slices > 5)) continue;
    if (choice.joined.seam % (chunk * choice.conv.step_channels()) != 0) continue;
    set_chunk(tiling, chunk);
    add_with_rings(
        choices, choice,
        {registers, tiling.phases * phase_bytes(choice.conv), kBarrierBytes + choice.tail_bytes(), kWgmmaMaxStages},
        limits);
  }
}

/// The step with each tiling that is worth trying. There are none unless its operands suit the kernel.
std::vector<TiledConv> tilings_for_wgmma(const Step& step, const Ending& ending, JoinedInput* joined = nullptr) {
  const TiledConv untiled = untiled_conv(step, ending, joined);
  const bool is_doubled = joined && joined->is_doubled;
  if (untiled.input_run != kVectorBytes || !(untiled.epilogue.is_vectorised || ending.decodes()) ||
      repeats_pixels(untiled.input) || (joined && repeats_pixels(joined->image)) ||
      (is_doubled && joined->image.size.image > 1)) {
    return {};
  }
  std::vector<TiledConv> found;
  for (int warpgroups : {1, 2, 3, 4}) {
    TiledConv conv = untiled;
    conv.rows = warpgroups * kWarpgroupRows;
    const auto add = [&](Patching patching, bool (*is_allowed)(const ConvTiling&)) {
      const std::optional<ConvTiling> tiling = best_tiling(untiled, conv.rows, patching, is_allowed);
      if (!tiling || (warpgroups > 1 && tiling->tile.count() <= conv.rows - kWarpgroupRows)) return;
      conv.tiling = *tiling;
      found.push_back(conv);
    };
    add(Patching::tap_by_tap, is_doubled ? has_even_sides : suits_copy_engine);
    if (untiled.tiling.sliding.window.count() == kWgmmaHaloTaps) add(Patching::halo, suits_halo_kernel);
  }
  return found;
}

/// With its warps and its column tiles, but no chunk or ring yet.
ConvChoice choice_with(const Step& step, const TiledConv& conv, int columns) {
  ConvChoice choice{.is_wgmma = true, .warp_columns = columns, .row_warps = conv.rows / 16, .conv = conv};
  choice.conv.group_column_tiles = Divisor::of(ceil_div(conv.outputs, columns));
  choice.conv.column_tiles = Divisor::of(step.as<Conv>()->groups * choice.conv.group_column_tiles.value);
  return choice;
}

/// `axes` are those after the channels.
void encode_map(std::span<unsigned char, sizeof(CUtensorMap)> map, const TiledConv& conv, void* data, int channels,
                std::span<const MapAxis> axes) {
  constexpr int kMostAxes = 5;
  const int chunk = conv.tiling.chunk_slices;
  cuuint64_t sizes[kMostAxes] = {static_cast<cuuint64_t>(channels)}, strides[kMostAxes] = {};
  cuuint32_t boxes[kMostAxes] = {static_cast<cuuint32_t>(chunk * conv.step_channels())}, spacings[kMostAxes] = {1};
  for (int i = 1; const MapAxis& axis : axes) {
    sizes[i] = axis.size, boxes[i] = axis.box, spacings[i] = axis.spacing;
    strides[i++ - 1] = axis.size > 1 ? int64_t{axis.stride} * conv.element_bytes() : kVectorBytes;
  }
  const CUtensorMapSwizzle swizzle = chunk == 4   ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : chunk == 2 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                  : CU_TENSOR_MAP_SWIZZLE_32B;
  const CUtensorMapDataType type =
      conv.integer.exists() ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  check(driver().cuTensorMapEncodeTiled(reinterpret_cast<CUtensorMap*>(map.data()), type, 1 + axes.size(), data, sizes,
                                        strides, boxes, spacings, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe an image to the copy engine");
}

}  // namespace

void add_wgmma_choices(ConvChoices& choices, const Step& step, const Ending& ending, const Limits& limits,
                       JoinedInput joined) {
  std::span<const int> column_counts = kColumnCounts;
  if (ending.exists()) column_counts = kEndedColumnCounts;
  if (joined.exists()) column_counts = kJoinedColumnCounts;
  for (const TiledConv& conv : tilings_for_wgmma(step, ending, joined.exists() ? &joined : nullptr)) {
    if (ending.exists() && conv.tiling.taps > 1) continue;
    for (int columns : column_counts) {
      if (wastes_columns(conv.outputs, columns) || conv.rows / kWarpgroupRows > wgmma_max_warpgroups(columns)) continue;
      if (!suits_pairs(step, conv.integer.quick, columns)) continue;
      ConvChoice choice = choice_with(step, conv, columns);
      choice.joined = joined;
      add_wgmma_chunks(choices, choice, wgmma_registers(columns), limits);
    }
    if (ending.exists() || joined.exists() || conv.integer.exists() || conv.tiling.taps > 1 ||
        conv.epilogue.residual_kind == Residual::none)
      continue;
    for (const auto& [columns, registers] : kHoldingKernels) {
      ConvChoice choice = choice_with(step, conv, columns);
      choice.is_holding = true;
      if (!wastes_columns(conv.outputs, columns)) add_wgmma_chunks(choices, choice, registers, limits);
    }
  }
}

ConvChoices hosted_wgmma_choices(const Step& step, std::span<const WgmmaKernel> kernels, Limits limits,
                                 const std::function<bool(ConvChoice&)>& admits) {
  limits.lists_only_cheapest = false;
  ConvChoices choices;
  for (const TiledConv& conv : tilings_for_wgmma(step, {})) {
    for (const auto [columns, registers] : kernels) {
      if (conv.tiling.taps > 1 || wastes_columns(conv.outputs, columns)) continue;
      ConvChoice choice = choice_with(step, conv, columns);
      if (admits(choice)) add_wgmma_chunks(choices, choice, registers, limits);
    }
  }
  return choices;
}

void add_chain_choices(ConvChoices& choices, const Step& step, int outputs, const Ending& ending,
                       const Limits& limits) {
  const auto* kernel = std::ranges::find_if(
      kChainKernels, [&](const auto& entry) { return entry.columns >= step.as<Conv>()->output_channels(); });
  if (kernel == std::end(kChainKernels)) return;
  const auto [columns, registers] = *kernel;
  for (TiledConv conv : tilings_for_wgmma(step, ending)) {
    if (!suits_pairs(step, conv.integer.quick, columns)) return;
    conv.outputs = outputs;
    add_wgmma_chunks(choices,
                     {.is_wgmma = true,
                      .warp_columns = columns,
                      .row_warps = conv.rows / 16,
                      .conv = conv,
                      .tail_columns = static_cast<int>(round_up(conv.outputs, columns))},
                     registers, limits);
  }
}

WgmmaConv wgmma_params(const ConvChoice& choice) {
  const ConvTiling& tiling = choice.conv.tiling;
  const int pixel = pixel_bytes(tiling);
  const int row_pixels = tiling.taps == 1 ? 8 : tiling.tile_spacing.y * tiling.patch.width.value;
  WgmmaConv params{.conv = choice.conv,
                   .ring = choice.ring,
                   .phase_bytes = phase_bytes(choice.conv),
                   .copied_bytes = tiling.phases * tiling.patch.count() * pixel,
                   .patch_layout = swizzled_layout(pixel, row_pixels * pixel)};
  SharedLayout layout = lay_out_ring(params.conv, params.ring, choice.step_bytes(), choice.tail_bytes());
  params.barriers_at = layout.add(kBarrierBytes);
  params.tail = {.weights_at = params.conv.rows_at - choice.tail_bytes(), .bytes = choice.tail_bytes()};
  params.is_staggered =
      choice.conv.rows == 2 * kWarpgroupRows && choice.ring.stages > tiling.iterations && choice.conv.tiles_from(0) > 1;
  for (int tap = 0; tap < tiling.taps; ++tap) {
    params.tap_vectors[tap] = tiling.tap_distance(tap, params.phase_bytes / pixel) * pixel / kVectorBytes;
  }
  for (int row = 0; row < choice.conv.rows; row += kWarpgroupRows) {
    params.group_bytes[row / kWarpgroupRows] = tiling.patch_place(row) * pixel;
  }
  return params;
}

WgmmaJoin join_of(const ConvChoice& choice) {
  const JoinedInput& joined = choice.joined;
  const int seam = joined.seam / choice.conv.step_channels();
  return {joined.is_first ? 0 : seam, joined.is_first ? seam : choice.conv.tiling.slices - seam, joined.is_doubled};
}

std::vector<MapAxis> joined_axes(const JoinedInput& joined, const ConvTiling& tiling) {
  const Pixel size = joined.image.size, strides = joined.image.strides, tile = tiling.tile.size();
  if (joined.is_doubled)
    return {{2, 0, 2}, {size.x / 2, strides.x, tile.x / 2}, {2, 0, 2}, {size.y / 2, strides.y, tile.y / 2}};
  return {{}, {size.x, strides.x, tile.x}, {size.y, strides.y, tile.y}, {size.image, strides.image, tile.image}};
}

void encode_input_map(WgmmaConv& params) {
  const Image& input = params.conv.input;
  const Pixel spacing = params.conv.tiling.patch_spacing, box = params.conv.tiling.patch.size() * spacing;
  const MapAxis axes[] = {{input.size.x, input.strides.x, box.x, spacing.x},
                          {input.size.y, input.strides.y, box.y, spacing.y},
                          {input.size.image, input.strides.image, box.image}};
  // A group's last slice may reach into the next group, whose channels then meet weights of zero.
  encode_map(params.input_map, params.conv, input.data, params.conv.first_input(params.conv.column_tiles.value), axes);
}

void encode_joined_map(JoinedWgmmaConv& params, const JoinedInput& joined, void* data) {
  encode_map(params.joined_map, params.conv, data, joined.is_first ? joined.seam : params.conv.inputs - joined.seam,
             joined_axes(joined, params.conv.tiling));
}

}  // namespace anyfer::cuda
