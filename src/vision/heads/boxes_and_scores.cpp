// Decoded boxes [N, boxes, 4] beside class scores [N, boxes, classes], before NMS: YOLO-World, YOLO-NAS and PP-YOLOE.
// Either may have its last two axes the other way round.

#include "vision/heads/grid.hpp"
#include "vision/heads/sample.hpp"

namespace anyfer {
namespace {

/// Each way to take an output as a matrix. YOLOv4's boxes are [N, boxes, 1, 4].
std::vector<Matrix> matrices_in(const Signature& signature, size_t output) {
  const Shape& shape = signature.outputs[output].type.shape;
  if (shape.size() == 4 && shape[2] == 1) return {Matrix::of(signature, output)};
  if (shape.size() != 3) return {};
  return {Matrix::of(signature, output), Matrix::of(signature, output, true)};
}

std::optional<Head> read_beside(const Signature& signature, const Matrix& boxes, const Matrix& scores) {
  // An SSD or a DETR may have decoded its boxes too, but takes its input in other ways.
  const int anchors = anchors_per_cell(signature.input, boxes.rows);
  if (boxes.columns != 4 || boxes.rows != scores.rows || boxes.rows * scores.columns == 0 ||
      (!signature.options.head && (anchors == 0 || signature.options.anchors))) {
    return {};
  }
  const SampledRows box_rows(signature, boxes), score_rows(signature, scores);
  if (!box_rows.is_telling() && (!signature.options.head || signature.needs_proof)) return {};
  std::optional<BoxCoding> coding = box_rows.find_coding();
  // Boxes that a model has chosen among its own need not spread.
  if (signature.options.head && (!coding || !box_rows.is_telling()) && box_rows.has_ordered_corners())
    coding = {.form = BoxCoding::Form::corners};
  const bool has_logits = !score_rows.columns(0, scores.columns).could_be_scores();
  if (!coding || (has_logits && !signature.options.score_function)) return {};

  // The first column is the background's if it is high where nothing is seen.
  const bool has_background = signature.options.score_function == ScoreFunction::softmax ||
                              (score_rows.column(0).mean > 0.8F && score_rows.mean_best(1, scores.columns) < 0.2F);
  const int first_class = has_background && scores.columns > 1;
  const auto decode = [=](std::span<const Value> outputs) {
    Candidates candidates = coding->read(boxes.from(outputs));
    candidates.scores = scores.from(outputs);
    return candidates;
  };
  return Head{.class_count = static_cast<int>(scores.columns - first_class),
              .first_class = first_class,
              .units = coding->units,
              .iou = usual_iou(anchors),
              .decode = decode};
}

}  // namespace

std::optional<Head> recognise_boxes_and_scores(const Signature& signature) {
  if (signature.outputs.size() != 2) return {};
  if (signature.has_scale_factor &&
      (!signature.options.head || (signature.needs_proof && signature.options.head == "boxes-and-scores")))
    return {};  // Paddle's heads take it.
  for (const size_t output : {0, 1}) {
    for (const Matrix& boxes : matrices_in(signature, output)) {
      for (const Matrix& scores : matrices_in(signature, 1 - output)) {
        if (std::optional<Head> head = read_beside(signature, boxes, scores)) return head;
      }
    }
  }
  return {};
}

}  // namespace anyfer
