#include <algorithm>

#include "backends/cuda/driver.hpp"
#include "backends/cuda/offers/conv/choices.hpp"
#include "backends/cuda/offers/conv/integers.hpp"

namespace anyfer::cuda {
namespace {

#define ANYFER_LIST(columns) columns,
constexpr int kColumnCounts[] = {ANYFER_WGMMA_CONVS(ANYFER_LIST)};
constexpr int kEndedColumnCounts[] = {ANYFER_ENDED_WGMMA_CONVS(ANYFER_LIST)};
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

bool repeats_pixels(const Image& image) {
  const auto repeats = [&](int Pixel::* axis) { return image.size.*axis > 1 && image.strides.*axis == 0; };
  return repeats(&Pixel::image) || repeats(&Pixel::y) || repeats(&Pixel::x);
}

#define ANYFER_LIST_CHAIN(columns, registers) {columns, registers},
constexpr std::pair<int, int> kChainKernels[] = {ANYFER_WGMMA_CHAINS(ANYFER_LIST_CHAIN)};

bool wastes_columns(int outputs, int columns) { return round_up(outputs, columns) > round_up(outputs, 16) * 4 / 3; }

void add_wgmma_chunks(ConvChoices& choices, ConvChoice choice, int registers, const Limits& limits) {
  if (is_hopeless(choices, choice, limits)) return;
  ConvTiling& tiling = choice.conv.tiling;
  for (int chunk : {4, 2, 1}) {
    if (chunk >= 2 * tiling.slices || (chunk == 1 && tiling.taps == 1 && tiling.slices > 5)) continue;
    set_chunk(tiling, chunk);
    add_with_rings(
        choices, choice,
        {registers, tiling.phases * phase_bytes(choice.conv), kBarrierBytes + choice.tail_bytes(), kWgmmaMaxStages},
        limits);
  }
}

/// The step with each tiling that is worth trying. There are none unless its operands suit the kernel.
std::vector<TiledConv> tilings_for_wgmma(const Step& step, const Ending& ending) {
  const TiledConv untiled = untiled_conv(step, ending);
  if (untiled.input_run != kVectorBytes || !(untiled.epilogue.is_vectorised || ending.decodes()) ||
      repeats_pixels(untiled.input)) {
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
    add(Patching::tap_by_tap, suits_copy_engine);
    if (untiled.tiling.sliding.window.count() == kWgmmaHaloTaps) add(Patching::halo, suits_halo_kernel);
  }
  return found;
}

}  // namespace

void add_wgmma_choices(ConvChoices& choices, const Step& step, const Ending& ending, const Limits& limits) {
  for (const TiledConv& conv : tilings_for_wgmma(step, ending)) {
    if (ending.exists() && conv.tiling.taps > 1) continue;
    for (int columns : ending.exists() ? std::span<const int>(kEndedColumnCounts) : kColumnCounts) {
      if (wastes_columns(conv.outputs, columns) || conv.rows / kWarpgroupRows > wgmma_max_warpgroups(columns)) continue;
      if (!suits_pairs(step, conv.integer.quick, columns)) continue;
      ConvChoice choice{.is_wgmma = true, .warp_columns = columns, .row_warps = conv.rows / 16, .conv = conv};
      choice.conv.group_column_tiles = Divisor::of(ceil_div(conv.outputs, columns));
      choice.conv.column_tiles = Divisor::of(step.as<Conv>()->groups * choice.conv.group_column_tiles.value);
      add_wgmma_chunks(choices, choice, wgmma_registers(columns), limits);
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
      ConvChoice choice{.is_wgmma = true, .warp_columns = columns, .row_warps = conv.rows / 16, .conv = conv};
      choice.conv.column_tiles = choice.conv.group_column_tiles = Divisor::of(ceil_div(conv.outputs, columns));
      if (admits(choice)) add_wgmma_chunks(choices, choice, registers, limits);
    }
  }
  return choices;
}

void add_chain_choices(ConvChoices& choices, const Step& step, int outputs, const Ending& ending,
                       const Limits& limits) {
  const auto* kernel = std::ranges::find_if(
      kChainKernels, [&](const auto& entry) { return entry.first >= step.as<Conv>()->output_channels(); });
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
  for (int tap = 0; tap < tiling.taps; ++tap) {
    params.tap_vectors[tap] = tiling.tap_distance(tap, params.phase_bytes / pixel) * pixel / kVectorBytes;
  }
  for (int row = 0; row < choice.conv.rows; row += kWarpgroupRows) {
    params.group_bytes[row / kWarpgroupRows] = tiling.patch_place(row) * pixel;
  }
  return params;
}

void encode_input_map(WgmmaConv& params) {
  const Image& input = params.conv.input;
  const ConvTiling& tiling = params.conv.tiling;
  const Pixel spacing = tiling.patch_spacing, box = tiling.patch.size() * spacing;
  const auto u32 = [](int value) { return static_cast<cuuint32_t>(value); };
  const auto bytes = [&](int64_t stride) {
    return std::max<cuuint64_t>(stride * params.conv.element_bytes(), kVectorBytes);
  };
  // A group's last slice may reach into the next group, whose channels then meet weights of zero.
  const int channels = params.conv.first_input(params.conv.column_tiles.value);
  const cuuint64_t sizes[] = {u32(channels), u32(input.size.x), u32(input.size.y), u32(input.size.image)};
  const cuuint64_t strides[] = {bytes(input.strides.x), bytes(input.strides.y), bytes(input.strides.image)};
  const cuuint32_t boxes[] = {u32(tiling.chunk_slices * params.conv.step_channels()), u32(box.x), u32(box.y),
                              u32(box.image)};
  const cuuint32_t spacings[] = {1, u32(spacing.x), u32(spacing.y), 1};
  const CUtensorMapSwizzle swizzle = tiling.chunk_slices == 4   ? CU_TENSOR_MAP_SWIZZLE_128B
                                     : tiling.chunk_slices == 2 ? CU_TENSOR_MAP_SWIZZLE_64B
                                                                : CU_TENSOR_MAP_SWIZZLE_32B;
  const CUtensorMapDataType type =
      params.conv.integer.exists() ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  static_assert(sizeof params.input_map == sizeof(CUtensorMap));
  check(driver().cuTensorMapEncodeTiled(reinterpret_cast<CUtensorMap*>(params.input_map), type, 4, input.data, sizes,
                                        strides, boxes, spacings, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                        CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe an image to the copy engine");
}

}  // namespace anyfer::cuda
