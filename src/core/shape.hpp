#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/dtype.hpp"
#include "core/small_vector.hpp"

namespace anyfer {

using Shape = SmallVector<int64_t, 6>;
using Strides = Shape;                  ///< In elements. Zero repeats an element, and a negative one runs backwards.
using AxisOrder = SmallVector<int, 8>;  ///< Each axis of a tensor once.

constexpr int64_t kUnknownDim = -1;  ///< Only in a network's declared inputs and outputs.
constexpr int kMaxRank = 8;
constexpr int64_t kMaxElements = (int64_t{1} << 31) - 1;  ///< Lets every kernel index with 32 bits.

ANYFER_HOST_DEVICE constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
ANYFER_HOST_DEVICE constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// Fails on a negative dimension and beyond kMaxElements.
int64_t element_count(const Shape& shape);
Strides row_major_strides(const Shape& shape);
/// NumPy's rule. Fails where the shapes do not agree.
Shape broadcast_shapes(const Shape& a, const Shape& b);
/// Counts a negative axis from the end. Fails outside the rank.
int normalise_axis(int64_t axis, size_t rank);
/// "[1, 3, ?, ?]"
std::string to_string(const Shape& shape);

struct TensorType {
  DType dtype = DType::f32;
  Shape shape;

  int rank() const { return static_cast<int>(shape.size()); }
  int64_t count() const { return element_count(shape); }
  size_t bytes() const { return count() * size_of(dtype); }
  bool operator==(const TensorType&) const = default;
};

/// "f32[1, 3, 640, 640]"
std::string to_string(const TensorType& type);

}  // namespace anyfer
