#pragma once

namespace anyfer::cuda {

constexpr int kMultiprocessorRegisters = 1 << 16;
constexpr int kReservedSharedBytes = 1024;  ///< The driver's part of each block's.

/// What the choice of a kernel depends on. It needs no GPU, so host tests reach every generation's choices.
struct Limits {
  int architecture = 0;  ///< Of the kernels in use, which may be older than the GPU.
  int multiprocessors = 0;
  int shared_bytes = 0;                  ///< The most that one block may have.
  bool has_programmatic_launch = false;  ///< Whether a kernel may start while the one before it still runs.
  int multiprocessor_shared_bytes = 0;   ///< For all its blocks, each of which takes 1 KB more than it asks for.
  int multiprocessor_threads = 0;
  bool emulates_tensor_cores = false;
  bool lists_only_cheapest = false;  ///< Whether a family may leave out the offers that another of its own beats.
  bool has_slow_halves = false;      ///< Compute capability 6.1 does f16 at a 64th of the rate of f32.

  bool has_tensor_cores() const { return architecture >= 75 && !emulates_tensor_cores; }
  bool has_tf32() const { return architecture >= 80; }
  bool has_wgmma() const { return architecture == 90; }
};

}  // namespace anyfer::cuda
