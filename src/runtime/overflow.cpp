#include "runtime/overflow.hpp"

#include <algorithm>
#include <set>

#include "passes/storage_types.hpp"
#include "runtime/step_facts.hpp"

namespace anyfer {

bool narrows_to_f16(const Schedule& schedule, size_t step) {
  const Step& work = schedule.steps[step];
  if (is_product(work) && work.precision == Precision::f16) return true;
  return work.output.dtype == DType::f16 && schedule.storages[work.output.storage].kind == Storage::Kind::arena;
}

bool has_wide_weights(const Step& step, WeightStore& weights) {
  if (step.precision != Precision::f16) return false;
  if (const auto* conv = step.as<Conv>()) return weights.ask(is_beyond_half, conv->weights);
  return std::ranges::any_of(step.parts, [&](const Step& part) { return has_wide_weights(part, weights); });
}

std::vector<std::string> layers_around(const Schedule& schedule, std::span<const size_t> steps) {
  std::set<std::string> layers;
  std::set<int> storages;
  for (size_t index = 0; index < schedule.steps.size(); ++index) {
    const Step& step = schedule.steps[index];
    const bool is_listed = std::ranges::count(steps, index) > 0;
    const auto is_marked = [&](const Operand& input) { return storages.contains(input.storage); };
    if (!is_listed && std::ranges::none_of(step.inputs, is_marked)) continue;
    layers.insert(step.fused_layers.begin(), step.fused_layers.end());
    // A copy that the layout needs has no layers, and passes the result on to its own readers.
    if (!is_listed && !step.fused_layers.empty()) continue;
    for (const Operand* output : step.outputs()) storages.insert(output->storage);
  }
  return {layers.begin(), layers.end()};
}

}  // namespace anyfer
