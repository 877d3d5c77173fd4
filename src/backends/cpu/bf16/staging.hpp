#pragma once

#include "backends/cpu/bf16/routines.hpp"
#include "backends/cpu/kernels/images.hpp"

namespace anyfer::cpu {

/// A convolution's input as bf16 with its padding written out, so that the windows of consecutive outputs are evenly
/// spaced, also from one row or image to the next. A tile can then load any 16 of them.
///
/// A slot is the place of a window. Rows and images end in a few slots that belong to no output. Input rows are dealt
/// out to as many phases as the vertical stride. The memory is [phase][chunk][pixel][kChunk] where the channels are
/// whole chunks, and else [phase][pixel][channel], in which a chunk runs on through neighbouring taps.
class Staging {
 public:
  /// Which of a filter's weights meet the elements of a chunk. The elements that meet none get zeros.
  struct Chunk {
    int64_t row, column, channel;  ///< Of the first element.
    int64_t length;                ///< The elements that belong to the window.
  };

  Staging(const Conv& conv, const Step& step);

  int64_t slots() const { return slots_; }
  /// Elements from one pixel to the next, and from one slot to the next.
  int64_t pitch() const { return pitch_; }
  int64_t slot_step() const { return x_.stride * pitch_; }
  /// The memory that a band of so many slots takes.
  int64_t elements(int64_t band) const { return phases_ * planes_ * plane_elements(band); }

  std::vector<Chunk> chunks() const;
  /// From a slot to the chunk, in the memory for such a band.
  int64_t offset_of(const Chunk& chunk, int64_t band) const;

  /// Writes all that whole tiles of these slots read. They are at most a band.
  void fill(const Bf16Routines& routines, const float* input, Span slots, int64_t band, Bf16* to) const;
  /// The input that these slots are the first to read.
  Region upcoming(const float* input, Span slots) const;

  /// Calls visit(first slot, its output, count) for the outputs among the slots, in runs of evenly spaced pixels.
  template <class Visit>
  void for_each_run(Span slots, bool are_outputs_even, const Visit& visit) const {
    const bool is_one_run = are_outputs_even && slots_ == output_.pixels();
    for (int64_t slot = slots.begin; slot < slots.end;) {
      const int64_t row = slot / row_slots_;
      const Position at{row / image_rows_, row % image_rows_, slot % row_slots_};
      if (is_one_run) return visit(slot, at, slots.size());
      if (output_.contains(at)) visit(slot, at, std::min(output_.width - at.x, slots.end - slot));
      slot += row_slots_ - at.x;
    }
  }

 private:
  int64_t pixels_for(int64_t slots) const { return round_up(slots, kTileSide) * x_.stride + reach_; }
  int64_t plane_elements(int64_t band) const { return round_up(pixels_for(band) * pitch_, kChunk) + kChunk; }

  ImageLayout input_, output_;
  Window y_, x_;
  bool is_planar_;
  int64_t pitch_, planes_, phases_;
  int64_t row_slots_, row_pixels_, image_rows_, slots_;
  int64_t reach_;  ///< Pixels that a slot's chunks read.
};

}  // namespace anyfer::cpu
