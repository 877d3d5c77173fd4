// YOLOs that decode their boxes and leave NMS to the program. One output has a row, or a column, for each cell or each
// of its three anchors. A row starts with a box and ends with the numbers of the task. Between those are:
//
//   yolov8       a score for each class: YOLOv8 to YOLO12, and YOLO26 without its end-to-end branch
//   yolov5       an objectness, and then a score for each class: YOLOv5, v6 and v7
//   yolov7       the same, but the objectness alone is the score if there is one class
//   rows-of-six  the best class's score and its index, in either order: exports for DeepStream
//
// Many of these have one shape, so unless Ultralytics' metadata says which it is, the values for a test image decide.

#include "core/error.hpp"
#include "vision/heads/grid.hpp"
#include "vision/heads/sample.hpp"
#include "vision/heads/yolo_layout.hpp"

namespace anyfer {
namespace {

enum class RowKind : uint8_t { scores, objectness, score_and_class, class_and_score };

struct YoloReading {
  Matrix matrix;
  BoxCoding coding;
  RowKind kind = RowKind::scores;
  bool has_logit_objectness = false;
  bool is_yolo_v7 = false;
};

const char* head_name_of(const YoloReading& reading) {
  const RowKind kind = reading.kind;
  if (reading.is_yolo_v7) return "yolov7";
  return kind == RowKind::scores ? "yolov8" : kind == RowKind::objectness ? "yolov5" : "rows-of-six";
}

/// Tells what follows the boxes, in rows whose boxes are known to be decoded.
class RowJudge {
 public:
  RowJudge(const Signature& signature, const YoloLayout& layout, const YoloReading& reading, const SampledRows& rows)
      : signature_(signature),
        reading_(reading),
        rows_(rows),
        end_(reading.matrix.columns - layout.extras),
        anchors_(anchors_per_cell(signature.input, reading.matrix.rows)),
        is_plain_detector_(layout.task == Task::detect),
        has_logits_(signature.options.score_function.value_or(ScoreFunction::none) != ScoreFunction::none) {}

  /// Fails if the rows are of no kind, or not of the one that the options name.
  RowKind kind() const {
    const std::optional<std::string>& named = signature_.options.head;
    const std::optional<RowKind> chosen = chosen_class();
    if (chosen && named && named != "rows-of-six")
      fail("each row ends in one score and a class: give --head rows-of-six, or no --head");
    if (chosen) return *chosen;
    if (named == "rows-of-six") {
      if (end_ != kSix || !rows_.column(kSix - 1).could_be_classes() || !rows_.column(4).could_be_scores())
        fail("its rows are not a box, a score and a whole number for the class; without --head they are told apart");
      return RowKind::score_and_class;
    }
    if (rows_.is_telling() && !has_logits_) require_scores();
    const std::optional<bool> shown = shows_objectness();
    const bool names_objectness = named == "yolov5" || named == "yolov7";
    if (names_objectness && (end_ <= kFirstClass || shown == false))
      fail("its rows have no objectness before their class scores: give --head yolov8, or no --head");
    if (named == "yolov8" && shown == true && !reading_.matrix.is_turned)
      fail("its rows have an objectness before their class scores: give --head yolov5");
    if (named) return names_objectness ? RowKind::objectness : RowKind::scores;
    return has_objectness(shown) ? RowKind::objectness : RowKind::scores;
  }

 private:
  static constexpr int kSix = 6;

  /// A quantised score may be 0 all over the test image, and the score of a YOLOv5's only class 1.
  std::optional<RowKind> chosen_class() const {
    if (end_ != kSix || !rows_.is_telling()) return {};
    const ColumnRange first = rows_.column(4), second = rows_.column(5);
    const bool has_centres = reading_.coding.form == BoxCoding::Form::centre_and_size;
    if (second.could_be_classes() && first.could_be_scores() && (second.high > 1 || !first.is_whole) &&
        (!has_centres || second.high > 1 || second.low == 0)) {
      return RowKind::score_and_class;
    }
    if (first.could_be_classes() && second.could_be_scores() && !second.is_whole && (!has_centres || first.high > 1))
      return RowKind::class_and_score;
    return {};
  }

  void require_scores() const {
    const ColumnRange all = rows_.columns(4, end_);
    if (all.high == 0 && all.low == 0 && rows_.finest_step() > kCoarsestScoreStep)
      refuse_shared_scale(rows_.finest_step());
    if (all.could_be_scores()) return;
    int64_t first_other = 4;
    while (rows_.column(first_other).could_be_scores()) ++first_other;
    if (first_other == 4 && all.mean < 0) fail("its scores are logits, down to {:.3g}: give --scores sigmoid", all.low);

    const int64_t others = end_ - first_other;
    const bool may_add_task = is_plain_detector_ && first_other > 4;
    if (may_add_task && others == 1 && all.low > -4 && all.high < 4)
      fail("its last number for each box is no score, and may be an angle: give --task obb");
    for (const int each : {3, 2}) {
      bool are_points = may_add_task && others % each == 0;
      for (int64_t column = first_other; are_points && column < end_; ++column) {
        const ColumnRange range = rows_.column(column);
        are_points = (column - first_other) % each == 2 ? range.could_be_scores() : range.high > kLargestFraction;
      }
      if (are_points && (anchors_ == 1 || first_other > kFirstClass))
        fail("its scores are followed by key points: give --task pose --keypoints {},{}", others / each, each);
    }
    fail("its boxes are followed by numbers from {:.4g} to {:.4g}, which are not scores; no head reads that layout",
         all.low, all.high);
  }

  /// Where nothing is seen, an objectness is near 0, or always 1 as in YOLOv6, while the classes after it share out
  /// their scores as if something were there. Without an objectness, all are near 0. Nothing if that does not tell.
  std::optional<bool> shows_objectness() const {
    if (end_ <= kFirstClass) return false;
    if (!rows_.is_telling() || has_logits_) return {};
    const ColumnRange first = rows_.column(kObjectness);
    const float best = rows_.mean_best(kFirstClass, end_);
    if (first.low == 1 || (best > 0.05F && first.mean < best / 5)) return true;
    // Some exports multiply the classes' scores by the objectness, and keep it too.
    if (best < 0.01F && (anchors_ != 3 || !rows_.is_ceiling(kObjectness, kFirstClass, end_))) return false;
    return {};
  }

  bool has_objectness(std::optional<bool> shown) const {
    const int names = signature_.label_count();
    if (anchors_ == 3) return shown != false || names == end_ - kFirstClass;
    if (shown == false || (!shown && (reading_.matrix.is_turned || names == end_ - 4))) return false;
    if (rows_.column(kObjectness).low == 1) return true;
    if (is_plain_detector_ && shown == true && rows_.mean_best(4, end_ - 1) < 0.01F && reading_.matrix.is_turned)
      fail("its last number for each box is high where nothing is seen, as an angle is: give --task obb");
    // The layout would be clear, but not how the input is normalised.
    fail(
        "its boxes are decoded and {} an objectness: give --head yolov5, and for a YOLOX also --channels bgr --std 1 "
        "--pad corner{}",
        shown ? "followed by" : "perhaps followed by", shown ? "" : "; or --head yolov8 if there is none");
  }

  const Signature& signature_;
  const YoloReading& reading_;
  const SampledRows& rows_;
  int64_t end_;  ///< Of the scores in a row.
  int anchors_;
  bool is_plain_detector_, has_logits_;
};

std::optional<YoloReading> read_yolo(const Signature& signature, const YoloLayout& layout, const Matrix& matrix) {
  const int anchors = anchors_per_cell(signature.input, matrix.rows), names = signature.own_name_count();
  const int64_t scores = matrix.columns - 4 - layout.extras;
  const bool is_named = signature.options.head.has_value();
  if (scores < 1 || (anchors == 0 && (!is_named || matrix.rows == 0))) return {};
  if (!is_named && signature.metadata.contains("task") && matrix.is_turned && anchors == 1 &&
      (names == 0 || names == scores)) {
    // YOLOs for TensorFlow and TFLite have either unit, and many files do not say which.
    const bool is_in_doubt = signature.is_channels_last || signature.value_of("detection.coordinates") == "unstated";
    return YoloReading{matrix, {.units = is_in_doubt ? Units::either : Units::pixels}};
  }

  const SampledRows rows(signature, matrix);
  const std::optional<BoxCoding> coding = rows.find_coding();
  if (!coding) return {};
  // Values that do not tell leave it to the shape, and one row for each cell is YOLOX's.
  if (!rows.is_telling() && (signature.needs_proof ||
                             (!is_named && anchors == 1 && !matrix.is_turned && signature.label_count() != scores))) {
    return {};
  }
  YoloReading reading{matrix, *coding};
  reading.kind = RowJudge(signature, layout, reading, rows).kind();
  reading.has_logit_objectness =
      signature.options.score_function == ScoreFunction::sigmoid && !rows.column(kObjectness).could_be_scores();
  const bool has_one_class = reading.kind == RowKind::objectness && scores == 2 && anchors == 3;
  const bool shows_yolo_v7 =
      has_one_class &&
      (signature.decodes_as_yolo_v7 ||
       (rows.is_telling() && rows.column(kFirstClass).stays_near_one_half(reading.has_logit_objectness)));
  if (signature.options.head == "yolov7" && signature.needs_proof && !shows_yolo_v7) return {};
  reading.is_yolo_v7 = is_named ? signature.options.head == "yolov7" : shows_yolo_v7;
  return reading;
}

Candidates decode_yolo(const YoloReading& reading, const Value& rows, int classes) {
  Candidates candidates = reading.coding.read(rows);
  if (reading.kind == RowKind::scores) {
    candidates.scores = columns_of(rows, 4, classes);
  } else if (reading.kind == RowKind::objectness) {
    candidates.scores = columns_of(rows, kFirstClass, classes);
    candidates.objectness = column_of(rows, kObjectness);
    if (reading.has_logit_objectness) candidates.objectness = pointwise(ScalarOp::sigmoid, {candidates.objectness});
  } else {
    const bool is_swapped = reading.kind == RowKind::class_and_score;
    candidates.scores = column_of(rows, is_swapped ? 5 : 4);
    candidates.classes = column_of(rows, is_swapped ? 4 : 5);
  }
  return candidates;
}

}  // namespace

std::optional<Head> recognise_yolo(const Signature& signature) {
  const std::optional<YoloLayout> layout = find_yolo_layout(signature);
  if (!layout) return {};
  // Of two axes that could both count boxes, the last does in YOLOv8. Where neither could, the longer is tried first.
  const auto counts_boxes = [&](int axis) { return anchors_per_cell(signature.input, layout->shape[axis]) > 0; };
  const bool tries_turned_first = counts_boxes(2) || (!counts_boxes(1) && layout->shape[2] >= layout->shape[1]);
  for (const bool is_turned : {tries_turned_first, !tries_turned_first}) {
    const std::optional<YoloReading> reading =
        read_yolo(signature, *layout, Matrix::of(signature, layout->output, is_turned));
    if (!reading) continue;
    const RowKind kind = reading->kind;
    const bool has_chosen = kind != RowKind::scores && kind != RowKind::objectness;
    const int classes = static_cast<int>(reading->matrix.columns) - 4 - (kind == RowKind::objectness) - layout->extras;
    const auto decode = [=](std::span<const Value> outputs) {
      const Value rows = reading->matrix.from(outputs);
      return layout->with_extras(decode_yolo(*reading, rows, classes), rows, outputs);
    };
    const bool is_v5 = kind == RowKind::objectness || anchors_per_cell(signature.input, reading->matrix.rows) == 3;
    return Head{.name = head_name_of(*reading),
                .task = layout->task,
                .class_count = has_chosen ? signature.chosen_class_count() : classes,
                .scores_by_objectness = reading->is_yolo_v7 && classes == 1 && layout->task != Task::pose,
                .keypoint_shape = layout->keypoint_shape,
                .units = reading->coding.units,
                .is_unproven = has_chosen,
                .iou = is_v5 ? 0.45F : 0.7F,
                .decode = decode};
  }
  return {};
}

}  // namespace anyfer
