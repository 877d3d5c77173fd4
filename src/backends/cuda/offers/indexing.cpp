#include "backends/cuda/params/indexing.hpp"

#include <algorithm>

#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"

namespace anyfer::cuda {
namespace {

Loop loop_over_lanes(const Operand& operand, int axis) { return loop_over(without_axis(operand.view, axis).shape); }

Offers gather_offers(const Step& step, int axis) {
  const View& data = step.inputs[0].view;
  const DType dtype = step.output.dtype;
  std::vector<View> views = gather_views(step, axis);
  const auto offer = [&](const char* function, int stride, double efficiency) -> Offer {
    const Gathering params{loop_over(views[0].shape),     strided(dtype, views[0]),           strided(dtype, views[1]),
                           strided(DType::i64, views[2]), static_cast<int>(data.shape[axis]), stride};
    return {{"indexing", function, ceil_div(params.loop.count, kGatherThreads), kGatherThreads},
            "",
            streaming_us(step, efficiency),
            without_weights([=](const Bindings& bindings) {
              Gathering bound = params;
              bind_output(bound.output, bindings);
              bound.data.data = pointer_to(bindings.inputs[0]);
              bound.indices.data = pointer_to(bindings.inputs[1]);
              return bytes_of(bound);
            })};
  };
  Offers offers{offer("gather", stride_of(data, axis), 0.3)};
  const int last = static_cast<int>(views[0].shape.size()) - 1, length = kVectorBytes / size_of(dtype);
  if (!has_runs(views[0], last, length) || !has_runs(views[1], last, length) || views[2].strides[last] != 0 ||
      stride_of(data, axis) % length != 0 || data.offset % length != 0) {
    return offers;
  }
  for (View& view : std::span(views).first(2)) view = in_vectors(view, length);
  offers.push_back(offer("gather_vectors", stride_of(data, axis) / length, 1));
  return offers;
}

Offer scatter_offer(const Step& step, const Scatter& op) {
  const Scattering params{loop_over_lanes(step.output, op.axis),
                          Divisor::of(ceil_div(step.output.shape()[op.axis], kScatterSegment)),
                          lanes_of(step.output, op.axis),
                          lanes_of(step.inputs[0], op.axis),
                          lanes_of(step.inputs[1], op.axis),
                          lanes_of(step.inputs[2], op.axis),
                          op.combine};
  return {{"indexing", "scatter", int64_t{params.lanes.count} * params.segments.value, kWarpThreads},
          "",
          streaming_us(step, 0.02),
          without_weights([=](const Bindings& bindings) {
            Scattering bound = params;
            bind_output(bound.output.starts, bindings);
            bound.data.starts.data = pointer_to(bindings.inputs[0]);
            bound.indices.starts.data = pointer_to(bindings.inputs[1]);
            bound.updates.starts.data = pointer_to(bindings.inputs[2]);
            return bytes_of(bound);
          })};
}

Offers top_k_offers(const Step& step, int axis, const Limits& limits) {
  Ranking params{loop_over_lanes(step.output, axis), lanes_of(step.output, axis), lanes_of(step.inputs[0], axis)};
  const int64_t lanes = params.lanes.count, length = params.input.length;
  params.lane_blocks = Divisor::of(std::clamp<int64_t>(limits.multiprocessors / lanes, 1, kWarpThreads));
  const auto offer = [&](const char* function, int64_t blocks, int threads, int shared_bytes,
                         double efficiency) -> Offer {
    return {{"indexing", function, blocks, threads, shared_bytes},
            "",
            streaming_us(step, efficiency),
            without_weights([=](const Bindings& bindings) {
              Ranking bound = params;
              bind_output(bound.output.starts, bindings);
              bound.input.starts.data = pointer_to(bindings.inputs[0]);
              return bytes_of(bound);
            })};
  };
  constexpr int kScratchBytes = sizeof(RankingScratch<kTopKBatch>), kShortLane = 128;
  Offers offers{offer("top_k", lanes, length > 2048 ? 1024 : 256, kScratchBytes, 0.002)};
  if (length <= kShortLane) {
    offers.push_back(offer("top_k_short", ceil_div(lanes * length, kGatherThreads), kGatherThreads, 0, 0.02));
  } else if (params.output.length <= kMaxSharedRankingCount && lanes <= limits.multiprocessors) {
    offers.push_back(
        offer("top_k_shared", lanes * params.lane_blocks.value, kSharedRankingThreads, kScratchBytes, 0.006));
  }
  return offers;
}

}  // namespace

Offers offer_indexing(const Step& step, const Limits& limits) {
  if (const auto* op = step.as<Gather>()) return gather_offers(step, op->axis);
  if (const auto* op = step.as<Scatter>()) return {scatter_offer(step, *op)};
  if (const auto* op = step.as<TopK>()) return top_k_offers(step, op->axis, limits);
  return {};
}

}  // namespace anyfer::cuda
