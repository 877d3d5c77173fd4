#pragma once

// An IntegerConv in the form that kernels take. They see all bytes as unsigned: signed ones have their top bit flipped
// as they are read and written.

#include "backends/cuda/params/images.hpp"

namespace anyfer::cuda {

/// Adding it to a small float rounds that to a whole number, which the sum has in its lowest bits.
constexpr float kRounder = 0x1.8p23F;
constexpr uint32_t kRounderBits = 0x4B400000, kEachByte = 0x01010101;

/// A float holds any sum of so many products of two bytes.
constexpr int kExactFloatDepth = 256;

/// A Quantisation, or by default none. A number's steps are its byte less the zero point.
struct Rounding {
  float scale = 0, inverse = 0;
  float low = 0, high = 0;  ///< Of the steps, plus kRounder. A clamp before the rounding is folded into them.
  uint32_t zero_point = 0;
  uint32_t flip = 0;  ///< The top bit of every byte, if they are signed.

  /// Its steps are the bytes' values as integers.
  ANYFER_HOST_DEVICE static Rounding of_integers(DType dtype) {
    const bool is_signed = dtype == DType::i8;
    return {.scale = 1, .zero_point = is_signed ? 128U : 0, .flip = is_signed ? 128 * kEachByte : 0};
  }

  ANYFER_HOST_DEVICE bool exists() const { return scale != 0; }
  ANYFER_HOST_DEVICE float rounder_plus_steps(float x) const {
    return fminf(fmaxf(fmaf(x, inverse, kRounder), low), high);
  }
  ANYFER_HOST_DEVICE float steps(float x) const { return rounder_plus_steps(x) - kRounder; }
  ANYFER_HOST_DEVICE float rounded(float x) const { return steps(x) * scale; }
};

/// Copies pad an image with zeros, where the zero point is meant. What a sum then lacks depends only on how many taps
/// lie beyond each edge. That is the pixel's border class, which is 0 where all are inside.
struct Borders {
  struct Axis {
    Divisor dilation;
    int extent = 1;
    int before = 0, after = 0;  ///< The most taps beyond each end.

    ANYFER_HOST_DEVICE int classes() const { return (before + 1) * (after + 1); }
    ANYFER_HOST_DEVICE int class_of(int first_tap, int length) const {
      const auto taps = [&](int pixels, int most) {
        const int count = pixels > 0 ? dilation.divide(pixels - 1) + 1 : 0;
        return count < most ? count : most;
      };
      return taps(-first_tap, before) * (after + 1) + taps(first_tap + extent - length, after);
    }
  };

  Axis y, x;
  int classes = 1;

  ANYFER_HOST_DEVICE int class_of(Pixel first_tap, Pixel size) const {
    return y.class_of(first_tap.y, size.y) * x.classes() + x.class_of(first_tap.x, size.x);
  }
};

/// The usual epilogues, with all constants multiplied out. Scales and biases are taken times `table_gain`, and biases
/// plus `table_offset`. With SiLU the sums then are half of its argument. `gain` and `offset` take its result, or the
/// sums' byte, to the output's byte, and the residual's byte adds `residual_gain` times itself.
///
/// Ties go to even before the zero point is added. Adding an even one first makes no difference, and for an odd one the
/// bytes are counted down from 255, which `flip` turns back.
struct QuickForm {
  enum class Kind : uint8_t {
    none,
    linear,
    linear_residual,
    rounded_residual,
    silu,
    silu_residual,
    looked_up,
    looked_up_residual,
    linear_halves,
    silu_halves,
    looked_up_halves,
    clamped_halves  ///< With any roundings, and a residual of bytes before the clamp. It uses none of the fields below.
  };
  static constexpr int kLookupBytes = 512;
  static constexpr float kTiny = 0x1p-24F;  ///< Bytes are read as this times their value.

  Kind kind = Kind::none;
  float table_gain = 1, table_offset = 0;
  float gain = 0, offset = 0, residual_gain = 0;
  uint32_t flip = 0;
  /// Where the sums are rounded, all that follows is a function of their byte. This has it for each of the 256: the
  /// output's byte or half, or before a residual the activation's steps as a half.
  const uint16_t* lookup = nullptr;

  /// Whether a thread stores the runs of two pieces at once: see paired_channel.
  ANYFER_HOST_DEVICE static constexpr bool is_paired(Kind kind) { return kind != Kind::none && !gives_halves(kind); }
  ANYFER_HOST_DEVICE static constexpr bool looks_up(Kind kind) {
    return kind == Kind::looked_up || kind == Kind::looked_up_residual || kind == Kind::looked_up_halves;
  }
  ANYFER_HOST_DEVICE static constexpr bool gives_halves(Kind kind) { return kind >= Kind::linear_halves; }
  ANYFER_HOST_DEVICE static constexpr bool has_residual(Kind kind) {
    return kind == Kind::linear_residual || kind == Kind::rounded_residual || kind == Kind::silu_residual ||
           kind == Kind::looked_up_residual;
  }
};

/// Takes a number to its byte in the same way.
struct ByteLine {
  float gain = 0, offset = 0;
  uint32_t flip = 0;

  static constexpr ByteLine to(const Rounding& bytes) {
    const auto zero_point = static_cast<float>(bytes.zero_point);
    if (bytes.zero_point % 2 == 0) return {bytes.inverse, zero_point, bytes.flip};
    return {-bytes.inverse, UINT8_MAX - zero_point, ~bytes.flip};
  }
};

/// With this, an Epilogue's bias is the first row of a table. The second has the scale of each channel's sums, and any
/// further one has the integers that the sums of a border class start from.
struct Requantisation {
  Rounding input, residual, sums, gate, gated, activated, output;
  QuickForm quick;   ///< For the kernels on tensor cores, where the epilogue is vectorised.
  int channels = 0;  ///< In a row of the table.

  ANYFER_HOST_DEVICE bool exists() const { return input.exists(); }
};

}  // namespace anyfer::cuda
