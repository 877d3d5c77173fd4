#include "runtime/execution_plan.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "passes/plan_memory.hpp"
#include "runtime/each_step.hpp"
#include "runtime/overflow.hpp"
#include "runtime/region_choice.hpp"

namespace anyfer {
namespace {

Precision honoured_precision(const Device& device, std::optional<Precision> wanted) {
  const std::vector<Precision> offered = device.precisions();
  if (wanted && std::ranges::count(offered, *wanted) == 0) {
    fail("{} cannot run in {}; it runs in {}", device.info().id, name_of(*wanted), name_of(offered.front()));
  }
  return wanted.value_or(offered.front());
}

std::vector<Port> ports_of(const std::vector<NamedValue>& values) {
  std::vector<Port> ports;
  ports.reserve(values.size());
  for (const NamedValue& value : values) ports.push_back({value.name, value.value.type()});
  return ports;
}

auto layer_of(const Step& step) {
  return [&step] { return text("layer \"{}\"", step.layer); };
}

/// Once they are packed. So the host holds the folded weights of only one step at a time.
void forget_folded_weights(const Step& step) {
  if (const auto* conv = step.as<Conv>()) conv->weights.forget_elements();
  std::ranges::for_each(step.parts, forget_folded_weights);
}

}  // namespace

size_t choose_cheapest(const Step&, const std::vector<Candidate>& candidates) {
  return std::ranges::min_element(candidates, {}, &Candidate::estimated_us) - candidates.begin();
}

Doubling doubling_on(const Device& device, std::optional<Precision> precision) {
  return device.fuses_doubling(honoured_precision(device, precision)) ? Doubling::free : Doubling::copied;
}

std::vector<Candidate> candidates_for(Device& device, const Step& step) {
  return step.parts.empty() ? device.candidates(step) : device.fuse(step).candidates;
}

ExecutionPlan::ExecutionPlan(Graph graph, std::shared_ptr<WeightStore> weights, std::optional<Precision> precision,
                             const KernelChooser& choose)
    : weights_(std::move(weights)),
      precision_(honoured_precision(device(), precision)),
      inputs_(ports_of(graph.inputs)),
      outputs_(ports_of(graph.outputs)),
      schedule_(make_steps(std::move(graph), precision_, doubling_on(device(), precision_))) {
  choose_kernels(choose);
  plan_memory(schedule_, device().concurrency());
  for (size_t step = 0; step < choices_.size(); ++step) {
    if (choices_[step].has_wide_weights) steps_with_wide_weights_.push_back(step);
  }
  constants_.resize(schedule_.constants.size());
  for (const Step& step : schedule_.steps) {
    for (const Operand& input : step.inputs) {
      const Storage& storage = schedule_.storages[input.storage];
      if (storage.kind != Storage::Kind::constant || constants_[storage.index]) continue;
      buffers_.insert(constants_[storage.index] = weights_->plain(schedule_.constants[storage.index]));
      schedule_.constants[storage.index].forget_elements();
    }
  }
  std::ranges::transform(buffers_, std::back_inserter(buffer_list_), [](const auto& buffer) { return buffer.get(); });
}

size_t ExecutionPlan::weight_bytes(CountedBuffers& counted) const {
  size_t bytes = 0;
  for (const Buffer* buffer : buffer_list_) bytes += counted.insert(buffer).second ? buffer->size() : 0;
  return bytes;
}

size_t ExecutionPlan::own_bytes() const {
  constexpr size_t kBytesOfAStep = 4096;
  return schedule_.steps.size() * kBytesOfAStep;
}

void ExecutionPlan::choose_kernels(const KernelChooser& choose) {
  const auto* function = choose.target<decltype(&choose_cheapest)>();
  const bool only_cheapest = function && *function == choose_cheapest;
  std::vector<std::vector<Candidate>> listed(schedule_.steps.size());
  RegionChoice regions(schedule_, device());
  for_each_step(device(), schedule_.steps, [&](size_t place) {
    const Step& step = schedule_.steps[place];
    listed[place] = in_context(
        layer_of(step), [&] { return only_cheapest ? device().cheapest_candidates(step) : device().candidates(step); });
    regions.collect_from(static_cast<int>(place));
  });

  std::vector<Candidate> alone;
  alone.reserve(listed.size());
  for (std::vector<Candidate>& candidates : listed) {
    const Step& step = schedule_.steps[alone.size()];
    in_context(layer_of(step), [&] {
      if (candidates.empty()) fail("{} has no kernel for this {}", device().info().id, name_of(step.op));
      alone.push_back(std::move(candidates.at(choose(step, candidates))));
    });
  }

  std::vector<Choice> choices(alone.size());
  WeightStore weights(*weights_, buffers_);
  const auto take = [&](int place, const Step& step, const Candidate& chosen) {
    choices[place].name = chosen.name;
    choices[place].kernel = in_context(layer_of(step), [&] { return chosen.prepare(weights); });
    choices[place].has_wide_weights = has_wide_weights(step, weights);
    forget_folded_weights(step);
  };
  regions.choose_with(choose, alone);
  had_regions_ = regions.had_offers();
  for (int place = 0; place < std::ssize(alone); ++place) {
    if (!regions.is_fused(place)) {
      take(place, schedule_.steps[place], alone[place]);
      choices[place].why_not_fused = regions.why_not_fused(place);
    } else if (const auto* fused = regions.ending_at(place)) {
      take(place, *fused->step, fused->kernel);
    }
  }
  choices_.reserve(choices.size());
  for (const int step : merge_regions(schedule_, regions.chosen())) choices_.push_back(std::move(choices[step]));
}

std::unique_ptr<Recording> ExecutionPlan::record(Buffer& arena, std::span<const Address> inputs,
                                                 std::span<const Address> outputs, Buffer* overflows) const {
  const std::unique_ptr<Encoder> encoder = device().create_encoder();
  for (size_t step = 0; step < choices_.size(); ++step) {
    encoder->begin_step(schedule_.after[step]);
    record_step(*encoder, step, bindings(step, arena, inputs, outputs), overflows);
  }
  return encoder->finish();
}

void ExecutionPlan::update(Recording& recording, const std::function<bool(const Storage&)>& has_moved, Buffer& arena,
                           std::span<const Address> inputs, std::span<const Address> outputs, Buffer* overflows) const {
  const auto is_stale = [&](const Operand& operand) { return has_moved(schedule_.storages[operand.storage]); };
  for (size_t step = 0; step < choices_.size(); ++step) {
    const Step& work = schedule_.steps[step];
    if (std::ranges::any_of(work.inputs, is_stale) ||
        std::ranges::any_of(work.outputs(), [&](const Operand* output) { return is_stale(*output); }))
      record_step(recording.reopen(step), step, bindings(step, arena, inputs, outputs), overflows);
  }
}

void ExecutionPlan::record_step(Encoder& encoder, size_t step, Bindings addresses, Buffer* overflows) const {
  if (overflows && narrows_to_f16(schedule_, step)) addresses.overflow = {overflows, step * sizeof(uint32_t)};
  kernel(step).record(encoder, addresses);
}

Bindings ExecutionPlan::bindings(size_t step, Buffer& arena, std::span<const Address> inputs,
                                 std::span<const Address> outputs) const {
  const auto address_of = [&](const Operand& operand) {
    const Storage& storage = schedule_.storages[operand.storage];
    Address address{&arena, storage.arena_offset};
    if (storage.kind == Storage::Kind::input) address = inputs[storage.index];
    if (storage.kind == Storage::Kind::output) address = outputs[storage.index];
    if (storage.kind == Storage::Kind::constant) address = {constants_[storage.index].get()};
    address.offset += operand.view.offset * size_of(operand.dtype);
    return address;
  };
  Bindings found{.output = address_of(schedule_.steps[step].output)};
  if (schedule_.steps[step].has_side_output) found.side_output = address_of(*schedule_.steps[step].outputs()[1]);
  found.inputs.reserve(schedule_.steps[step].inputs.size());
  for (const Operand& input : schedule_.steps[step].inputs) found.inputs.push_back(address_of(input));
  return found;
}

}  // namespace anyfer
