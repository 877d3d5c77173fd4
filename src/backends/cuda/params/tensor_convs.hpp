#pragma once

#include "backends/cuda/params/conv_tiling.hpp"
#include "backends/cuda/params/ending.hpp"
#include "backends/cuda/params/requantisation.hpp"

namespace anyfer::cuda {

// The instantiations. The kernels' files define them from these lists, and the offers choose from them.
// X(a warp's rows, its columns)
#define ANYFER_MMA_CONVS(X) \
  X(16, 16) X(16, 32) X(32, 16) X(32, 32) X(32, 48) X(32, 64) X(32, 80) X(48, 32) X(64, 32) X(64, 64)
// X(a block's columns)
#define ANYFER_WGMMA_CONVS(X) X(16) X(32) X(48) X(64) X(80) X(96) X(128) X(144) X(192) X(256)
// Those that also have a twin for an Ending, as every chain has. On wgmma they go tap by tap.
#define ANYFER_ENDED_MMA_CONVS(X) X(16, 16) X(16, 32) X(32, 32) X(32, 48) X(32, 64) X(32, 80)
#define ANYFER_ENDED_WGMMA_CONVS(X) X(16) X(32) X(64) X(80) X(128)
// And those with a twin for a WgmmaJoin.
#define ANYFER_JOINED_WGMMA_CONVS(X) X(32) X(64) X(128) X(256)
// X(a block's columns, registers)
#define ANYFER_WGMMA_CHAINS(X) X(32, 72) X(64, 96) X(80, 120) X(128, 152)
// Twins that go tap by tap, and have the registers to load a residual before the products.
#define ANYFER_HOLDING_WGMMA_CONVS(X) X(128, 128)

/// Half of the address of an output pixel: that of a tile, or that of a row within any tile.
struct alignas(16) Spot {
  static constexpr uint32_t kGuards = 1 << 9 | 1 << 19 | 1 << 29;
  uint32_t output, residual;  ///< Offsets.
  uint32_t corner;            ///< A row's position, or a tile's last that exists, in three fields of ten bits.
  int place;                  ///< Of a row's first tap in a patch. Spare rows have that of the first.

  ANYFER_HOST_DEVICE static uint32_t pack(Pixel at) { return at.image << 20 | at.y << 10 | at.x; }
  ANYFER_HOST_DEVICE Pixel position() const {
    return {static_cast<int>(corner >> 20), static_cast<int>(corner >> 10 & 1023), static_cast<int>(corner & 1023)};
  }
  /// One subtraction compares all three fields: a guard bit stays where nothing is borrowed from it.
  ANYFER_HOST_DEVICE bool has(const Spot& row) const { return ((corner - row.corner) & kGuards) == kGuards; }
};

struct TileEntry {
  Spot spot;
  alignas(16) Pixel first_tap;
  bool has_borders = false;  ///< Whether any of its pixels is of a border class.
};

/// What all tensor-core convolutions have. Block b takes column tile b % column_tiles, and every `tile_stride`th tile.
/// While it waits for its inputs, it fills tables in shared memory with a Spot for each row and an entry for each tile.
struct TiledConv {
  ConvTiling tiling;
  Image input;
  Epilogue epilogue;
  const void* weights = nullptr;  ///< f16 or i8 [column tile][step][weight_place]
  Divisor column_tiles, tile_stride;
  Divisor group_column_tiles;
  int inputs = 0, outputs = 0;  ///< Channels in a group.
  int rows = 0;                 ///< Of the product, which may be more than the tile's pixels.
  int rows_at = 0, tiles_at = 0;
  int input_run = 0;          ///< The bytes of the input that can be copied at once: 16, 8 or none.
  bool is_backwards = false;  ///< See Launch.
  Requantisation integer;
  Borders borders;
  int scales_at = 0, table_columns = 0;  ///< A third table, for integers: f32 [bias, scale][column], and any lookup.
  Ending ending;

  ANYFER_HOST_DEVICE int element_bytes() const { return integer.exists() ? 1 : 2; }
  ANYFER_HOST_DEVICE int lookup_at() const { return scales_at + table_columns * 8; }
  ANYFER_HOST_DEVICE int table_bytes() const {
    return table_columns * 8 + (QuickForm::looks_up(integer.quick.kind) ? QuickForm::kLookupBytes : 0);
  }
  ANYFER_HOST_DEVICE int step_channels() const { return kColumnStepBytes / element_bytes(); }

  ANYFER_HOST_DEVICE int border_class(const TileEntry& tile, const Spot& row) const {
    return borders.class_of(tile.first_tap + row.position() * tiling.sliding.stride, input.size);
  }

  ANYFER_HOST_DEVICE int tiles_from(int first) const {
    return tile_stride.divide(tiling.tiles.count() - first - 1) + 1;
  }

  /// The first input channel of a column tile's group.
  ANYFER_HOST_DEVICE int first_input(int column_tile) const { return group_column_tiles.divide(column_tile) * inputs; }

  ANYFER_HOST_DEVICE Spot row_spot(int row) const {
    const Pixel at = tiling.tile.pixel(row);
    return {epilogue.output.offset(at), epilogue.residual.offset(at), Spot::pack(at),
            at.image < tiling.tile.images ? tiling.patch_place(row) : 0};
  }

  template <bool kHasBorders = true>
  ANYFER_HOST_DEVICE TileEntry tile_entry(int tile) const {
    const Pixel at = tiling.tile_origin(is_backwards ? tiling.tiles.count() - 1 - tile : tile);
    const Pixel size = tiling.tile.size(), end = epilogue.output.size;
    const auto last = [](int length, int left) { return (length < left ? length : left) - 1; };
    const Pixel corner{last(size.image, end.image - at.image), last(size.y, end.y - at.y), last(size.x, end.x - at.x)};
    const auto is_border = [&](Pixel pixel) {
      return borders.class_of(tiling.sliding.first_tap(pixel), input.size) > 0;
    };
    return {{epilogue.output.offset(at), epilogue.residual.offset(at), Spot::pack(corner) | Spot::kGuards},
            tiling.sliding.first_tap(at),
            kHasBorders && borders.classes > 1 && (is_border(at) || is_border(at + corner))};
  }
};

/// The ring of stages in shared memory, each of which holds an iteration's patch and, unless they are resident,
/// weights.
struct Ring {
  int stages = 0;
  bool has_resident_weights = false;    ///< Whether all of a block's weights stay in shared memory.
  int patches_at = 0, patch_bytes = 0;  ///< Offsets and sizes in bytes.
  int weights_at = 0, weight_bytes = 0;
};

constexpr int kMmaMaxStages = 5;
constexpr int kMmaMaxHaloTaps = 49;

/// Whether several warps may share the steps of one output, which pays only for small tiles.
ANYFER_HOST_DEVICE constexpr bool mma_may_share_steps(int rows, int columns) { return rows * columns <= 32 * 32; }
ANYFER_HOST_DEVICE constexpr int mma_registers(int rows, int columns) {
  return rows * columns <= 16 * 32 ? 80 : rows * columns <= 32 * 32 ? 128 : rows * columns <= 32 * 64 ? 168 : 248;
}

struct MmaConv {
  TiledConv conv;
  Ring ring;
  Divisor row_warps, column_warps;  ///< The remaining factor of the block's warps shares the steps.
  int depth_warps = 1;
  int step_bytes = 0;
  Divisor pixel_vectors;   ///< In a whole chunk.
  int pixel_bytes = 0;     ///< One vector more than that, which puts eight neighbouring pixels in different banks.
  int pixels_at_once = 0;  ///< That the block's threads cover.
  Divisor phase_pixels;
  int patch_pixels = 0;
  int sources_at = 0, step_places_at = 0, partial_sums_at = 0;
  Divisor taps;
  uint16_t tap_distances[kMmaMaxHaloTaps] = {};

  /// How many bytes into a patch a step of an iteration starts.
  ANYFER_HOST_DEVICE int step_place(int step) const {
    const int tap = taps.take(step);
    return tap_distances[tap] * pixel_bytes + step * kColumnStepBytes;
  }
};

/// An entry of a table in conv_mma's shared memory: where a pixel of a patch comes from.
struct alignas(8) PatchSource {
  static constexpr Pixel kLast{127, 2047, 2047};
  uint32_t offset;
  uint32_t position;  ///< In three fields, each under a guard bit, as in Spot.

  ANYFER_HOST_DEVICE static uint32_t pack(Pixel at) { return at.image << 24 | at.y << 12 | at.x; }
  ANYFER_HOST_DEVICE static PatchSource of(Pixel at, const Image& input) { return {input.offset(at), pack(at)}; }
};

/// The part of a patch that lies inside the image; by default, none.
struct PatchBounds {
  static constexpr uint32_t kGuards = 1U << 11 | 1U << 23 | 1U << 31;
  uint32_t before = kGuards - 1;  ///< The guards less the first position.
  uint32_t last = kGuards;        ///< The guards and the last position.

  ANYFER_HOST_DEVICE static PatchBounds of(Pixel corner, Pixel size) {
    constexpr Pixel kLast = PatchSource::kLast;
    const auto at_most = [](int value, int limit) { return value < limit ? value : limit; };
    const Pixel first{0, -at_most(corner.y, 0), -at_most(corner.x, 0)};
    const Pixel last{at_most(size.image - 1 - corner.image, kLast.image), at_most(size.y - 1 - corner.y, kLast.y),
                     at_most(size.x - 1 - corner.x, kLast.x)};
    if (first.y > last.y || first.x > last.x) return {};
    return {kGuards - PatchSource::pack(first), kGuards | PatchSource::pack(last)};
  }

  ANYFER_HOST_DEVICE bool has(PatchSource source) const {
    return ((before + source.position) & (last - source.position) & kGuards) == kGuards;
  }
};

constexpr int kWarpgroupThreads = 128;
constexpr int kWarpgroupRows = 64;
constexpr int kWgmmaHaloTaps = 9;
constexpr int kWgmmaMaxStages = 12;
constexpr int kSwizzleAlignment = 1024;
ANYFER_HOST_DEVICE constexpr int wgmma_max_warpgroups(int columns) {
  return columns <= 128 ? 4 : columns <= 144 ? 3 : 2;
}
ANYFER_HOST_DEVICE constexpr int wgmma_registers(int columns) {
  return columns > 144 ? 168 : columns > 128 ? 128 : columns >= 64 ? 96 : (27 + columns * 9 / 8) / 8 * 8;
}

/// Narrower layers have several blocks on a multiprocessor, which fall out of step by themselves.
ANYFER_HOST_DEVICE constexpr bool wgmma_may_stagger(int columns, int taps) { return columns > 80 && taps > 1; }

/// Whether a warp has the registers to load a residual before its products.
ANYFER_HOST_DEVICE constexpr bool wgmma_holds_residual(int columns, int element_bytes) {
  return columns <= (element_bytes == 1 ? 192 : 80);
}

/// The upper half of a wgmma descriptor for pixels of 32, 64 or 128 bytes, swizzled over that width, with `row_bytes`
/// from one eight of them to the next. The swizzle is a function of the address alone, so a matrix may start at any
/// pixel.
constexpr uint32_t swizzled_layout(int pixel_bytes, int row_bytes) {
  return row_bytes / kVectorBytes | (pixel_bytes == 128 ? 1U : pixel_bytes == 64 ? 2U : 3U) << 30;
}

/// A 1x1 convolution of a tile's results, which never leave the registers. The TiledConv then has one column tile, and
/// the outputs and the epilogue of this second convolution.
struct WgmmaTail {
  const float* first_bias = nullptr;
  Activation first_activation;
  const void* weights = nullptr;  ///< [column tile][step][weight_place], whose depth is the first one's columns.
  int weights_at = 0, bytes = 0;  ///< They all stay in shared memory.
  QuickForm first_form;
};

struct WgmmaConv {
  alignas(64) unsigned char input_map[128];  ///< A CUtensorMap of [image][y][x][channel].
  TiledConv conv;
  Ring ring;
  int barriers_at = 0;
  int phase_bytes = 0;
  int copied_bytes = 0;  ///< Of a patch, without the gaps that align its phases.
  uint32_t patch_layout = 0;
  int tap_vectors[kWgmmaHaloTaps] = {};  ///< How far each tap moves the start, in units of 16 bytes.
  int group_bytes[4] = {};               ///< Where the rows of each warpgroup start.
  WgmmaTail tail;
  /// Whether the second of two warpgroups starts late, so that each multiplies while the other finishes. Left alone
  /// they stay in step. The ring must hold a whole tile.
  bool is_staggered = false;
};

/// Some slices of a 1x1 convolution's input that lie in another image, where a Concat would have had them copied.
struct WgmmaJoin {
  int first_slice = 0, slices = 0;
  bool is_doubled = false;  ///< Whether each pixel stands for four. All images are then one, and tiles have even sides.

  ANYFER_HOST_DEVICE bool has(int slice) const { return static_cast<unsigned>(slice - first_slice) < slices * 1U; }
  /// The place of a tile's corner in the map.
  ANYFER_HOST_DEVICE Pixel place_of(Pixel corner) const {
    return is_doubled ? Pixel{corner.y >> 1, 0, corner.x >> 1} : corner;
  }
};

struct JoinedWgmmaConv : WgmmaConv {
  /// Of [image][y][x][1][channel], or for a doubled image of [y][2][x][2][channel], where the twos have no stride.
  alignas(64) unsigned char joined_map[128];
  WgmmaJoin join;
};

}  // namespace anyfer::cuda
