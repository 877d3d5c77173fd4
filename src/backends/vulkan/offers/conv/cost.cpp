// A tiling's time, from what a group asks of a compute unit and from how long it waits. The counts of instructions and
// of cycles are fitted to 2400 timings of YOLOv8n's and ResNet-50's layers on an H100, which they miss by 16% (rms).
// Those of conv_broadcast are not fitted: they are counted in what Mesa compiles for Intel's GPUs. Nor are those of
// the dot product.

#include <algorithm>
#include <bit>
#include <cmath>

#include "backends/vulkan/offers/conv/tiling.hpp"
#include "backends/vulkan/offers/offers.hpp"

namespace anyfer::vulkan {
namespace {

/// Of one group.
struct Work {
  double instructions = 0;  ///< Of all its threads.
  double local_bytes = 0;   ///< Through shared memory and the nearest cache.
  double far_bytes = 0;
  double weight_bytes = 0;
  double waiting_cycles = 0;
};

double instructions_per_product(const Tiling& tiling, const Limits& limits) {
  switch (tiling.method.arithmetic) {
    case Arithmetic::floats:
      return 0.81;
    case Arithmetic::halves:
      return 0.94 + 1.0 / tiling.down;
    case Arithmetic::packed:
      return (limits.has_quick_f16 ? 0.64 : 2) + 0.25 / tiling.steps_at_once;
    case Arithmetic::dots:
      return limits.has_quick_dots ? 0.3 : 4;
    default:
      return !limits.has_quick_matrices ? 4 : limits.unit_lanes > 64 ? 0.12 : 0.33;
  }
}

/// A step also loads and unpacks its vectors, and packed sums are cleared, widened and added.
double broadcast_instructions(const Tiling& tiling, const Limits& limits) {
  const double sums = tiling.down * tiling.across * kRun, vectors = tiling.down + ceil_div(tiling.across, 2);
  const bool is_packed = tiling.method.arithmetic == Arithmetic::packed;
  const double product = tiling.method.arithmetic == Arithmetic::dots ? (limits.has_quick_dots ? 0.25 : 4)
                         : !is_packed                                 ? 1
                         : limits.has_quick_f16                       ? 0.5
                                                                      : 2;
  const int steps = tiling.steps(limits);
  const double step = sums * tiling.method.vector_length() * product + vectors * (tiling.method.is_half() ? 12 : 4) + 8;
  const double chunk = steps * step + (is_packed ? 2.5 * sums * ceil_div(steps, tiling.steps_at_once) : 0) + 40;
  return chunk * tiling.params.chunks * tiling.threads;
}

/// How often a thread waits for a part of the patch, in each chunk.
int64_t batches_of(const Tiling& tiling) {
  const int pixels = tiling.patch_pixels(), chunk = tiling.params.chunk;
  if (tiling.method.is_winograd) return ceil_div(4 * tiling.params.slots * chunk, tiling.threads);
  return tiling.takes_pixels() ? ceil_div(pixels, tiling.threads) * ceil_div(chunk, tiling.loads_at_once)
                               : ceil_div(pixels * chunk, tiling.loads_at_once * tiling.threads);
}

Work work_of(const Tiling& tiling, const Limits& limits) {
  const TiledConv& params = tiling.params;
  const Method method = tiling.method;
  const double steps = 1.0 * params.chunks * tiling.steps(limits);
  const double depth = steps * params.slices * step_vectors(method, limits) * method.vector_length();
  const double products = depth * params.slots * params.columns, element = 1.0 * kVectorBytes / method.vector_length();
  const double patch_vectors = 1.0 * params.chunks * tiling.patch_pixels() * params.chunk;
  const double runs = 1.0 * params.slots * params.columns / kRun;

  const double patch_instructions = params.conv.source.is_vector            ? 56
                                    : method.arithmetic == Arithmetic::dots ? 360
                                                                            : 180;
  const double loop_instructions =
      method.broadcasts ? broadcast_instructions(tiling, limits) : products * instructions_per_product(tiling, limits);
  Work work{.instructions = loop_instructions + patch_vectors * patch_instructions + 26 * tiling.threads,
            .local_bytes = 26 * patch_vectors + 45 * runs * params.slices,
            .far_bytes = kVectorBytes * (patch_vectors + runs) + depth * params.columns * element,
            .weight_bytes = depth * params.columns * element,
            .waiting_cycles = 370 + 470.0 * params.chunks * batches_of(tiling)};
  if (method.arithmetic == Arithmetic::matrices) {
    work.instructions += runs * (265 + 15 * params.slices);
    work.local_bytes +=
        products * (1.15 / (tiling.across * limits.matrices->n) + 1.45 / (tiling.down * limits.matrices->m));
    work.waiting_cycles += 500 * steps / tiling.steps_at_once;
  } else if (method.broadcasts) {
    work.instructions += runs * (150 + 40 * (params.slices - 1));
    work.local_bytes += steps * tiling.threads * kVectorBytes * (tiling.down + tiling.across);
    // A chunk of less than a cache line of each pixel fetches the line all the same.
    if (params.chunks > 1 && params.conv.source.is_vector)
      work.far_bytes += patch_vectors * std::max(0, 64 / params.chunk - kVectorBytes);
    work.waiting_cycles += 315 * steps;
  } else {
    work.instructions += runs * (method.is_winograd ? 3400 : 570 + 11 * params.slices) + 18 * steps * tiling.threads;
    work.local_bytes += 0.95 * products * element * (1.0 / kRun + 1.0 / tiling.down);
    work.waiting_cycles += 315 * steps + 530.0 * tiling.down / tiling.pixels_at_once;
  }
  return work;
}

/// How many groups a unit holds at once, by its shared memory and its 64K registers.
int resident_groups(const Tiling& tiling, const Limits& limits) {
  if (tiling.method.broadcasts) {
    constexpr int kUnitSubgroups = 112, kUnitSharedBytes = 64 << 10;  // Sixteen of Intel's execution units.
    const int bytes = std::bit_ceil(tiling.shared_vectors * unsigned{kVectorBytes});  // As they deal it out.
    return std::max(1, std::min(kUnitSharedBytes / bytes, kUnitSubgroups * limits.broadcast_lanes / tiling.threads));
  }
  int registers = tiling.least_registers(limits);
  if (tiling.method.arithmetic == Arithmetic::matrices)
    registers += (tiling.steps_at_once - 1) * tiling.across * limits.matrices->lane_elements / 2;
  return std::max(1, std::min(limits.unit_lanes * 1024 / (tiling.shared_vectors * kVectorBytes),
                              (64 << 10) / (registers * tiling.threads)));
}

/// Weights come from memory once if the cache holds them, and else once for each wave of groups. A cache is taken to
/// hold what the memory gives in 40 us.
double weights_us(const Tiling& tiling, const Work& work, int64_t waves, const Limits& limits) {
  const int64_t blocks = int64_t{tiling.params.conv.groups} * tiling.params.column_tiles;
  const double once_us = work.weight_bytes * blocks / limits.bytes_per_us;
  return once_us < 40 ? once_us : once_us * std::min(waves, tiling.groups() / blocks);
}

}  // namespace

double estimate_us(const Tiling& tiling, const Limits& limits) {
  const Work work = work_of(tiling, limits);
  const int64_t turns = ceil_div(tiling.groups(), limits.compute_units);
  const int64_t waves = ceil_div(turns, resident_groups(tiling, limits));
  // AMD's units spread a subgroup's instruction over several cycles, so few threads cannot keep one busy.
  // Intel's need about four subgroups of 16 to each 8 lanes.
  const double issue_cycles =
      tiling.method.broadcasts ? 4 : std::clamp(4 * limits.subgroup_size / limits.unit_lanes, 1, 4);
  const double busy = turns * std::hypot(work.instructions / limits.unit_lanes, work.local_bytes / limits.unit_lanes,
                                         work.far_bytes / 48);
  // Its units hold many small groups, of which a new one starts as soon as one ends.
  const double rounds = tiling.method.broadcasts ? std::max(1.0, 1.0 * turns / resident_groups(tiling, limits)) : waves;
  const double alone = rounds * (work.waiting_cycles + 1.43 * issue_cycles * work.instructions / tiling.threads);
  const double cycles = std::max(busy, alone) + 0.3 * std::min(busy, alone);  // Each hides most of the other.
  // On Intel's GPUs only timing may choose matrices, even for a layer so small that the products hardly count.
  const bool is_doubtful = tiling.method.arithmetic == Arithmetic::matrices && limits.broadcast_lanes > 0;
  return kDispatchUs + (is_doubtful ? 4 : 1) * cycles / kCyclesPerUs + weights_us(tiling, work, waves, limits);
}

}  // namespace anyfer::vulkan
