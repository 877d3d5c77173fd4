#include <algorithm>

#include "api/handles.hpp"
#include "graph/element_codes.hpp"

namespace anyfer::api {
namespace {

Memory memory_from(anyfer_memory memory) {
  if (memory == ANYFER_HOST) return Memory::host;
  if (memory == ANYFER_PINNED) return Memory::pinned;
  if (memory != ANYFER_DEVICE) refuse("{} is not a kind of memory", memory);
  return Memory::device;
}

std::shared_ptr<Device> first_of(const anyfer_device* device, bool is_needed) {
  return is_needed ? required(device, "device")->group.devices[0] : nullptr;
}

template <class Byte, class Void>
std::span<Byte> whole(const anyfer_tensor* tensor, Void* data, size_t bytes) {
  const TensorType& type = required(tensor, "tensor")->tensor->type;
  if (bytes != type.bytes()) refuse("{} takes {} bytes, not {}", to_string(type), type.bytes(), bytes);
  return {static_cast<Byte*>(bytes > 0 ? required(data, "data") : data), bytes};
}

}  // namespace

TensorType type_from(const anyfer_type& type, bool is_declared) {
  try {
    if (type.rank > kMaxRank) fail("a tensor has at most {} axes, not {}", kMaxRank, type.rank);
    if (type.rank > 0) required(type.shape, "shape");
    TensorType converted{element_type(type.dtype), {type.shape, type.shape + type.rank}};
    Shape known = converted.shape;
    if (is_declared) erase(known, kUnknownDim);
    element_count(known);
    return converted;
  } catch (const Error& error) {
    throw Misuse(error.what());
  }
}

anyfer_type describe(const TensorType& type) {
  return {element_code(type.dtype), type.shape.size(), type.shape.data()};
}

std::vector<anyfer_port> describe(const std::vector<Port>& ports) {
  std::vector<anyfer_port> described(ports.size());
  std::ranges::transform(ports, described.begin(),
                         [](const Port& port) { return anyfer_port{port.name.c_str(), describe(port.type)}; });
  return described;
}

}  // namespace anyfer::api

using namespace anyfer;
using namespace anyfer::api;

anyfer_tensor::anyfer_tensor(SharedTensor placed, anyfer_memory memory)
    : tensor(std::move(placed)), info{describe(tensor->type), memory, tensor->pointer(), tensor->type.bytes()} {}

anyfer_status anyfer_tensor_allocate(const anyfer_device* device, anyfer_memory memory, anyfer_type type,
                                     anyfer_tensor** tensor) {
  return create(tensor, ANYFER_FAILED, [&] {
    const Memory kind = memory_from(memory);
    return new anyfer_tensor(allocate_tensor(type_from(type), kind, first_of(device, kind != Memory::host)), memory);
  });
}

anyfer_status anyfer_tensor_wrap(const anyfer_device* device, anyfer_memory memory, anyfer_type type, void* data,
                                 size_t bytes, anyfer_tensor** tensor) {
  return create(tensor, ANYFER_INVALID_CALL, [&] {
    const Memory kind = memory_from(memory);
    const TensorType wanted = type_from(type);
    if (bytes < wanted.bytes()) refuse("{} takes {} bytes, but has {}", to_string(wanted), wanted.bytes(), bytes);
    if (wanted.count() > 0) required(data, "data");
    return new anyfer_tensor(borrow_tensor(wanted, kind, first_of(device, kind == Memory::device), data), memory);
  });
}

const anyfer_tensor_info* anyfer_tensor_describe(const anyfer_tensor* tensor) {
  return tensor ? &tensor->info : nullptr;
}

anyfer_status anyfer_tensor_write(anyfer_tensor* tensor, const void* data, size_t bytes) {
  return guarded(ANYFER_FAILED, [&] {
    const auto from = whole<const std::byte>(tensor, data, bytes);
    tensor->tensor->write(from);
  });
}

anyfer_status anyfer_tensor_read(const anyfer_tensor* tensor, void* data, size_t bytes) {
  return guarded(ANYFER_FAILED, [&] {
    const auto to = whole<std::byte>(tensor, data, bytes);
    tensor->tensor->read(to);
  });
}

void anyfer_tensor_free(anyfer_tensor* tensor) { delete tensor; }
