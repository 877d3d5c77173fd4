#pragma once

// A baseline JPEG image in the form in which a device decodes it. The terms are those of ITU-T T.81: a block is 8x8
// samples of one component, and a unit (its MCU) is the blocks of all components that cover one rectangle.
//
// Also compiled into GPU kernels, as are scan.hpp and samples.hpp.

#include <cstdint>

#include "core/turn.hpp"

namespace anyfer::jpeg {

constexpr int kBlockSide = 8, kBlockSamples = kBlockSide * kBlockSide;
constexpr int kMaxComponents = 3;
constexpr int kMaxCodeBits = 16, kLookupBits = 10;

/// The length is 0 for bits that start no code.
struct alignas(2) Code {
  uint8_t length = 0, symbol = 0;
};

struct HuffmanTable {
  Code short_codes[1 << kLookupBits];  ///< By their first bits.
  /// By length: the first number past its codes, and what takes a code to its index in `symbols`.
  int32_t ends[kMaxCodeBits + 1], offsets[kMaxCodeBits + 1];
  uint8_t symbols[256];

  /// The code with which these 32 bits start.
  ANYFER_HOST_DEVICE Code find(uint32_t bits) const {
    const Code code = short_codes[bits >> (32 - kLookupBits)];
    if (code.length > 0) return code;
    for (int length = kLookupBits + 1; length <= kMaxCodeBits; ++length) {
      const auto number = static_cast<int32_t>(bits >> (32 - length));
      if (number < ends[length]) return {static_cast<uint8_t>(length), symbols[number + offsets[length]]};
    }
    return {};
  }
};

/// Each unit has its blocks of luma row after row, and then, unless the image is grey, one of Cb and one of Cr.
struct Geometry {
  int width = 0, height = 0;  ///< As stored.
  int components = 0;
  int luma_across = 1, luma_down = 1;  ///< Blocks in a unit: 1 or 2 each.
  int units_across = 0, units_down = 0;
  Turn turn;

  ANYFER_HOST_DEVICE int luma_blocks() const { return luma_across * luma_down; }
  ANYFER_HOST_DEVICE int unit_blocks() const { return luma_blocks() + components - 1; }
  ANYFER_HOST_DEVICE int blocks() const { return units_across * units_down * unit_blocks(); }
  /// Of the block at this place in a unit.
  ANYFER_HOST_DEVICE int component_at(int slot) const { return slot < luma_blocks() ? 0 : slot - luma_blocks() + 1; }

  /// Where a sample is among those of all blocks, which lie in the order of the scan. x and y count in its component.
  ANYFER_HOST_DEVICE int sample_index(int component, int x, int y) const {
    const int halves_x = component == 0 ? luma_across - 1 : 0, halves_y = component == 0 ? luma_down - 1 : 0;
    const int column = x / kBlockSide, row = y / kBlockSide;
    const int unit = (row >> halves_y) * units_across + (column >> halves_x);
    const int slot =
        component == 0 ? (row & halves_y) * luma_across + (column & halves_x) : luma_blocks() + component - 1;
    return (unit * unit_blocks() + slot) * kBlockSamples + y % kBlockSide * kBlockSide + x % kBlockSide;
  }
};

/// A coefficient's quantisation step, and its place in the block, row after row.
struct alignas(4) Quantiser {
  uint16_t step = 0, place = 0;
};

struct alignas(16) Header {
  Geometry geometry;
  HuffmanTable dc[kMaxComponents], ac[kMaxComponents];
  Quantiser quantisers[kMaxComponents][kBlockSamples];  ///< In the order of the scan.
};

/// The part of a scan between two restart markers, or all of it.
struct Segment {
  int32_t first_span = 0, end_bit = 0, first_block = 0, end_block = 0;
};

/// One thread's share of a segment. It is cut by length, so it may begin and end in the middle of a code.
struct Span {
  int32_t first_bit = 0, end_bit = 0;
  Segment segment;
};

constexpr int kMaxSpans = 1024;
/// Zeros after a scan. A block that begins at its last bit and has the longest codes is read without a check.
constexpr int kSpareWords = kBlockSamples + 2;

}  // namespace anyfer::jpeg
