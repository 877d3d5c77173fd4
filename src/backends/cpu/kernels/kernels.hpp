#pragma once

// The kernel families. Each cuts a step into tasks, and leaves the inner loops to the routines of one instruction set.

#include <optional>

#include "backends/cpu/simd/routines.hpp"
#include "backends/cpu/task_list.hpp"

namespace anyfer::cpu {

/// What a kernel is prepared for.
struct Target {
  const Routines& simd;
  int threads;

  /// Into how many tasks to cut work of so many cycles: enough to even out the threads, but none so short that handing
  /// it over would cost more than it saves.
  int64_t tasks_for(double cycles) const;
};

struct Offer {
  double cycles;  ///< An estimate, summed over the threads. A vector's multiply-add counts as one.
  std::function<std::unique_ptr<Kernel>(WeightStore&)> prepare;
};

/// The offer of a kernel that is made from (step, target, weights).
template <class KernelType>
Offer offer_of(double cycles, const Step& step, const Target& target) {
  return {cycles, [&step, target](WeightStore& weights) -> std::unique_ptr<Kernel> {
            return std::make_unique<KernelType>(step, target, weights);
          }};
}

// Each is empty if the family cannot run the step.
std::optional<Offer> offer_direct_conv(const Step& step, const Target& target);
std::optional<Offer> offer_winograd_conv(const Step& step, const Target& target);
std::optional<Offer> offer_compact_winograd_conv(const Step& step, const Target& target);
std::optional<Offer> offer_row_winograd_conv(const Step& step, const Target& target);
std::optional<Offer> offer_depthwise_conv(const Step& step, const Target& target);
std::optional<Offer> offer_pool(const Step& step, const Target& target);
std::optional<Offer> offer_matmul(const Step& step, const Target& target);
std::optional<Offer> offer_attention(const Step& step, const Target& target);
std::optional<Offer> offer_lanes(const Step& step, const Target& target);
std::optional<Offer> offer_copy(const Step& step, const Target& target);
std::optional<Offer> offer_float_program(const Step& step, const Target& target);
std::optional<Offer> offer_scalar_program(const Step& step, const Target& target);
std::optional<Offer> offer_gather(const Step& step, const Target& target);
std::optional<Offer> offer_interpolate(const Step& step, const Target& target);
std::optional<Offer> offer_grid_sample(const Step& step, const Target& target);
std::optional<Offer> offer_scatter(const Step& step, const Target& target);
std::optional<Offer> offer_top_k(const Step& step, const Target& target);
std::optional<Offer> offer_letterbox(const Step& step, const Target& target);
std::optional<Offer> offer_best_class(const Step& step, const Target& target);
std::optional<Offer> offer_nms(const Step& step, const Target& target);

}  // namespace anyfer::cpu
