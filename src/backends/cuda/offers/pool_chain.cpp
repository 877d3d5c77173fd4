#include <algorithm>
#include <ranges>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"
#include "backends/cuda/params/windows.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

// clang-format off
ANYFER_COSTS(PoolChainCosts, launch, byte, pass, tap, lone_turn, access);

constexpr PoolChainCosts kPoolChainCosts{
    .launch = 1.12, .byte = 3.66e-07, .pass = 0.0322, .tap = 0.00112, .lone_turn = 0.152, .access = 0.000539};
constexpr PoolChainCosts kSmallPoolChainCosts{
    .launch = 0.962, .byte = 6.57e-07, .pass = 0.0292, .tap = 0.00135, .lone_turn = 0.0196, .access = 0.000848};
// clang-format on

}  // namespace

RegionOffers offer_pool_chain(const Step& region, const Limits& limits) {
  const auto* first = region.parts[0].as<Pool>();
  if (!is_linear(region) || !std::ranges::all_of(region.parts, [](const Step& part) {
        return part.as<Pool>() && part.as<Pool>()->kind == Pool::Kind::max;
      }))
    return {};
  const Window centred{first->y.size, 1, 1, first->y.size / 2, first->y.size / 2};
  const auto is_centred = [&](const Step& part) {
    return part.as<Pool>()->y == centred && part.as<Pool>()->x == centred;
  };
  if (centred.size % 2 == 0 || !std::ranges::all_of(region.parts, is_centred))
    return {{}, "the pools do not all have one square window that keeps the size"};
  if (!has_channel_runs(region.inputs[0]) || !has_channel_runs(region.output))
    return {{}, "the channels are not f16 or bytes in whole vectors"};

  const Shape& shape = region.inputs[0].shape();
  const int pools = static_cast<int>(region.parts.size()), stored = static_cast<int>(region.output_parts.size());
  if (!std::ranges::equal(region.output_parts, std::views::iota(pools - stored, pools)))
    return {{}, "the results that others read are not the last ones, in their order"};
  RegionOffers found;
  for (const int vectors : {1, 2, 4}) {
    const int64_t items = shape[2] * shape[3] * vectors, shared_bytes = 2 * items * kVectorBytes;
    if (shape[1] % (vectors * kVectorHalves) != 0 || shared_bytes > limits.shared_bytes) break;
    const PoolChain params{image_of(region.inputs[0]),
                           image_of(region.output),
                           Divisor::of(shape[3]),
                           Divisor::of(vectors),
                           Divisor::of(shape[1] / (vectors * kVectorHalves)),
                           static_cast<int>(items),
                           pools,
                           static_cast<int>(centred.pad_begin),
                           static_cast<int>(shape[1]),
                           pools - stored,
                           is_byte(region.output.dtype) ? rounding_for_pools(region.output.dtype) : Rounding()};
    const int64_t turns = ceil_div(items, kPoolChainThreads), blocks = shape[0] * params.image_blocks.value;
    const double neighbours = ceil_div(blocks, limits.multiprocessors), passes = 2 * pools,
                 pixels = shape[2] * shape[3];
    const auto formula = [=, bytes = operand_bytes(region)](const PoolChainCosts& cost) {
      const double busy =
          neighbours * (passes * items / kWarpThreads * centred.size * cost.tap + pixels * (1 + stored) * cost.access);
      return cost.launch + overlapped(passes * (cost.pass + turns * cost.lone_turn) + busy, bytes * cost.byte);
    };
    const auto bind = [params](const Bindings& bindings) {
      PoolChain bound = params;
      bound.input.data = pointer_to(bindings.inputs[0]);
      bind_output(bound.output, bindings);
      return bytes_of(bound);
    };
    const bool is_small = turns == 1 && params.reach <= 2;
    const CostFormula cost = is_small ? CostFormula::of("kSmallPoolChainCosts", kSmallPoolChainCosts, formula)
                                      : CostFormula::of("kPoolChainCosts", kPoolChainCosts, formula);
    found.offers.push_back(
        fitted_offer({"windows", is_small ? "max_pool_chain_small" : "max_pool_chain", blocks,
                      static_cast<int>(round_up(ceil_div(items, turns), kWarpThreads)), static_cast<int>(shared_bytes)},
                     text(" channels={}", vectors * kVectorHalves), cost, without_weights(bind)));
  }
  if (found.offers.empty()) found.refusal = "an image does not fit in shared memory";
  return found;
}

}  // namespace anyfer::cuda
