#include <algorithm>
#include <cmath>

#include "backends/vulkan/offers/conv/tiling.hpp"
#include "backends/vulkan/offers/offers.hpp"

namespace anyfer::vulkan {

double estimate_us(const Tiling& tiling, const Limits& limits) {
  const TiledConv& params = tiling.params;
  const Method method = tiling.method;
  const bool has_matrices = method.arithmetic == Arithmetic::matrices;
  const double steps = 1.0 * params.chunks * tiling.steps(limits);
  const double depth = steps * params.slices * step_vectors(method, limits) * method.vector_length();
  const double products = depth * params.slots * params.columns;
  const double element = method.is_half() ? 2 : 4;
  const double patch_vectors = 1.0 * params.chunks * tiling.patch_pixels() * params.chunk;
  const double runs = params.slots * params.columns / kRun;

  double instructions = patch_vectors * (params.conv.source.is_vector ? (method.is_winograd ? 40 : 25) : 160) +
                        runs * (method.is_winograd ? 4 * 160 : 80 + 12 * params.slices) + 60 * tiling.threads;
  double local_bytes = 32 * patch_vectors + 64 * runs * params.slices;
  if (has_matrices) {
    instructions += products / (limits.has_quick_matrices ? (limits.unit_lanes > 64 ? 8 : 3) : 0.25);
    local_bytes +=
        products * 2 * (1.0 / (tiling.across * limits.matrices->n) + 2.0 / (tiling.down * limits.matrices->m));
  } else {
    const bool is_packed = method.arithmetic == Arithmetic::packed;
    instructions += products * (is_packed ? (limits.has_quick_f16 ? 0.5 : 2) + 0.25 / tiling.steps_at_once
                                          : 1 + (method.is_half() ? 0.125 + 1.0 / tiling.down : 0));
    local_bytes += products * element * (1.0 / kRun + 1.0 / tiling.down) * 0.7;
  }
  const double far_bytes = 16 * patch_vectors + depth * params.columns * element + 16 * runs;
  const double busy = std::hypot(instructions / limits.unit_lanes, local_bytes / limits.unit_lanes, far_bytes / 32);
  const double rounds =
      params.chunks * std::ceil(patch_vectors / params.chunks / tiling.threads / tiling.loads_at_once);
  const double waiting = 600 * (1 + rounds) + (has_matrices ? 300 : 400) * steps / tiling.steps_at_once +
                         0.5 * instructions / tiling.threads * 2;

  const int64_t turns = ceil_div(tiling.groups(), limits.compute_units);
  const int resident =
      std::max(1, std::min(limits.unit_lanes * 1024 / (tiling.shared_vectors * kVectorBytes), 512 / tiling.threads));
  return kDispatchUs + (turns * busy + ceil_div(turns, resident) * waiting) / kCyclesPerUs;
}

}  // namespace anyfer::vulkan
