#include "import/tensorflow/tensors.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "import/packed_numbers.hpp"

namespace anyfer::tensorflow {
namespace {

constexpr int kBfloat16 = 14;
constexpr size_t kMaxRepeatedBytes = size_t{256} << 20;

/// The last value stands for all that follow, and no value for zeros.
template <class Stored, class Field>
Tensor from_list(const TensorType& type, const Field& values, Stored factor = 1) {
  if (values.size() > type.count()) fail("{} has {} values", to_string(type), values.size());
  if (values.size() < type.count() && type.bytes() > kMaxRepeatedBytes) {
    fail("{} of one value is larger than {} MiB", to_string(type), kMaxRepeatedBytes >> 20);
  }
  Tensor tensor(type);
  const std::span<Stored> elements = tensor.values<Stored>();
  std::ranges::transform(values, elements.begin(), [&](auto value) { return static_cast<Stored>(value) * factor; });
  if (!values.empty()) std::fill(elements.begin() + values.size(), elements.end(), elements[values.size() - 1]);
  return tensor;
}

}  // namespace

DType element_type_of(int code) {
  constexpr int kReference = 100;  // Added to the type of an old variable.
  // clang-format off
  switch (code > kReference ? code - kReference : code) {
    case 1: case kBfloat16: return DType::f32;
    case 2: return DType::f64;
    case 3: case 13: return DType::i32;
    case 4: case 12: return DType::u8;
    case 5: case 15: return DType::i16;
    case 6: case 11: return DType::i8;
    case 7: fail("the element type string is not supported");
    case 9: return DType::i64;
    case 10: return DType::boolean;
    case 16: case 17: return DType::u16;
    case 19: return DType::f16;
    case 22: return DType::u32;
    default: fail("TensorFlow's element type {} is not supported", code);
  }
  // clang-format on
}

Shape shape_of(const schema::Shape& shape) {
  Shape lengths;
  for (const schema::Shape::Dim& dim : shape.dims()) lengths.push_back(std::max(dim.size(), kUnknownDim));
  return lengths;
}

Tensor tensor_from_bytes(int type_code, const schema::Shape& shape, std::string_view bytes) {
  const DType dtype = element_type_of(type_code);
  return unpack_numbers({dtype, shape_of(shape)}, type_code == kBfloat16 ? 16 : 8 * size_of(dtype), bytes);
}

Tensor read_tensor(const schema::Tensor& tensor) {
  if (!tensor.content().empty()) return tensor_from_bytes(tensor.dtype(), tensor.shape(), tensor.content());
  const TensorType type{element_type_of(tensor.dtype()), shape_of(tensor.shape())};
  if (tensor.dtype() == kBfloat16) return from_list<uint32_t>(type, tensor.halves(), 1 << 16);
  // clang-format off
  switch (type.dtype) {
    case DType::f32: return from_list<float>(type, tensor.floats());
    case DType::f64: return from_list<double>(type, tensor.doubles());
    case DType::f16: return from_list<uint16_t>(type, tensor.halves());  // Listed as its bits.
    case DType::i64: return from_list<int64_t>(type, tensor.longs());
    case DType::u32: return from_list<uint32_t>(type, tensor.unsigned_ints());
    case DType::i32: return from_list<int32_t>(type, tensor.ints());
    case DType::boolean: return from_list<uint8_t>(type, tensor.bools());
    case DType::i8: case DType::u8: return from_list<uint8_t>(type, tensor.ints());
    default: return from_list<uint16_t>(type, tensor.ints());
  }
  // clang-format on
}

}  // namespace anyfer::tensorflow
