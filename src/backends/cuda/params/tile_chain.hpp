#pragma once

// Several convolutions and max pools as one kernel, which keeps what passes between them in shared memory.
//
// A team of warps takes one tile of the last layer's pixels at a time. It loads the patches of the inputs that the
// whole chain needs for that tile, and then runs the stages, one for each layer, with a barrier after each that stores
// a patch. So the halos of the inner results are computed again by neighbouring tiles. All weights stay in shared
// memory. The teams of a block share them, and drift apart, so that one's loads overlap another's products.
//
// The rows of a stage's product are pixels in any order, since ldmatrix takes an address for
// each, and the host writes tables with a word for each row: where it is read from, and where its results go.
//
// A chain of bytes has the same tables. The upper and lower halves of its steps are two successive steps of a chain of
// halves, and patches are padded with their zero points. A first layer rounds its floats as it loads them. ldmatrix
// needs whole vectors, so there each two pixels have one, which also holds the next two.
//
// Shared memory holds the weights, then the tables, then each team's patches. Names with `_at` are bytes into it, and
// the places in tables are bytes into a team's part.

#include "backends/cuda/params/ending.hpp"
#include "backends/cuda/params/tile_chain_patterns.hpp"

namespace anyfer::cuda {

constexpr int kChainThinChannels = 4;  ///< A first layer's pixels are padded to so many.
constexpr int kChainThinRun = 4;       ///< And are loaded so many at once.
constexpr int kChainNowhere = -1;
constexpr int kChainLongestSide = 1 << 14;

/// A row's word in a table. A thread finishes rows r and r + 8, so those are neighbours.
ANYFER_HOST_DEVICE constexpr int chain_slot(int row) { return row / 16 * 16 + row % 8 * 2 + row / 8 % 2; }

/// Tells which pixels lie in an image. A position is y + x * 2^16, and the top bit of each half is set where that
/// coordinate is not negative. Those in tables are for the first tile.
struct ChainBounds {
  static constexpr uint32_t kGuards = 0x80008000;
  uint32_t tile_down = 0, tile_across = 0;
  uint32_t mirror = 0;  ///< Less a position, it is that position as seen from the image's last pixel.

  static constexpr uint32_t position(int y, int x) { return kGuards + y + (static_cast<uint32_t>(x) << 16); }
  static constexpr ChainBounds of(Pixel tile, Pixel image) {
    return {position(tile.y, 0) - kGuards, position(0, tile.x) - kGuards, kGuards + position(image.y - 1, image.x - 1)};
  }

  ANYFER_HOST_DEVICE uint32_t shift(Pixel tile) const { return tile.y * tile_down + tile.x * tile_across; }
  ANYFER_HOST_DEVICE bool has(uint32_t shifted) const { return (~(shifted & (mirror - shifted)) & kGuards) == 0; }
};

/// The copy of an input's patch, in runs: a vector of a pixel's channels, or four pixels of a first layer's three
/// planes. A thread keeps its column of runs, and takes every `rows_at_once`th row.
struct ChainLoad {
  Image image;
  Pixel tile, first_corner;  ///< In this input's pixels.
  Divisor columns, pixel_runs;
  int shares = 0, rows = 0, rows_at_once = 0;
  int channels = 0;  ///< Zeros follow them.
  int place = 0, row_bytes = 0;
  int padding_shift = 0;  ///< A vector of padding follows each 2^padding_shift pixels.

  /// Where a thread starts.
  struct Share {
    int row, channel, place;
    Pixel from;
  };

  ANYFER_HOST_DEVICE Share share(int thread, Pixel of_tile, bool is_thin, int run_channels) const {
    const int column = columns.take(thread);
    int x = is_thin ? column * kChainThinRun : column;
    const int run = is_thin ? 0 : pixel_runs.take(x), vectors = is_thin ? 2 * column : column + (x >> padding_shift);
    return {thread, run * run_channels, place + thread * row_bytes + vectors * kVectorBytes,
            of_tile * tile + first_corner + Pixel{0, thread, x}};
  }
};

/// What a layer's ChainShape leaves open. An item is some rows with all their channels, or for a pool one vector of one
/// row. A handed layer has the items of the one before it.
struct ChainStage {
  int items = 0;
  int weights_at = 0;  ///< [part][slice][tap][weight_place]. Under SiLU, f16 ones are halved, and so are the biases.
  int bias_at = 0;     ///< f32 [channel], and for integers then the scales; both as its form asks for them.
  int slices = 0;
  Activation activation;
  /// Tables of places: one for a window's first tap, or one for each slice of a 1x1 layer.
  int sources_at[kChainMaxSteps] = {};
  int offsets[kChainMaxSteps] = {};  ///< From those, for each tap or slice.
  int residuals_at = kChainNowhere;
  int positions_at = 0;
  /// Places, or for the last layer elements from the tile's corner in the output. Spare rows have kChainNowhere.
  int results_at = 0;
  ChainBounds bounds;
};

/// What only a chain of bytes has. It lies apart, as each line of parameters that a kernel reads delays its start.
struct ChainBytes {
  ByteLine first;  ///< For a first layer's floats.
  /// A word of what each input's patch, and each stage's, holds outside the image.
  uint32_t input_paddings[kChainMaxLoads] = {}, stage_paddings[kChainMaxStages] = {};
  QuickForm forms[kChainMaxStages];
};

struct TileChain {
  Image output;
  int output_channels = 0;
  Pixel tile_strides;  ///< In the output.
  Box tiles;
  int tile_count = 0;
  const void *weights = nullptr, *tables = nullptr;
  int tables_at = 0, teams_at = 0, team_bytes = 0;
  Divisor team_warps;
  int teams = 0;
  bool is_backwards = false;  ///< See Launch.
  ChainLoad loads[kChainMaxLoads];
  ChainStage stages[kChainMaxStages];
  Ending ending;  ///< None, or to bytes.
  ChainBytes bytes;

  ANYFER_HOST_DEVICE Pixel tile(int number) const {
    return tiles.pixel(is_backwards ? tile_count - 1 - number : number);
  }
  ANYFER_HOST_DEVICE int output_offset(Pixel tile) const {
    return tile.image * tile_strides.image + tile.y * tile_strides.y + tile.x * tile_strides.x;
  }
};

}  // namespace anyfer::cuda
