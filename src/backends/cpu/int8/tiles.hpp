#pragma once

// IntegerRoutines::multiply on AMX's tiles, apart from the instructions, so that a test can emulate those.

#include <algorithm>

#include "backends/cpu/int8/routines.hpp"

namespace anyfer::cpu {

constexpr int kTileBytes = kTileWords * kWordBytes, kPixelRows = kIntegerStrip / 2;

/// Tiles 0 to 3 hold sums and 4 and 5 pixels, in kPixelRows rows. 6 and 7 hold kTileWords rows of weights.
/// `Tiles` has load<tile>(from, stride), store<tile>(to, stride), multiply<sums, pixels, weights>() and
/// copy(from, bytes, to).
template <class Tiles>
class TileProduct {
 public:
  static void multiply(const IntegerProduct& product, int32_t* sums) {
    const int64_t depth = product.segment_count * product.words;
    const bool is_in_place = product.words % kTileWords == 0 && has_even_rows(product);
    alignas(64) uint8_t gathered[kIntegerStrip * kPitch];
    for (int64_t first = 0; first < depth; first += kPartWords) {
      const int64_t words = std::min(kPartWords, depth - first);
      Part part{is_in_place ? product.input + product.rows[0] : gathered,
                is_in_place ? product.rows[1] - product.rows[0] : kPitch, ceil_div(words, kTileWords)};
      for (int64_t i = 0; i < part.tiles; ++i)
        part.offsets[i] = is_in_place ? offset_of(product, first + i * kTileWords) : i * kTileBytes;
      if (!is_in_place) gather(product, first, words, gathered);
      for (int column = 0; column < product.width; column += 2 * kTileWords)
        multiply_columns(product, part, first, column, sums + column);
    }
  }

 private:
  static constexpr int64_t kPartWords = 16 * kTileWords;
  static constexpr int64_t kPitch = kPartWords * kWordBytes + kTileBytes;  ///< So that rows lie in different sets.

  /// As much of the depth as is gathered at once. A tile's rows must be evenly spaced.
  struct Part {
    const uint8_t* first_row;
    int64_t stride, tiles;
    int64_t offsets[kPartWords / kTileWords];
  };

  static int64_t rows_of(const IntegerProduct& product) { return round_up(product.row_count, kPixelRows); }

  static bool has_even_rows(const IntegerProduct& product) {
    const int32_t* rows = product.rows;
    for (int64_t row = 2; row < rows_of(product); ++row) {
      if (rows[row] - rows[row - 1] != rows[1] - rows[0]) return false;
    }
    return true;
  }

  static int64_t offset_of(const IntegerProduct& product, int64_t word) {
    return product.segments[word / product.words] + word % product.words * kWordBytes;
  }

  /// Zeros fill the last tile, as the weights that meet them are another panel's.
  static void gather(const IntegerProduct& product, int64_t first, int64_t words, uint8_t* to) {
    const int64_t rows = rows_of(product);
    for (int64_t row = 0; row < rows && words % kTileWords != 0; ++row)
      std::fill_n(to + row * kPitch + words / kTileWords * kTileBytes, kTileBytes, 0);
    for (int64_t done = 0, run = 0; done < words; done += run) {
      run = std::min(product.words - (first + done) % product.words, words - done);
      const uint8_t* from = product.input + offset_of(product, first + done);
      for (int64_t row = 0; row < rows; ++row)
        Tiles::copy(from + product.rows[row], run * kWordBytes, to + row * kPitch + done * kWordBytes);
    }
  }

  /// One or two tiles each way.
  static void multiply_columns(const IntegerProduct& product, const Part& part, int64_t first, int column,
                               int32_t* sums) {
    const int64_t width = product.width, stride = width * kWordBytes, below = kPixelRows * width;
    const bool is_tall = product.row_count > kPixelRows, is_wide = column + kTileWords < width;
    const int32_t* start = first == 0 ? product.start + column : sums;
    const int64_t start_stride = first == 0 ? 0 : stride, start_below = first == 0 ? 0 : below;
    Tiles::template load<0>(start, start_stride);
    if (is_wide) Tiles::template load<1>(start + kTileWords, start_stride);
    if (is_tall) Tiles::template load<2>(start + start_below, start_stride);
    if (is_tall && is_wide) Tiles::template load<3>(start + start_below + kTileWords, start_stride);
    for (int64_t i = 0; i < part.tiles; ++i) {
      const uint8_t* pixels = part.first_row + part.offsets[i];
      const int32_t* weights = product.weights + (first + i * kTileWords) * width + column;
      Tiles::template load<4>(pixels, part.stride);
      Tiles::template load<6>(weights, stride);
      Tiles::template multiply<0, 4, 6>();
      if (is_wide) Tiles::template load<7>(weights + kTileWords, stride);
      if (is_wide) Tiles::template multiply<1, 4, 7>();
      if (is_tall) Tiles::template load<5>(pixels + kPixelRows * part.stride, part.stride);
      if (is_tall) Tiles::template multiply<2, 5, 6>();
      if (is_tall && is_wide) Tiles::template multiply<3, 5, 7>();
    }
    Tiles::template store<0>(sums, stride);
    if (is_wide) Tiles::template store<1>(sums + kTileWords, stride);
    if (is_tall) Tiles::template store<2>(sums + below, stride);
    if (is_tall && is_wide) Tiles::template store<3>(sums + below + kTileWords, stride);
  }
};

}  // namespace anyfer::cpu
