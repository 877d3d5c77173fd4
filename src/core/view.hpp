#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/tensor.hpp"

namespace anyfer {

/// Where the elements of a tensor lie in a block of memory: element `index` is at offset + dot(index, strides).
/// The stride of an axis of length 1 means nothing.
struct View {
  Shape shape;
  Strides strides;
  int64_t offset = 0;

  static View row_major(const Shape& shape);
  /// Without gaps; `order` lists the axes from the outermost to the innermost.
  static View dense(const Shape& shape, const AxisOrder& order);

  /// Axis i of the result is axis permutation[i] of this view.
  View transposed(const AxisOrder& permutation) const;
  View sliced(int axis, int64_t start, int64_t length, int64_t step = 1) const;
  View broadcast_to(const Shape& target) const;
  /// Empty where strides cannot express it, because it would merge axes that are not adjacent in memory.
  std::optional<View> reshaped(const Shape& target) const;

  /// The axes from the largest stride to the smallest.
  AxisOrder axis_order() const;
  /// Whether neighbours along `axis` are neighbours in memory.
  bool is_contiguous_along(int axis) const { return shape[axis] == 1 || strides[axis] == 1; }
  /// Whether both name the same elements.
  bool operator==(const View& other) const;
};

/// Rewrites views of one shape for a loop that may visit the elements in any order: drops axes of length 1, sorts the
/// rest into the first view's axis order, and merges those that every view can. At least one axis remains.
std::vector<View> simplify_together(std::vector<View> views);

/// Calls visit(offset) for each element of `view`, in row-major order of its shape.
template <class Visit>
void for_each_offset(const View& view, const Visit& visit) {
  Shape index(view.shape.size(), 0);
  int64_t offset = view.offset;
  for (int64_t left = element_count(view.shape); left > 0; --left) {
    visit(offset);
    for (size_t axis = index.size(); axis-- > 0;) {
      offset += view.strides[axis];
      if (++index[axis] < view.shape[axis]) break;
      offset -= view.strides[axis] * view.shape[axis];
      index[axis] = 0;
    }
  }
}

/// A dense copy of the elements of `source` that `view` names.
Tensor read_view(const Tensor& source, const View& view);
/// Stores `values` at the elements of `target` that `view` names.
void write_view(Tensor& target, const View& view, const Tensor& values);

}  // namespace anyfer
