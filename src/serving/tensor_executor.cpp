#include "serving/tensor_executor.hpp"

#include <bit>

#include "core/stopwatch.hpp"

namespace anyfer {
namespace {

Address slice_of(Address port, size_t index, const PlacedTensor& tensor) {
  return {port.buffer, port.offset + index * tensor.type.bytes()};
}

TensorJob& tensors_of(Job* job) { return *static_cast<TensorJob*>(job); }

}  // namespace

TensorExecutor::TensorExecutor(Model& model, const std::shared_ptr<Device>& device, const PlanOptions& options, Use use,
                               SegmentPlan first)
    : device_(device.get()),
      runner_(model, device, options, use == Use::cached, std::move(first)),
      works_in_place_(use != Use::shared && !runner_.is_segmented()) {
  inputs_.resize(runner_.plan().inputs().size());
  outputs_.resize(model.network().outputs.size());
}

void TensorExecutor::run(std::span<Job* const> jobs) {
  do {
    try {
      start(jobs);
    } catch (...) {
      runner_.stream().synchronise();  // Copies that were queued must not outlast the tensors.
      throw;
    }
    runner_.stream().synchronise();
  } while (runner_.must_repeat());
}

void TensorExecutor::start(std::span<Job* const> jobs, bool is_awaited) {
  Stopwatch stopwatch;
  const auto end_phase = [&, times = tensors_of(jobs[0]).times](double PhaseTimes::* phase) {
    if (!times) return;
    runner_.stream().synchronise();
    times->*phase = stopwatch.lap();
  };

  runner_.reserve_memory();
  if (works_in_place_) bind_in_place(tensors_of(jobs[0]));
  for (size_t item = 0; item < jobs.size(); ++item) {
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const SharedTensor& tensor = tensors_of(jobs[item]).inputs[i];
      if (tensor && !inputs_[i].is_in_place()) copy_in(*tensor, slice_of(runner_.input_address(i), item, *tensor));
    }
  }
  end_phase(&PhaseTimes::upload_ms);
  runner_.interrupt_when([&job = tensors_of(jobs[0])] {
    return job.is_interrupted = job.is_interrupted || job.stop.stop_requested() || (job.interrupt && job.interrupt());
  });
  runner_.start(is_awaited);
  end_phase(&PhaseTimes::compute_ms);
  if (runner_.is_segmented()) make_outputs(tensors_of(jobs[0]));
  for (size_t item = 0; item < jobs.size(); ++item) {
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const SharedTensor& tensor = tensors_of(jobs[item]).outputs[i];
      if (tensor && !outputs_[i].is_in_place()) copy_out(*tensor, slice_of(runner_.output_address(i), item, *tensor));
    }
  }
  end_phase(&PhaseTimes::download_ms);
}

TensorExecutor::Slot TensorExecutor::slot_for(const SharedTensor& tensor) const {
  if (!tensor) return {};
  if (tensor->device) return {tensor->device.get() == device_ ? tensor : nullptr};
  constexpr size_t kLeastBytes = size_t{512} << 10;  // Fewer are copied sooner than the run is recorded anew.
  constexpr uintptr_t kAlignment = 16;
  std::byte* const pointer = tensor->host.get();
  if (tensor->type.bytes() < kLeastBytes || std::bit_cast<uintptr_t>(pointer) % kAlignment != 0) return {};
  return {nullptr, device_->wrap({std::shared_ptr<void>(), pointer}, tensor->type.bytes()), pointer};
}

void TensorExecutor::bind_in_place(const TensorJob& job) {
  const auto update = [&](std::vector<Slot>& slots, const std::vector<SharedTensor>& tensors, auto bind, auto unbind) {
    for (size_t i = 0; i < slots.size(); ++i) {
      Slot& slot = slots[i];
      if (tensors[i] && (slot.on_host ? tensors[i]->host.get() == slot.host_pointer : tensors[i] == slot.on_device))
        continue;
      Slot wanted = slot_for(tensors[i]);
      if (wanted.is_in_place()) {
        (runner_.*bind)(i, {wanted.on_device ? wanted.on_device->buffer.get() : wanted.on_host.get()});
      } else if (slot.is_in_place()) {
        (runner_.*unbind)(i);
      }
      slot = std::move(wanted);
    }
  };
  update(inputs_, job.inputs, &Runner::bind_input, &Runner::unbind_input);
  update(outputs_, job.outputs, &Runner::bind_output, &Runner::unbind_output);
}

void TensorExecutor::copy_in(const PlacedTensor& tensor, Address to) {
  if (tensor.type.count() == 0) return;
  Stream& stream = runner_.stream();
  if (!tensor.device) return stream.queue_upload(to, tensor.on_host());
  if (tensor.device.get() == device_) return stream.queue_copy(to, {tensor.buffer.get()}, tensor.type.bytes());
  const SharedTensor staged = allocate_tensor(tensor.type, Memory::host, nullptr);
  tensor.read(staged->on_host());
  stream.upload(to, staged->on_host());
}

void TensorExecutor::copy_out(const PlacedTensor& tensor, Address from) {
  if (tensor.type.count() == 0) return;
  Stream& stream = runner_.stream();
  if (!tensor.device) return stream.queue_download(tensor.on_host(), from);
  if (tensor.device.get() == device_) return stream.queue_copy({tensor.buffer.get()}, from, tensor.type.bytes());
  const SharedTensor staged = allocate_tensor(tensor.type, Memory::host, nullptr);
  stream.download(staged->on_host(), from);
  tensor.write(staged->on_host());
}

void TensorExecutor::make_outputs(TensorJob& job) const {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const TensorType& type = runner_.outputs()[i].type;
    if (!job.outputs[i] || job.outputs[i]->type != type) job.outputs[i] = allocate_tensor(type, Memory::host, nullptr);
  }
}

size_t TensorExecutor::device_bytes() const {
  size_t bytes = 0;
  for (const Port& port : runner_.plan().inputs()) bytes += port.type.bytes();
  for (const Runner::Placement& place : runner_.placement()) {
    bytes += place.plan->schedule().arena_bytes;
    for (const Port& port : place.plan->outputs()) bytes += port.type.bytes();
  }
  return bytes;
}

}  // namespace anyfer
