#include "core/shape.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace anyfer {

const char* name_of(DType type) {
  constexpr const char* kNames[] = {"f32", "f16", "f64", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64", "bool"};
  return kNames[static_cast<int>(type)];
}

int64_t element_count(const Shape& shape) {
  // Zeros are left out of the product, so that no partial product of an accepted shape can overflow.
  int64_t count = 1;
  bool is_empty = false;
  for (int64_t dim : shape) {
    is_empty |= dim == 0;
    if (dim < 0) fail("the shape {} has an unknown or negative dimension", to_string(shape));
    if (__builtin_mul_overflow(count, std::max<int64_t>(dim, 1), &count) || count > kMaxElements) {
      fail("the shape {} exceeds the limit of {} elements", to_string(shape), kMaxElements);
    }
  }
  return is_empty ? 0 : count;
}

Strides row_major_strides(const Shape& shape) {
  Strides strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& shorter = a.size() >= b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& dim = result[result.size() - shorter.size() + i];
    if (dim == 1) dim = shorter[i];
    if (shorter[i] != 1 && shorter[i] != dim) fail("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
  }
  return result;
}

int normalise_axis(int64_t axis, size_t rank) {
  const auto limit = static_cast<int64_t>(rank);
  if (axis < -limit || axis >= limit) fail("axis {} is outside a tensor of rank {}", axis, rank);
  return static_cast<int>(axis < 0 ? axis + limit : axis);
}

std::string to_string(const Shape& shape) {
  std::string dims;
  for (int64_t dim : shape) dims += (dims.empty() ? "" : ", ") + (dim == kUnknownDim ? "?" : std::to_string(dim));
  return "[" + dims + "]";
}

std::string to_string(const TensorType& type) { return name_of(type.dtype) + to_string(type.shape); }

}  // namespace anyfer
