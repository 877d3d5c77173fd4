#include <algorithm>
#include <bit>

#include "backends/vulkan/offers/offers.hpp"
#include "backends/vulkan/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

constexpr int kThreads = 256;

int power_of_two_from(int64_t at_least) { return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(at_least))); }

Offer lanes_offer(const LaneWork& work, Lanes params, int parts, bool parts_are_neighbours, double estimated_us) {
  params.parts = parts;
  params.part_distance = parts_are_neighbours ? 1 : kThreads / parts;
  return {"lanes",
          {"lanes",
           words_of(params),
           ceil_div(params.loop.count, kThreads / parts),
           kThreads,
           {},
           kThreads * sizeof(float)},
          estimated_us,
          text(" {} {}", parts, parts_are_neighbours ? "along" : "across"),
          [work](WeightStore& store) {
            return Weights{work.scale ? store.plain(*work.scale) : nullptr,
                           work.shift ? store.plain(*work.shift) : nullptr};
          }};
}

}  // namespace

Offers offer_lanes(const Step& step, const Limits& limits) {
  const std::optional<LaneWork> work = lane_work_of(step);
  if (!work) return {};
  const Operand &input = step.inputs[0], &output = step.output;
  const int axis = work->axis;
  const std::vector<View> views = simplify_together({without_axis(input.view, axis), without_axis(output.view, axis)});
  Lanes params{.kind = static_cast<int>(work->kind),
               .loop = loop_over(views[0].shape),
               .source = strided(input.dtype, views[0]),
               .target = strided(output.dtype, views[1]),
               .extent = static_cast<int>(input.shape()[axis]),
               .run = has_runs(input.view, axis, kRun) ? kRun : 1,
               .epsilon = work->epsilon,
               .activation = static_cast<int>(work->activation.kind),
               .alpha = work->activation.alpha,
               .beta = work->activation.beta};
  params.source.step = stride_of(input.view, axis);
  params.target.step = stride_of(output.view, axis);
  params.target.is_vector = params.run == kRun && has_runs(output.view, axis, kRun);

  // A lane is split until the GPU is full, but a thread keeps a few loads, and neighbours read whole cache lines.
  const bool is_contiguous = params.source.step == 1;
  const int filling = power_of_two_from(ceil_div(limits.compute_units * limits.unit_lanes * 8, params.loop.count));
  const int most = std::min(power_of_two_from(ceil_div(params.extent, params.run == kRun ? 2 * kRun : 4)), kThreads);
  const int widest_across = kThreads / std::min(power_of_two_from(params.loop.count), 8);
  return {lanes_offer(*work, params, std::min(most, std::max(filling, 16)), true,
                      time_us(step, limits, is_contiguous ? 0.4 : 0.1)),
          lanes_offer(*work, params, std::min({most, filling, widest_across}), false,
                      time_us(step, limits, is_contiguous ? 0.1 : 0.4))};
}

}  // namespace anyfer::vulkan
