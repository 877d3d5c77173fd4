// Exports that hold their own postprocessing. A box is x1, y1, x2 and y2.
//
//   labelled-boxes   RT-DETR's and D-FINE's own: outputs named boxes, scores, and labels or classes
//   dets-and-labels  MMDeploy's: [N, boxes, 5] of a box and its score, and the classes [N, boxes]
//   counted-boxes    YOLOv6's, YOLO-World's and YOLO-NAS's: how many boxes there are, and boxes, scores and classes

#include <algorithm>

#include "operators/compose.hpp"
#include "vision/heads/grid.hpp"
#include "vision/heads/sample.hpp"

namespace anyfer {
namespace {

/// With so many boxes in a batch that every cell has some, it is a YOLO before its NMS. Otherwise 0.
int anchors_before_nms(const Signature& signature, int64_t count) {
  return signature.is_segmented ? 0 : anchors_per_cell(signature.input, count / signature.batch);
}

}  // namespace

std::optional<Head> recognise_labelled_boxes(const Signature& signature) {
  const std::vector<Port>& outputs = signature.outputs;
  const auto index_of = [&](const char* name) {
    return std::ranges::find(outputs, name, &Port::name) - outputs.begin();
  };
  const int64_t boxes = index_of("boxes"), scores = index_of("scores"),
                labels = std::min(index_of("labels"), index_of("classes"));
  if (outputs.size() != 3 || std::max({boxes, scores, labels}) == 3) return {};
  const TensorType& type = outputs[boxes].type;
  const int64_t count = type.count() / 4;
  if (type.rank() < 2 || type.shape.back() != 4 || outputs[scores].type.count() != count ||
      outputs[labels].type.count() != count) {
    return {};
  }

  const auto decode = [=](std::span<const Value> values) {
    const Value rows = rows_of(values[boxes]);
    const Shape column{rows.shape()[0]};
    return Candidates{rows, reshape(values[scores], column), reshape(values[labels], column), {}, BoxForm::corners};
  };
  Head head{.class_count = signature.chosen_class_count(),
            .units = Units::either,
            .is_unproven = true,
            .convention = {.fit = Fit::stretch},
            .confidence = 0.5F,
            .decode = decode};
  const int anchors = anchors_before_nms(signature, count);
  if (anchors == 0) return head;
  const SampledRows rows(signature, {static_cast<size_t>(boxes), count / signature.batch, 4});
  const std::optional<BoxCoding> coding = rows.find_coding();
  if (!coding || !rows.is_telling()) return head;
  head.decode = [=](std::span<const Value> values) {
    const Candidates given = decode(values), read = coding->read(given.boxes);
    return Candidates{read.boxes, given.scores, given.classes, {}, read.form};
  };
  head.units = coding->units;
  head.convention = {};
  head.confidence = 0.25F;
  head.iou = usual_iou(anchors);
  return head;
}

std::optional<Head> recognise_counted_boxes(const Signature& signature) {
  const std::vector<Port>& outputs = signature.outputs;
  const auto index_of = [&](const char* word) {
    return std::ranges::find_if(outputs, [&](const Port& port) { return port.name.find(word) != std::string::npos; }) -
           outputs.begin();
  };
  const int64_t number = index_of("num_"), boxes = index_of("boxes"), scores = index_of("scores"),
                classes = std::min(index_of("labels"), index_of("classes"));
  if (outputs.size() != 4 || std::max({number, boxes, scores, classes}) == 4) return {};
  const TensorType& type = outputs[boxes].type;
  const int64_t count = type.count() / 4;
  if (type.rank() < 2 || type.shape.back() != 4 || outputs[number].type.count() != signature.batch ||
      outputs[scores].type.count() != count || outputs[classes].type.count() != count) {
    return {};
  }
  const auto decode = [=](std::span<const Value> values) {
    const Value rows = rows_of(values[boxes]);
    const Shape column{rows.shape()[0]};
    const Value is_counted = less(cast(iota(column[0]), DType::f32), reshape(values[number], {}));
    const auto counted = [&](int64_t output) { return select(is_counted, reshape(values[output], column), scalar(0)); };
    return Candidates{rows, counted(scores), counted(classes), {}, BoxForm::corners};
  };
  return Head{
      .class_count = signature.chosen_class_count(), .units = Units::either, .is_unproven = true, .decode = decode};
}

std::optional<Head> recognise_dets_and_labels(const Signature& signature) {
  constexpr int kColumns = 5;
  if (signature.outputs.size() != 2) return {};
  const size_t dets = signature.outputs[0].type.rank() > signature.outputs[1].type.rank() ? 0 : 1, labels = 1 - dets;
  Shape shape = signature.outputs[labels].type.shape;
  shape.push_back(kColumns);
  if (shape.size() < 2 || signature.outputs[dets].type.shape != shape) return {};
  const auto decode = [=](std::span<const Value> outputs) {
    const Value rows = rows_of(outputs[dets]);
    return Candidates{
        columns_of(rows, 0, 4), column_of(rows, 4), reshape(outputs[labels], {rows.shape()[0]}), {}, BoxForm::corners};
  };
  const int anchors = anchors_before_nms(signature, signature.outputs[labels].type.count());
  return Head{.class_count = signature.chosen_class_count(),
              .units = Units::either,
              .is_unproven = true,
              .convention = {.rounding = SideRounding::half_up},
              .iou = anchors > 0 ? usual_iou(anchors) : 1,
              .decode = decode};
}

}  // namespace anyfer
