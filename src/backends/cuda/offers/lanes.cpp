#include "backends/cuda/params/lanes.hpp"

#include <algorithm>
#include <bit>

#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

static_assert(static_cast<int>(Lanes::Kind::standardising) == static_cast<int>(LaneKind::standardising));

int power_of_two_from(int64_t at_least) { return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(at_least))); }

Lanes& lanes_in(Lanes& params) { return params; }
Lanes& lanes_in(NormalisedRows& params) { return params.lanes; }

template <class Params>
auto preparer_of(const LaneWork& work, const Params& params) {
  return [=](WeightStore& store) -> Binder {
    const auto scale = work.scale ? store.plain(*work.scale) : nullptr;
    const auto shift = work.shift ? store.plain(*work.shift) : nullptr;
    return [=](const Bindings& bindings) {
      Params bound = params;
      Lanes& lanes = lanes_in(bound);
      lanes.input.data = pointer_to(bindings.inputs[0]);
      bind_output(lanes.output, bindings);
      lanes.scale = weights_in<float>(scale);
      lanes.shift = weights_in<float>(shift);
      return bytes_of(bound);
    };
  };
}

Offer lanes_offer(const LaneWork& work, Lanes params, const char* function, int parts, bool parts_are_neighbours,
                  double estimated_us) {
  params.part_bits = std::countr_zero<unsigned>(parts);
  params.distance_bits = parts_are_neighbours ? 0 : std::countr_zero<unsigned>(kLaneThreads / parts);
  return {{"lanes", function, ceil_div(params.lanes.count, kLaneThreads / parts), kLaneThreads,
           kLaneThreads * sizeof(float)},
          text(" {} {}", parts, parts_are_neighbours ? "along" : "across"),
          estimated_us,
          preparer_of(work, params)};
}

// clang-format off
ANYFER_COSTS(AbreastCosts, launch, byte, block, trip, line);

constexpr AbreastCosts kAbreastCosts{.launch = 0.329, .byte = 2.2e-07, .block = 0.385, .trip = 0.547, .line = 0.000903};
// clang-format on

/// `views` are those of the lanes' starts, in the input and in the output.
void add_abreast_offers(Offers& offers, const Step& step, const LaneWork& work, Lanes params,
                        const std::vector<View>& views, const Limits& limits) {
  const int last = static_cast<int>(views[0].shape.size()) - 1;
  const bool squares = work.kind == LaneKind::norm || work.kind > LaneKind::normalise;
  if ((work.kind != LaneKind::sum && work.kind != LaneKind::mean && !squares) || params.input.dtype != DType::f16 ||
      !has_runs(views[0], last, kVectorHalves) || params.input_stride % kVectorHalves != 0) {
    return;
  }
  Shape vectors = views[0].shape;
  vectors.back() /= kVectorHalves;
  params.lanes = loop_over(vectors);
  params.abreast_stride = params.output.strides[0];
  params.input.strides[0] *= kVectorHalves;
  params.output.strides[0] *= kVectorHalves;
  for (const int abreast : {2, 8, kWarpThreads}) {
    const int parts = kLaneThreads / abreast;
    Offer& offer = offers.emplace_back(
        lanes_offer(work, params, squares ? "lanes_abreast_squares" : "lanes_abreast", parts, false, 0));
    offer.launch.shared_bytes *= (squares ? 2 : 1) * kVectorHalves;
    const double blocks = ceil_div(offer.launch.blocks, limits.multiprocessors),
                 trips = ceil_div(params.length, 8 * parts);
    const double lines =
        1.0 * params.length * ceil_div(abreast, std::min<int64_t>(vectors.back(), 8));  // Of the cache, for a block.
    offer.cost =
        CostFormula::of("kAbreastCosts", kAbreastCosts, [=, bytes = operand_bytes(step)](const AbreastCosts& cost) {
          return cost.launch +
                 overlapped(trips * cost.trip + blocks * (cost.block + lines * cost.line), bytes * cost.byte);
        });
    offer.estimated_us = offer.cost.us();
  }
}

void add_row_offers(Offers& offers, const Step& step, const LaneWork& work, const Lanes& lanes, const Limits& limits) {
  constexpr double kSavedUs = 0.6;  // Against the kernels that serve every kind.
  const int vectors = lanes.length / kVectorHalves;
  const int team = vectors <= kWarpThreads ? power_of_two_from(vectors) : round_up(vectors, kWarpThreads);
  if (work.kind != LaneKind::normalise || !lanes.has_vector_output || team > kMaxRowThreads) return;
  const bool fills_gpu = int64_t{lanes.lanes.count} * team > limits.multiprocessors * kMaxRowThreads;
  for (const auto& [rows, threads] : {std::pair{1, 128}, {1, kMaxRowThreads}, {kMaxRowsAtOnce, 128}}) {
    const NormalisedRows params{lanes, Divisor::of(team), std::max(threads / team, 1)};
    const Launch launch{"normalise",
                        text("normalise_rows_{}", rows),
                        ceil_div(lanes.lanes.count, rows * params.block_teams),
                        params.block_teams * team,
                        static_cast<int>(kMaxRowThreads / kWarpThreads * rows * 2 * sizeof(float)),
                        offsetof(NormalisedRows, is_backwards)};
    offers.push_back({launch, text(" {} threads", threads),
                      streaming_us(step, fills_gpu == (rows > 1) ? 1.1 : 0.8) - (rows == 1 || fills_gpu) * kSavedUs,
                      preparer_of(work, params)});
  }
}

}  // namespace

Offers offer_lanes(const Step& step, const Limits& limits) {
  const std::optional<LaneWork> work = lane_work_of(step);
  if (!work) return {};
  const Operand &input = step.inputs[0], &output = step.output;
  const int axis = work->axis;
  const std::vector<View> views = simplify_together({without_axis(input.view, axis), without_axis(output.view, axis)});
  const Lanes params{.kind = static_cast<Lanes::Kind>(work->kind),
                     .has_vector_output = output.dtype == DType::f16 && has_runs(output.view, axis, kVectorHalves),
                     .lanes = loop_over(views[0].shape),
                     .input = strided(input.dtype, views[0]),
                     .output = strided(output.dtype, views[1]),
                     .length = static_cast<int>(input.shape()[axis]),
                     .input_stride = static_cast<int>(input.view.strides[axis]),
                     .output_stride = static_cast<int>(output.view.strides[axis]),
                     .epsilon = work->epsilon,
                     .activation = work->activation};

  // A lane is split until the GPU is full, but a thread keeps a few elements, and neighbours read whole sectors.
  const bool is_contiguous = params.input_stride == 1;
  const int filling = power_of_two_from(ceil_div(limits.multiprocessors * 1024, params.lanes.count));
  const int most = std::min(power_of_two_from(ceil_div(params.length, 4)), kLaneThreads);
  const int widest_across = kLaneThreads / std::min(power_of_two_from(params.lanes.count), 8);
  Offers offers{lanes_offer(*work, params, "lanes_streamed", std::min(most, std::max(filling, kWarpThreads)), true,
                            streaming_us(step, is_contiguous ? 0.4 : 0.1)),
                lanes_offer(*work, params, "lanes_streamed", std::min({most, filling, widest_across}), false,
                            streaming_us(step, is_contiguous ? 0.1 : 0.4))};
  const size_t streamed = offers.size();
  add_abreast_offers(offers, step, *work, params, views, limits);
  if (offers.size() > streamed)
    offers.erase(offers.begin(), offers.begin() + streamed);  // Their estimates know no latency.
  if (input.dtype != DType::f16 || !has_runs(input.view, axis, kVectorHalves)) return offers;
  add_row_offers(offers, step, *work, params, limits);
  if (work->activation.kind != Activation::Kind::none) return offers;
  if (params.length > kLaneThreads * kMaxHeldVectors * kVectorHalves)
    offers.push_back(lanes_offer(*work, params, "lanes_vectors", kLaneThreads, true, streaming_us(step, 0.6)));
  for (const auto& [function, held] : {std::pair{"lanes_held_2", 2}, {"lanes_held_4", kMaxHeldVectors}}) {
    const int parts = power_of_two_from(ceil_div(params.length, held * kVectorHalves));
    const double efficiency = held == 2 && parts <= kWarpThreads ? 0.9 : 0.8 - 0.1 * (parts > kWarpThreads);
    if (parts <= kLaneThreads)
      offers.push_back(lanes_offer(*work, params, function, parts, true, streaming_us(step, efficiency)));
  }
  return offers;
}

}  // namespace anyfer::cuda
