#include "vision/heads/cell_coding.hpp"

#include "operators/compose.hpp"

namespace anyfer {
namespace {

/// Constants with a row for each box.
struct CellTable {
  Value corners;  ///< [boxes, 2]: of its cell, in pixels.
  Value strides;  ///< [boxes, 1]
  Value sizes;    ///< [boxes, 2]: of its anchor.

  explicit CellTable(const Cells& cells) {
    std::vector<float> rows;
    for (size_t level = 0; level < cells.grids.size(); ++level) {
      const auto [stride, columns, lines] = cells.grids[level];
      for (int index = 0; index < cells.anchors * lines * columns; ++index) {
        const int cell = cells.is_anchor_major ? index % (lines * columns) : index / cells.anchors;
        const int anchor = cells.is_anchor_major ? index / (lines * columns) : index % cells.anchors;
        for (const int pixels : {cell % columns * stride, cell / columns * stride, stride}) rows.push_back(pixels);
        for (const int axis : {0, 1}) {
          const size_t place = 2 * (level * cells.anchors + anchor) + axis;
          rows.push_back(cells.anchor_sizes.empty() ? stride : cells.anchor_sizes.at(place));
        }
      }
    }
    const Value table = constant(Tensor::from_floats({std::ssize(rows) / 5, 5}, rows));
    corners = columns_of(table, 0, 2);
    strides = columns_of(table, 2, 1);
    sizes = columns_of(table, 3, 2);
  }
};

/// Sums of products, where a matrix product would round to the precision of the device's storage.
Value expectations(const Value& logits) {
  const int64_t bins = logits.shape()[1] / 4;
  const Value weighted = softmax(split_axis(logits, 1, {4, bins}), 2) * cast(iota(bins), DType::f32);
  return squeeze(reduce(Reduce::Kind::sum, weighted, 2), 2);
}

}  // namespace

Candidates CellCoding::boxes_from(const Value& numbers, const Cells& cells) const {
  if (form == Form::decoded) return {.boxes = numbers};
  const CellTable table(cells);
  const Value four = form == Form::distributions ? expectations(numbers) : numbers;
  const Value first = columns_of(four, 0, 2), second = columns_of(four, 2, 2);
  const Value origins = table.corners + table.strides * scalar(origin);
  if (form == Form::logarithms) {
    const Value growth = unary(ScalarOp::exp, scaled(second, logarithm_unit));
    return {.boxes = concat({origins + first * scaled(table.sizes, offset_unit), growth * table.sizes}, 1)};
  }
  if (form == Form::squared_sigmoids) {
    const Value centres = origins + (first * scalar(2) - scalar(0.5F)) * table.strides;
    return {.boxes = concat({centres, second * second * scaled(table.sizes, 4)}, 1)};
  }
  return {.boxes = concat({origins - first * table.strides, origins + second * table.strides}, 1),
          .form = BoxForm::corners};
}

Value CellCoding::points_from(const Value& numbers, int each, const Cells& cells) const {
  if (form == Form::decoded) return numbers;
  const CellTable table(cells);
  const Value points = split_axis(numbers, 1, {numbers.shape()[1] / each, each});
  const Value units = scaled(are_points_in_strides ? table.strides : table.sizes, point_unit);
  const Value places =
      unsqueeze(table.corners + table.strides * scalar(point_origin), 1) + slice(points, 2, 0, 2) * unsqueeze(units, 1);
  return merge_axes(each == 2 ? places : concat({places, unary(ScalarOp::sigmoid, slice(points, 2, 2, 1))}, 2), 1, 3);
}

}  // namespace anyfer
