#include "backends/cpu/int8/tiles.hpp"

#include <gtest/gtest.h>

#include <cstring>
#include <random>

namespace anyfer::cpu {
namespace {

/// AMX's registers and instructions, as Intel's manual describes them.
struct EmulatedTiles {
  static constexpr int rows_of(int tile) { return tile < 6 ? kPixelRows : kTileWords; }
  static inline int32_t tiles[8][kTileWords][kTileWords];

  template <int kTile>
  static void load(const void* from, int64_t stride) {
    for (int row = 0; row < rows_of(kTile); ++row)
      std::memcpy(tiles[kTile][row], static_cast<const char*>(from) + row * stride, kTileBytes);
  }

  template <int kTile>
  static void store(void* to, int64_t stride) {
    for (int row = 0; row < rows_of(kTile); ++row)
      std::memcpy(static_cast<char*>(to) + row * stride, tiles[kTile][row], kTileBytes);
  }

  template <int kSums, int kPixels, int kWeights>
  static void multiply() {
    for (int row = 0; row < kPixelRows; ++row) {
      for (int k = 0; k < kTileWords; ++k) {
        for (int column = 0; column < kTileWords; ++column)
          tiles[kSums][row][column] += dot(tiles[kPixels][row][k], tiles[kWeights][k][column]);
      }
    }
  }

  static void copy(const uint8_t* from, int64_t bytes, uint8_t* to) { std::memcpy(to, from, bytes); }

  static int32_t dot(int32_t pixels, int32_t weights) {
    int32_t sum = 0;
    for (int bit = 0; bit < 32; bit += 8)
      sum += static_cast<uint8_t>(pixels >> bit) * static_cast<int8_t>(weights >> bit);
    return sum;
  }
};

/// After every `even_rows` rows there is a gap, as at the end of an image's row. No buffer is longer than it must be.
void expect_exact(int rows, int even_rows, int segment_count, int words, int width) {
  SCOPED_TRACE(::testing::Message() << rows << " rows, " << segment_count << " segments of " << words);
  std::mt19937 random(1);
  std::vector<int32_t> offsets(kIntegerStrip), segments(segment_count), start(width);
  for (int row = 0; row < kIntegerStrip; ++row)
    offsets[row] = row < rows ? 20 * row + 7 * (row / even_rows) : offsets[row - 1];
  for (int segment = 0; segment < segment_count; ++segment) segments[segment] = 333 * segment;
  std::vector<uint8_t> input(offsets.back() + segments.back() + words * kWordBytes);
  std::vector<int32_t> weights(round_up(segment_count * words, kTileWords) * width), sums(kIntegerStrip * width);
  std::ranges::generate(input, std::ref(random));
  std::ranges::generate(weights, std::ref(random));
  std::ranges::generate(start, [&] { return random() % 1000; });

  TileProduct<EmulatedTiles>::multiply(
      {input.data(), offsets.data(), rows, segments.data(), segment_count, words, weights.data(), start.data(), width},
      sums.data());
  for (int i = 0; i < round_up(rows, 4) * width; ++i) {
    int32_t expected = start[i % width];
    for (int k = 0; k < segment_count * words; ++k) {
      int32_t word = 0;
      std::memcpy(&word, &input[offsets[i / width] + segments[k / words] + k % words * kWordBytes], kWordBytes);
      expected += EmulatedTiles::dot(word, weights[k * width + i % width]);
    }
    ASSERT_EQ(sums[i], expected) << "sum " << i;
  }
}

TEST(IntegerTiles, ReadEvenRowsInPlace) {
  expect_exact(24, 24, 1, 16, 64);
  expect_exact(12, 24, 3, 96, 48);
}

TEST(IntegerTiles, GatherUnevenRowsAndRaggedSegments) {
  expect_exact(24, 7, 3, 48, 32);
  expect_exact(13, 24, 3, 3, 16);
  expect_exact(1, 24, 1, 300, 48);
  expect_exact(24, 24, 7, 45, 64);
}

}  // namespace
}  // namespace anyfer::cpu
