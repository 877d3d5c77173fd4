#pragma once

// Finds where each block begins in a scan, with a thread for each span.
//
// Where a span's first code begins is known only when all before it is decoded. But a decoder that starts at a wrong
// bit soon falls into step with the true codes, and then stays there. So every span is first walked from a guess, and
// then again from where the one before it ended, until no span's entry changes. A segment's first span starts right, so
// by induction all then do. Sums over the spans give each the number and the DC values that it starts from.

#include "backends/jpeg/layout.hpp"

namespace anyfer::jpeg {

/// Photos settle in under ten rounds, and long spans in fewer. In a flat area the codes repeat, and each round may
/// settle just one span. A scan that needs more than this is left to the host, which bounds a device's time.
ANYFER_HOST_DEVICE inline int most_rounds(int scan_bits) { return scan_bits > 8 * (4 << 20) ? 8 : 64; }

/// A code, and the number that follows it.
struct Token {
  bool is_valid;
  int zeros, size;  ///< The two halves of the code's symbol: coefficients to skip, and the number's bits.
  int value;

  /// Whether, after the DC coefficient, it says that the rest of the block is zero.
  ANYFER_HOST_DEVICE bool ends_block() const { return size == 0 && zeros != 15; }
};

/// Reads a scan without its stuffed bytes and markers, in words that have their first bit highest.
class BitReader {
 public:
  ANYFER_HOST_DEVICE BitReader(const uint32_t* words, int bit)
      : words_(words), bit_(bit), window_(uint64_t{words[bit >> 5]} << 32 | words[(bit >> 5) + 1]) {}

  ANYFER_HOST_DEVICE int bit() const { return bit_; }

  /// Always moves on, by less than a word.
  ANYFER_HOST_DEVICE Token read(const HuffmanTable& table) {
    const auto bits = static_cast<uint32_t>(window_ << (bit_ & 31) >> 32);
    const Code code = table.find(bits);
    const int size = code.symbol & 15, word = bit_ >> 5;
    const auto number = static_cast<int>(bits << code.length >> 1 >> (31 - size));
    bit_ += code.length > 0 ? code.length + size : 1;
    if (bit_ >> 5 != word) window_ = window_ << 32 | words_[word + 2];
    return {code.length > 0, code.symbol >> 4, size, 2 * number < 1 << size ? number + 1 - (1 << size) : number};
  }

 private:
  const uint32_t* words_;
  int bit_;
  uint64_t window_;  ///< The word that holds bit_, and the next.
};

/// All that a decoder needs to go on from the start of a code.
struct alignas(8) Position {
  int32_t bit;
  int16_t slot, coefficient;  ///< The block's place in its unit, and the next coefficient's in the block.

  bool operator==(const Position&) const = default;
};

/// How many blocks begin in a part of a segment, and the sums of their DC differences. Those of a guess may wrap.
struct alignas(16) Tally {
  uint32_t blocks, luma, cb, cr;

  ANYFER_HOST_DEVICE Tally operator+(const Tally& other) const {
    return {blocks + other.blocks, luma + other.luma, cb + other.cb, cr + other.cr};
  }
  ANYFER_HOST_DEVICE Tally with_block(int component, uint32_t difference) const {
    return *this +
           Tally{1, component == 0 ? difference : 0, component == 1 ? difference : 0, component == 2 ? difference : 0};
  }
  ANYFER_HOST_DEVICE uint32_t dc(int component) const { return component == 0 ? luma : component == 1 ? cb : cr; }
};

/// What lets a block be decoded alone.
struct Mark {
  int32_t first_bit, segment_end_bit;
  int32_t previous_dc;
};

struct Walk {
  Position exit;
  Tally tally;
};

/// Goes through the codes that begin in a span, adding to `tally`. With `marks`, the entry must be the true one and the
/// tally that of the segment's earlier spans.
ANYFER_HOST_DEVICE inline Walk walk(const Header& header, const uint32_t* words, const Span& span, Position entry,
                                    Tally tally = {}, Mark* marks = nullptr) {
  const Geometry geometry = header.geometry;
  BitReader reader(words, entry.bit);
  int slot = entry.slot, coefficient = entry.coefficient;
  while (reader.bit() < span.end_bit) {
    const int bit = reader.bit(), component = geometry.component_at(slot);
    const Token token = reader.read(coefficient == 0 ? header.dc[component] : header.ac[component]);
    if (coefficient == 0) {
      const int block = span.segment.first_block + static_cast<int>(tally.blocks);
      // The bits that fill a segment's last byte look like the start of one more block.
      if (marks && block < span.segment.end_block)
        marks[block] = {bit, span.segment.end_bit, static_cast<int32_t>(tally.dc(component))};
      tally = tally.with_block(component, token.value);
    }
    coefficient = coefficient > 0 && token.ends_block() ? kBlockSamples : coefficient + token.zeros + 1;
    if (coefficient >= kBlockSamples) {
      coefficient = 0;
      slot = slot + 1 < geometry.unit_blocks() ? slot + 1 : 0;
    }
  }
  return {{reader.bit(), static_cast<int16_t>(slot), static_cast<int16_t>(coefficient)}, tally};
}

/// Whether a span is the last of a segment that, by the tally at its end, has too few blocks.
ANYFER_HOST_DEVICE inline bool lacks_blocks(const Span& span, const Tally& tally) {
  const Segment& segment = span.segment;
  return span.end_bit == segment.end_bit && segment.first_block + static_cast<int>(tally.blocks) < segment.end_block;
}

}  // namespace anyfer::jpeg
