// Matches a model's outputs with the families of dense_families.cpp: first by their shapes, and then by what each part
// holds for the test image, in which nothing is seen.

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "operators/compose.hpp"
#include "vision/heads/dense_families.hpp"
#include "vision/heads/pyramid_outputs.hpp"
#include "vision/heads/yolo_layout.hpp"

namespace anyfer {
namespace {

/// Where a part lies.
struct DensePart {
  Role role;
  size_t field = 0;
  int64_t first = 0, count = 0;
  bool has_logits = false;
  bool stays_near_one_half = false;
};
using DenseParts = std::vector<DensePart>;

bool is_of_face_points(Role role) { return role == Role::face_points || role == Role::scored_face_points; }

/// How many points there are, and how many numbers each has.
std::array<int, 2> point_shape_of(Role role, std::array<int, 2> stated_points) {
  return is_of_face_points(role) ? std::array{5, role == Role::face_points ? 2 : 3} : stated_points;
}

/// 0 for the classes, which may be any number.
int64_t width_of(Role role, int box_width, std::array<int, 2> stated_points) {
  if (role == Role::box) return box_width;
  if (is_of_face_points(role) || role == Role::stated_points) {
    const auto [points, each] = point_shape_of(role, stated_points);
    return int64_t{points} * each;
  }
  return role == Role::classes ? 0 : role == Role::face_or_not ? 2 : 1;
}

/// Each way to give the parts their columns: side by side in the only field, or each with a field of its own.
std::vector<DenseParts> place_parts(const DenseFamily& family, const std::vector<PyramidOutputs::Field>& fields,
                                    int box_width, std::array<int, 2> stated_points) {
  DenseParts parts;
  for (const Role role : family.parts) {
    if (role != Role::stated_points || stated_points[0] > 0)
      parts.push_back({.role = role, .count = width_of(role, box_width, stated_points)});
  }
  if (fields.size() < parts.size()) parts.resize(parts.size() - family.optional_parts);
  if (fields.size() == 1) {
    int64_t spare = fields[0].columns, next = 0;
    for (const DensePart& part : parts) spare -= part.count;
    for (DensePart& part : parts) {
      if (part.role == Role::classes) part.count = std::max<int64_t>(spare, 1);
      part.first = std::exchange(next, next + part.count);
    }
    return next == fields[0].columns ? std::vector<DenseParts>(1, parts) : std::vector<DenseParts>();
  }
  if (fields.size() != parts.size()) return {};
  std::vector<DenseParts> ways;
  std::vector<size_t> order(fields.size());
  std::iota(order.begin(), order.end(), 0);
  do {
    DenseParts way = parts;
    bool fits = true;
    for (size_t i = 0; i < way.size(); ++i) {
      fits = fits && (way[i].role == Role::classes || way[i].count == fields[order[i]].columns);
      way[i] = {way[i].role, order[i], 0, fields[order[i]].columns};
    }
    if (fits) ways.push_back(std::move(way));
  } while (std::ranges::next_permutation(order).found);
  return ways;
}

/// Tells whether a part's values suit its role, and notes whether they are logits.
class PartJudge {
 public:
  PartJudge(const DenseFamily& family, const SampledRows& rows, DensePart& part, bool is_users_word)
      : family_(family),
        rows_(rows),
        part_(part),
        all_(rows.columns(part.first, part.first + part.count)),
        is_users_word_(is_users_word) {}

  bool fits() {
    if (all_.low > all_.high) return false;  // There was not one number.
    if (part_.role == Role::box) return has_boxes();
    if (is_of_face_points(part_.role)) return is_users_word_ || has_face_points();
    if (part_.role == Role::stated_points || part_.role == Role::sum_of_classes) return true;
    part_.has_logits = !all_.could_be_scores();
    if (part_.has_logits && !family_.takes_logits) return false;
    part_.stays_near_one_half = all_.stays_near_one_half(part_.has_logits);
    if (part_.role == Role::face_or_not) return mean(0) > mean(1);
    // After an objectness, the classes share out their scores as if something were there.
    if (part_.role != Role::objectness && std::ranges::count(family_.parts, Role::objectness) > 0) return true;
    for (int64_t column = 0; column < part_.count; ++column) {
      if (mean(column) > (part_.has_logits ? -1 : 0.25F)) return false;
    }
    return true;
  }

 private:
  float mean(int64_t column) const { return rows_.column(part_.first + column).mean; }

  bool has_boxes() {
    using enum CellCoding::Form;
    const CellCoding::Form form = family_.coding.form;
    if (form == decoded) {
      const std::optional<BoxCoding> coding = rows_.find_coding();
      return coding && coding->form == BoxCoding::Form::centre_and_size && !coding->is_y_first &&
             coding->units == Units::pixels;
    }
    if (form == distances) return all_.low > -2 && all_.mean > 0.2F && all_.mean < 16 && !all_.could_be_scores();
    if (form == distributions) return has_distributions();
    if (form == logarithms) return all_.low < 0 && std::abs(mean(0)) < 1.5F && std::abs(mean(1)) < 1.5F;
    part_.has_logits = !all_.could_be_scores();
    return part_.has_logits ? has_box_logits() : !rows_.find_coding();
  }

  /// The sigmoid of a logit that is further out is at the end of its range. No centre lies there, but where nothing is
  /// seen, some boxes of a trained model are as large as their anchors allow.
  bool has_box_logits() const {
    constexpr float kFurthestLogit = 8;
    const ColumnRange centres = rows_.columns(part_.first, part_.first + 2);
    return all_.low < 0 && std::max(-centres.low, centres.high) < kFurthestLogit &&
           std::max(std::abs(mean(0)), std::abs(mean(1))) < 1 &&
           std::max(std::abs(mean(2)), std::abs(mean(3))) < kFurthestLogit / 2;
  }

  /// A softmax's gradients add up to zero, so the mean of each side's logits stays where training began: at 0 or 1.
  bool has_distributions() const {
    constexpr float kFurthestMean = 4;
    const int64_t bins = part_.count / 4;
    for (int64_t first = part_.first; first < part_.first + part_.count; first += bins) {
      const ColumnRange side = rows_.columns(first, first + bins);
      if (side.could_be_scores() || std::abs(side.mean) > kFurthestMean) return false;
    }
    return true;
  }

  /// Where it sees nothing, a face detector gives the points of an upright face.
  bool has_face_points() const {
    enum : uint8_t { kLeftEye, kRightEye, kNose, kMouthLeft, kMouthRight };
    const int64_t each = point_shape_of(part_.role, {})[1];
    // Sixteen classes lie in the same columns. Their scores stay in 0..1, and their logits below 0 on the whole.
    if (each == 3 && (all_.could_be_scores() || std::min(mean(each * kRightEye), mean(each * kMouthRight)) <= 0))
      return false;
    const auto is_left_of = [&](int a, int b) { return mean(each * a) < mean(each * b); };
    const auto is_above = [&](int a, int b) { return mean(each * a + 1) < mean(each * b + 1); };
    return is_left_of(kLeftEye, kRightEye) && is_left_of(kMouthLeft, kMouthRight) && is_above(kLeftEye, kNose) &&
           is_above(kRightEye, kNose) && is_above(kNose, kMouthLeft) && is_above(kNose, kMouthRight);
  }

  const DenseFamily& family_;
  const SampledRows& rows_;
  DensePart& part_;
  ColumnRange all_;
  bool is_users_word_;
};

struct DenseReading {
  const DenseFamily* family;
  PyramidOutputs outputs;
  DenseParts parts;
  std::array<int, 2> point_shape;

  const DensePart* part(std::initializer_list<Role> roles) const {
    const auto found = std::ranges::find_first_of(parts, roles, {}, &DensePart::role);
    return found == parts.end() ? nullptr : &*found;
  }
  const DensePart& scores() const { return *part({Role::classes, Role::face, Role::face_or_not}); }
  const DensePart* points() const { return part({Role::face_points, Role::scored_face_points, Role::stated_points}); }

  Candidates decode(std::span<const Value> values, Size input, bool wants_points) const {
    std::vector<Value> fields;
    fields.reserve(outputs.fields.size());
    for (const PyramidOutputs::Field& field : outputs.fields) fields.push_back(outputs.matrix_of(field, values));
    const auto numbers = [&](const DensePart& own) { return columns_of(fields[own.field], own.first, own.count); };
    const auto squashed = [&](const DensePart& own) {
      return own.has_logits ? pointwise(ScalarOp::sigmoid, {numbers(own)}) : numbers(own);
    };
    Candidates candidates = family->coding.boxes_from(squashed(*part({Role::box})), outputs.cells);
    if (family->clips_corners)
      candidates.boxes = minimum(maximum(candidates.boxes, scalar(0)), in_pixels(scalar(1), input));
    candidates.scores = numbers(scores());
    if (const DensePart* objectness = part({Role::objectness}); objectness && family->takes_root) {
      candidates.scores = pointwise(ScalarOp::sqrt, {candidates.scores * numbers(*objectness)});
    } else if (objectness) {
      candidates.objectness = column_of(squashed(*objectness), 0);
    }
    if (wants_points) candidates.extras = family->coding.points_from(numbers(*points()), point_shape[1], outputs.cells);
    return candidates;
  }
};

std::optional<DenseReading> read_dense(const Signature& signature, const DenseFamily& family,
                                       std::array<int, 2> stated_points) {
  const bool is_users_word = signature.options.head && !signature.needs_proof;
  for (const PyramidOutputs& outputs : find_pyramid_outputs(signature, family.anchors, family.is_anchor_major)) {
    for (const int box_width : family.box_widths) {
      for (DenseParts& parts : place_parts(family, outputs.fields, box_width, stated_points)) {
        const auto fits = [&](DensePart& part) {
          return PartJudge(family, outputs.sample_of(outputs.fields[part.field], signature), part, is_users_word)
              .fits();
        };
        if (!std::ranges::all_of(parts, fits)) continue;
        DenseReading reading{&family, outputs, parts};
        if (reading.points()) reading.point_shape = point_shape_of(reading.points()->role, stated_points);
        // Beside scores, numbers outside 0..1 are no logits but decoded boxes that overhang the input.
        if (!reading.part({Role::box})->has_logits || reading.scores().has_logits) return reading;
      }
    }
  }
  return {};
}

bool shows_mark(const Signature& signature, const PyramidOutputs& outputs, Mark mark) {
  const size_t levels = outputs.cells.grids.size();
  const std::string& name = signature.outputs[0].name;
  if (mark == Mark::paddle_names) return name.find(".tmp_") != std::string::npos || name.starts_with("fetch_name_");
  if (mark == Mark::three_levels_apart) return levels == 3 && !outputs.has_levels_joined();
  if (mark == Mark::four_levels_joined) return levels == 4 && outputs.has_levels_joined() && outputs.fields.size() == 1;
  return mark == Mark::none_needed;
}

/// The options' anchors replace the family's. Only their sizes count, as the cells give their places.
std::vector<float> anchor_sizes_for(const Signature& signature, const DenseFamily& family, const Cells& cells) {
  const size_t count = cells.grids.size() * cells.anchors;
  const std::optional<std::vector<float>>& given = signature.options.anchors;
  if (family.anchor_sizes.empty()) {
    if (given) fail("the {} head takes no --anchors for this model", family.head.name);
    return {};
  }
  if (given ? given->size() != 4 * count : family.anchor_sizes.size() != 2 * count || cells.grids[0].stride != 8) {
    fail("it needs {} anchors, {} for each level from the finest on: give them with --anchors", count, cells.anchors);
  }
  if (!given) return family.anchor_sizes;
  std::vector<float> sizes;
  for (size_t i = 0; i < count; ++i)
    sizes.insert(sizes.end(),
                 {(*given)[4 * i + 2] * signature.input.width, (*given)[4 * i + 3] * signature.input.height});
  return sizes;
}

Head head_for(const Signature& signature, DenseReading reading) {
  Head head = reading.family->head;
  reading.outputs.cells.anchor_sizes = anchor_sizes_for(signature, *reading.family, reading.outputs.cells);
  const DensePart& scores = reading.scores();
  head.first_class = scores.role == Role::face_or_not;
  head.class_count = static_cast<int>(scores.count) - head.first_class;
  if (scores.role != Role::classes) head.labels = {"face"};
  if (scores.has_logits) head.score_function = head.first_class ? ScoreFunction::softmax : ScoreFunction::sigmoid;
  // YOLOv7 multiplies by the class's score after all if there are key points.
  head.scores_by_objectness = scores.role == Role::classes && scores.count == 1 && reading.part({Role::objectness}) &&
                              !reading.points() && (head.scores_by_objectness || scores.stays_near_one_half);
  const bool wants_points = reading.points() && signature.options.task != Task::detect;
  if (wants_points) {
    if (signature.options.keypoint_shape.value_or(reading.point_shape) != reading.point_shape)
      fail("the {} head has {} key points of {} numbers", head.name, reading.point_shape[0], reading.point_shape[1]);
    head.task = Task::pose;
    head.keypoint_shape = reading.point_shape;
  }
  head.decode = [=, input = signature.input](std::span<const Value> outputs) {
    return reading.decode(outputs, input, wants_points);
  };
  return head;
}

}  // namespace

std::optional<Head> recognise_dense(const Signature& signature) {
  const std::optional<std::string>& named = signature.options.head;
  // Ultralytics decodes all that it exports as one tensor, so the test image need not be run for that.
  if (signature.is_segmented || (!named && signature.outputs.size() == 1 && signature.metadata.contains("task")))
    return {};
  // No family has masks or angles, and an angle would pass for the logit of a class.
  const std::string task = signature.value_of("task");
  if (task == "segment" || task == "obb") return {};
  const std::array<int, 2> stated_points = stated_keypoint_shape(signature).value_or(std::array{0, 0});

  for (const DenseFamily& family : dense_families()) {
    if (named && named != family.head.name) continue;
    const std::optional<DenseReading> reading = read_dense(signature, family, stated_points);
    if (reading && (named || shows_mark(signature, reading->outputs, family.mark)))
      return head_for(signature, *reading);
    if (reading && !family.doubt.empty()) fail("{}", family.doubt);
  }
  return {};
}

}  // namespace anyfer
