// A tiling's time, from what a group asks of a compute unit and from how long it waits. The counts of instructions and
// of cycles are fitted to 2400 timings of YOLOv8n's and ResNet-50's layers on an H100, which they miss by 16% (rms).

#include <algorithm>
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
    default:
      return !limits.has_quick_matrices ? 4 : limits.unit_lanes > 64 ? 0.12 : 0.33;
  }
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
  const double products = depth * params.slots * params.columns, element = method.is_half() ? 2 : 4;
  const double patch_vectors = 1.0 * params.chunks * tiling.patch_pixels() * params.chunk;
  const double runs = 1.0 * params.slots * params.columns / kRun;

  Work work{.instructions = products * instructions_per_product(tiling, limits) +
                            patch_vectors * (params.conv.source.is_vector ? 56 : 180) + 26 * tiling.threads,
            .local_bytes = 26 * patch_vectors + 45 * runs * params.slices,
            .far_bytes = kVectorBytes * (patch_vectors + runs) + depth * params.columns * element,
            .weight_bytes = depth * params.columns * element,
            .waiting_cycles = 370 + 470.0 * params.chunks * batches_of(tiling)};
  if (method.arithmetic == Arithmetic::matrices) {
    work.instructions += runs * (265 + 15 * params.slices);
    work.local_bytes +=
        products * (1.15 / (tiling.across * limits.matrices->n) + 1.45 / (tiling.down * limits.matrices->m));
    work.waiting_cycles += 500 * steps / tiling.steps_at_once;
  } else {
    work.instructions += runs * (method.is_winograd ? 3400 : 570 + 11 * params.slices) + 18 * steps * tiling.threads;
    work.local_bytes += 0.95 * products * element * (1.0 / kRun + 1.0 / tiling.down);
    work.waiting_cycles += 315 * steps + 530.0 * tiling.down / tiling.pixels_at_once;
  }
  return work;
}

/// How many groups a unit holds at once, by its shared memory and its 64K registers.
int resident_groups(const Tiling& tiling, const Limits& limits) {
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
  const double issue_cycles = std::clamp(4 * limits.subgroup_size / limits.unit_lanes, 1, 4);
  const double busy = turns * std::hypot(work.instructions / limits.unit_lanes, work.local_bytes / limits.unit_lanes,
                                         work.far_bytes / 48);
  const double alone = waves * (work.waiting_cycles + 1.43 * issue_cycles * work.instructions / tiling.threads);
  const double cycles = std::max(busy, alone) + 0.3 * std::min(busy, alone);  // Each hides most of the other.
  return kDispatchUs + cycles / kCyclesPerUs + weights_us(tiling, work, waves, limits);
}

}  // namespace anyfer::vulkan
