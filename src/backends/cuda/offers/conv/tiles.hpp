#pragma once

#include <optional>

#include "backends/cuda/params/tensor_convs.hpp"
#include "graph/step.hpp"

namespace anyfer::cuda {

/// The image that has the channels of a 1x1 convolution's input on one side of a seam: see WgmmaJoin.
struct JoinedInput {
  Image image;  ///< If it is doubled, with the input's size, and twice its own stride between images.
  bool is_doubled = false, is_first = false;
  int seam = 0;

  bool exists() const { return seam > 0; }
};

/// A Conv step with its tiles still to be chosen. Where each output reads one input pixel, strides are moved into the
/// input's view, and axes that all operands can merge are merged, so that tiles run on from one row into the next.
TiledConv untiled_conv(const Step& step, const Ending& ending, JoinedInput* joined = nullptr);

enum class Patching : uint8_t { tap_by_tap, halo };

/// The tiling with the given tile, and one chunk of all the channels.
ConvTiling tiling_with(const TiledConv& conv, Pixel tile, Patching patching);
void set_chunk(ConvTiling& tiling, int chunk_slices);

/// Of the tiles with at most `rows` pixels that `is_allowed`, that which computes and loads least over the whole image.
std::optional<ConvTiling> best_tiling(const TiledConv& conv, int rows, Patching patching,
                                      bool (*is_allowed)(const ConvTiling&));

/// Hands out a block's shared memory.
class SharedLayout {
 public:
  int add(int64_t bytes, int alignment = kVectorBytes) {
    const int64_t start = round_up(end_, alignment);
    end_ = start + bytes;
    return static_cast<int>(start);
  }
  /// Adds the tables of rows, tiles and scales.
  void add_tables(TiledConv& conv);
  int64_t bytes() const { return end_; }

 private:
  int64_t end_ = 0;
};

}  // namespace anyfer::cuda
