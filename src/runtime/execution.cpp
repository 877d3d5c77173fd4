#include "runtime/execution.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace anyfer {
namespace {

void check_type(const Port& port, const Tensor& tensor) {
  if (tensor.type() != port.type) {
    fail("\"{}\" is {}, but the tensor is {}", port.name, to_string(port.type), to_string(tensor.type()));
  }
}

const void* pointer_to(Address address) {
  const auto* start = static_cast<const std::byte*>(address.buffer->pointer());
  return start ? start + address.offset : nullptr;
}

size_t room_for(size_t bytes) { return round_up(bytes, 256); }

}  // namespace

Execution::Execution(std::shared_ptr<const ExecutionPlan> plan, std::shared_ptr<ArenaPool> arenas, Ports ports)
    : stream_(plan->device().create_stream()), arenas_(std::move(arenas)), ports_(ports) {
  adopt(std::move(plan));
  const auto set_up = [&](Side& side, const std::vector<Port>& all, bool allocates) {
    for (const Port& port : all) {
      if (allocates) port_buffers_.push_back(plan_->device().allocate(port.type.bytes()));
      side.own.push_back({allocates ? port_buffers_.back().get() : nullptr});
    }
    side.addresses = side.own;
    side.is_bound.resize(all.size());
    side.recorded.resize(all.size());
  };
  set_up(inputs_, plan_->inputs(), ports == Ports::own);
  set_up(outputs_, plan_->outputs(), ports != Ports::in_arena);
}

Execution::~Execution() {
  stream_.reset();  // A stream finishes its work as it closes, which must be before the memory goes.
}

void Execution::replace_plan(std::shared_ptr<const ExecutionPlan> plan) {
  wait();
  adopt(std::move(plan));
}

void Execution::adopt(std::shared_ptr<const ExecutionPlan> plan) {
  Device& device = plan->device();
  std::unique_ptr<Buffer> arena = arenas_ ? nullptr : device.allocate(plan->schedule().arena_bytes);
  overflows_ = plan->precision() == Precision::f16
                   ? device.allocate_mapped(plan->schedule().steps.size() * sizeof(uint32_t))
                   : nullptr;
  forget_overflows();
  recording_.reset();
  is_stale_ = true;
  arena_ = {std::move(arena)};
  plan_ = std::move(plan);
}

std::vector<size_t> Execution::overflowed_steps() const {
  std::vector<size_t> steps;
  const std::span<const std::byte> flags = overflows_ ? overflows_->on_host() : std::span<std::byte>();
  for (size_t at = 0; at < flags.size(); at += sizeof(uint32_t)) {
    if (flags[at] != std::byte{0}) steps.push_back(at / sizeof(uint32_t));
  }
  return steps;
}

void Execution::forget_overflows() {
  if (overflows_) std::ranges::fill(overflows_->on_host(), std::byte{0});
}

size_t Execution::held_bytes() const {
  size_t bytes = arena_.buffer ? arena_.buffer->size() : 0;
  for (const std::unique_ptr<Buffer>& buffer : port_buffers_) bytes += buffer->size();
  return bytes;
}

void Execution::set_input(size_t index, const Tensor& tensor) {
  check_type(plan_->inputs().at(index), tensor);
  stream_->upload(input_address(index), tensor.bytes());
}

void Execution::borrow_arena() {
  if (arena_.buffer) return;
  // After the steps' tensors come the inputs, and then the outputs.
  size_t bytes = plan_->schedule().arena_bytes;
  const auto make_room = [&](Side& side, const std::vector<Port>& ports) {
    for (size_t i = 0; i < ports.size() && ports_ == Ports::in_arena; ++i) {
      side.own[i].offset = room_for(bytes);
      bytes = side.own[i].offset + ports[i].type.bytes();
    }
  };
  make_room(inputs_, plan_->inputs());
  make_room(outputs_, plan_->outputs());
  const uint64_t last_number = arena_.number;
  arena_ = arenas_->take(bytes, last_number);
  if (arena_.number == last_number) return;
  note_a_move();
  for (Side* side : {&inputs_, &outputs_}) {
    for (size_t i = 0; i < side->own.size() && ports_ == Ports::in_arena; ++i) {
      side->own[i].buffer = arena_.buffer.get();
      if (!side->is_bound[i]) side->addresses[i] = side->own[i];
    }
  }
}

void Execution::release_arena() {
  if (arenas_ && arena_.buffer) arenas_->give_back({std::move(arena_.buffer), arena_.number});
}

void Execution::submit() {
  borrow_arena();
  if (is_stale_) record();
  recording_->launch(*stream_);
}

void Execution::note_a_move() {
  is_stale_ = true;
  if (!recording_ || recording_->is_updatable()) return;
  wait();
  recording_.reset();
}

void Execution::record() {
  Buffer& arena = *arena_.buffer;
  Buffer* const overflows = overflows_ ? &overflows_->on_device() : nullptr;
  const auto has_moved = [&](const Storage& storage) {
    if (storage.kind == Storage::Kind::arena) return arena.pointer() != recorded_arena_;
    if (storage.kind == Storage::Kind::constant) return false;
    const Side& side = storage.kind == Storage::Kind::input ? inputs_ : outputs_;
    return pointer_to(side.addresses[storage.index]) != side.recorded[storage.index];
  };
  try {
    if (recording_) plan_->update(*recording_, has_moved, arena, inputs_.addresses, outputs_.addresses, overflows);
  } catch (const Error&) {
    wait();
    recording_.reset();  // Only some of its steps have the new addresses.
  }
  if (!recording_) recording_ = plan_->record(arena, inputs_.addresses, outputs_.addresses, overflows);
  recorded_arena_ = arena.pointer();
  for (Side* side : {&inputs_, &outputs_}) std::ranges::transform(side->addresses, side->recorded.begin(), pointer_to);
  is_stale_ = false;
}

void Execution::wait() { stream_->synchronise(); }

void Execution::read_output(size_t index, Tensor& tensor) {
  check_type(plan_->outputs().at(index), tensor);
  stream_->download(tensor.bytes(), output_address(index));
}

Tensor Execution::output(size_t index) {
  Tensor tensor(plan_->outputs().at(index).type);
  read_output(index, tensor);
  return tensor;
}

void Execution::bind_input(size_t index, Address address) { bind(inputs_, index, plan_->inputs().at(index), address); }

void Execution::bind_output(size_t index, Address address) {
  bind(outputs_, index, plan_->outputs().at(index), address);
}

void Execution::unbind_input(size_t index) { move_port(inputs_, index, inputs_.own.at(index), false); }

void Execution::unbind_output(size_t index) { move_port(outputs_, index, outputs_.own.at(index), false); }

void Execution::bind(Side& side, size_t index, const Port& port, Address address) {
  const size_t size = address.buffer ? address.buffer->size() : 0;
  if (address.offset % 64 != 0 || address.offset > size || size - address.offset < port.type.bytes()) {
    fail("\"{}\" needs {} bytes at a multiple of 64, but is bound at byte {} of {}", port.name, port.type.bytes(),
         address.offset, size);
  }
  move_port(side, index, address, true);
}

void Execution::move_port(Side& side, size_t index, Address address, bool is_bound) {
  note_a_move();
  side.addresses[index] = address;
  side.is_bound[index] = is_bound;
}

void Execution::fill_arena(std::byte value) {
  stream_->upload({arena_.buffer.get()}, std::vector(arena_.buffer->size(), value));
}

}  // namespace anyfer
