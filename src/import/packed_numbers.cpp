#include "import/packed_numbers.hpp"

#include "core/error.hpp"

namespace anyfer {

Tensor unpack_numbers(const TensorType& type, int bits, std::string_view bytes) {
  const int64_t count = type.count(), needed = ceil_div(count * bits, 8);
  if (std::ssize(bytes) != needed) fail("{} needs {} bytes, but has {}", to_string(type), needed, bytes.size());
  if (bits == 8 * size_of(type.dtype)) return Tensor::from_bytes(type, std::as_bytes(std::span(bytes)));
  const auto byte = [&](int64_t index) -> uint32_t { return static_cast<uint8_t>(bytes[index]); };
  Tensor tensor(type);
  for (int64_t i = 0; i < count; ++i) {
    if (bits == 16) {
      tensor.values<uint32_t>()[i] = byte(2 * i) << 16 | byte(2 * i + 1) << 24;
    } else {
      const uint32_t number = byte(i * bits / 8) >> (i * bits % 8) & ((1 << bits) - 1);
      tensor.values<uint8_t>()[i] = type.dtype == DType::i8 && number > 7 ? number | 0xf0 : number;
    }
  }
  return tensor;
}

}  // namespace anyfer
