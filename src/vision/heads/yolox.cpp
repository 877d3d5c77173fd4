// YOLOX: [N, cells, 5 + classes]. A row is the centre's offset from its cell and the logarithms of width and height,
// all in strides, then objectness and scores.

#include "core/error.hpp"
#include "vision/heads/grid.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

/// YOLOv6, and YOLOX exported with its decoder, have the same shape but boxes in pixels. Their last row has a centre
/// near the far corner, where an offset would be close to zero.
void refuse_decoded_boxes(const Tensor& output, const Grid& coarsest) {
  const Tensor floats = output.converted(DType::f32);
  const float* last_row = &floats.values<float>()[(output.shape()[1] - 1) * output.shape()[2]];
  if (last_row[0] > coarsest.columns * coarsest.stride / 2.0 && last_row[1] > coarsest.rows * coarsest.stride / 2.0) {
    fail(
        "the output has YOLOX's shape but its boxes are already decoded: give --head yolov5, which reads YOLOv6 as it "
        "is, and YOLOX with --channels bgr --std 1 --pad corner");
  }
}

Candidates decode(const Value& rows, const std::vector<Grid>& pyramid) {
  std::vector<float> cells;  // The column, the row and the stride of each.
  for (const Grid& grid : pyramid) {
    for (int cell = 0; cell < grid.rows * grid.columns; ++cell) {
      for (const int value : {cell % grid.columns, cell / grid.columns, grid.stride}) cells.push_back(value);
    }
  }
  const Value table = constant(Tensor::from_floats({rows.shape()[0], 3}, cells)), strides = columns_of(table, 2, 1);
  const Value centres = (columns_of(rows, 0, 2) + columns_of(table, 0, 2)) * strides;
  const Value sizes = pointwise(ScalarOp::exp, {columns_of(rows, 2, 2)}) * strides;
  return with_objectness(concat({centres, sizes}, 1), rows, rows.shape()[1] - kFirstClass);
}

}  // namespace

std::optional<Head> recognise_yolox(const Signature& signature) {
  if (signature.outputs.size() != 1) return {};
  const Shape& shape = signature.outputs[0].type.shape;
  if (shape.size() != 3 || shape[2] <= kFirstClass) return {};
  const std::vector<Grid> pyramid = find_pyramid(signature.input, shape[1]);
  if (pyramid.empty()) return {};
  return Head{
      .class_count = static_cast<int>(shape[2] - kFirstClass),
      .convention = {.fit = Fit::corner, .truncates_sides = true, .is_bgr = true, .deviation = {1, 1, 1}},
      .confidence = 0.3F,
      .iou = 0.45F,
      .decode = [=](std::span<const Value> outputs) { return decode(rows_of(outputs[0]), pyramid); },
      .confirm = [=](const Tensor& output) { refuse_decoded_boxes(output, pyramid.back()); },
  };
}

}  // namespace anyfer
