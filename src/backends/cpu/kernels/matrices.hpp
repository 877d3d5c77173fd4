#pragma once

#include "backends/cpu/kernels/tiling.hpp"

namespace anyfer::cpu {

/// An operand's last two axes, and those before them.
struct Matrices {
  View batch;
  int64_t rows, columns, row_stride, column_stride;

  explicit Matrices(const View& view)
      : batch{{view.shape.begin(), view.shape.end() - 2}, {view.strides.begin(), view.strides.end() - 2}},
        rows(view.shape.end()[-2]),
        columns(view.shape.back()),
        row_stride(view.strides.end()[-2]),
        column_stride(view.strides.back()) {}

  template <class T>
  Matrix<T> at(T* data, int64_t index) const {
    return {data + offset_at(batch, index), row_stride, column_stride};
  }
};

/// A Product's offsets for rows of this stride, or none if they are contiguous.
inline std::vector<int64_t> offsets_along(int64_t length, int64_t stride) {
  std::vector<int64_t> offsets;
  for (int64_t k = 0; stride != 1 && k < length; ++k) offsets.push_back(k * stride);
  return offsets;
}

}  // namespace anyfer::cpu
