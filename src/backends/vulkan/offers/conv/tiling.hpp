#pragma once

// The ways to cut a convolution into tiles for conv_tiled.comp, conv_broadcast.comp and conv_matrix.comp.

#include "backends/vulkan/limits.hpp"
#include "backends/vulkan/params/params.hpp"

namespace anyfer::vulkan {

enum class Arithmetic : uint8_t {
  floats,  ///< f32 throughout.
  halves,  ///< f16 in memory, f32 in the multiplier.
  packed,  ///< Pairs of f16 in the multiplier, for a few steps at a time.
  matrices,
  dots,  ///< Of four signed bytes, into integers.
};

struct Method {
  Arithmetic arithmetic = Arithmetic::floats;
  bool is_winograd = false;
  bool broadcasts = false;  ///< Whether it is for conv_broadcast.comp.

  bool is_half() const { return arithmetic != Arithmetic::floats && arithmetic != Arithmetic::dots; }
  int vector_length() const { return arithmetic == Arithmetic::dots ? 16 : is_half() ? 8 : 4; }
};

/// The shaders' comments say what each number means.
struct Tiling {
  Method method;
  TiledConv params;
  int threads = 0;
  int down = 0, across = 1;  ///< Of a subgroup, in matrices; or of a thread, in slots and runs.
  int steps_at_once = 1;
  int loads_at_once = 1;
  int pixels_at_once = 1;
  int shared_vectors = 0;
  double estimated_us = 0;

  int64_t groups() const;
  int patch_pixels() const;
  /// Of a thread that has one step in flight.
  int least_registers(const Limits& limits) const;
  /// Whether a thread loads whole pixels of the patch.
  bool takes_pixels() const;
  /// Of one slice, in one chunk.
  int steps(const Limits& limits) const;
};

/// Of a chunk in conv_broadcast.comp, which keeps a word of shared memory for each.
constexpr int kMostBroadcastSteps = 256;

/// The vectors of depth in one step.
int step_vectors(Method method, const Limits& limits);

/// All that fit the device, with the lowest estimate first.
std::vector<Tiling> tilings_of(const Sliding& conv, Method method, const Limits& limits);

double estimate_us(const Tiling& tiling, const Limits& limits);

}  // namespace anyfer::vulkan
