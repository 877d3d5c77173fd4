#pragma once

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/params/conv_tiling.hpp"

namespace anyfer::cuda {

/// A thread's share of a warp's 16 x kColumns sums. mma.sync and wgmma lay it out alike: sums[4j + 2h + e] is row
/// lane / 4 + 8h and column 8j + 2 (lane % 4) + e. Through channel_of_column, the thread has in each half h and each
/// piece of the columns a run of neighbouring channels.
template <int kColumns, class Sum = float>
struct Sums {
  static constexpr int kPieces = (kColumns + 31) / 32;
  Sum sums[kColumns / 2];

  ANYFER_INLINE void clear() {
#pragma unroll
    for (Sum& sum : sums) sum = 0;
  }

  ANYFER_INLINE void start_at(const float* bias) {
    for_each_piece([&]<int kPiece, int kRun>(int channel) {
      float run[kRun];
      load_constants(run, bias + channel);
#pragma unroll
      for (int i = 0; i < kRun; ++i) sum(kPiece, 0, i) = copy_of(run[i]), sum(kPiece, 1, i) = copy_of(run[i]);
    });
  }

  ANYFER_INLINE void start_at_shared(const float* bias) {
    for_each_piece([&]<int kPiece, int kRun>(int channel) {
      const auto* run = static_cast<const float*>(__builtin_assume_aligned(bias + channel, kVectorBytes));
#pragma unroll
      for (int i = 0; i < kRun; ++i) sum(kPiece, 0, i) = copy_of(run[i]), sum(kPiece, 1, i) = copy_of(run[i]);
    });
  }

  /// Element `index` of a run.
  ANYFER_INLINE Sum& sum(int piece, int half, int index) {
    return sums[16 * piece + index / 2 * 4 + 2 * half + index % 2];
  }

  template <int kPiece, int kRun, class Activate>
  ANYFER_INLINE Halves<kRun> activated(int half, const Activate& activate) {
    float values[kRun];
#pragma unroll
    for (int i = 0; i < kRun; ++i) values[i] = activate(sum(kPiece, half, i));
    return Halves<kRun>::of(values);
  }

  /// Calls visit<piece, length of the run>(the run's first channel among the warp's).
  template <int kPiece = 0, class Visit>
  ANYFER_INLINE static void for_each_piece(const Visit& visit) {
    constexpr int kRun = piece_width(kColumns, kPiece) / 4;
    visit.template operator()<kPiece, kRun>(32 * kPiece + threadIdx.x % 4 * kRun);
    if constexpr (kPiece + 1 < kPieces) for_each_piece<kPiece + 1>(visit);
  }

  /// The same, with the half as a second argument.
  template <class Visit>
  ANYFER_INLINE static void for_each_run(const Visit& visit) {
    for_each_piece([&]<int kPiece, int kRun>(int channel) {
      visit.template operator()<kPiece, kRun>(channel, 0);
      visit.template operator()<kPiece, kRun>(channel, 1);
    });
  }

  /// With a plain copy, the compiler leaves the sums where a vector was loaded or stored, and moves them for each
  /// product.
  ANYFER_INLINE static float copy_of(float value) {
    asm volatile("add.f32 %0, %0, 0f00000000;" : "+f"(value));
    return value;
  }
};

}  // namespace anyfer::cuda
