#include "vision/scoring.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "core/text.hpp"
#include "operators/compose.hpp"

namespace anyfer {
namespace {

Value table_of(const std::vector<float>& values) { return constant(Tensor::from_floats({std::ssize(values)}, values)); }

Value probabilities(const Value& outputs, const Head& head) {
  if (head.scores_by_objectness) return broadcast(scalar(1), outputs.shape());
  Value scores = outputs;
  if (head.score_function == ScoreFunction::softmax) scores = softmax(outputs, 1);
  if (head.score_function == ScoreFunction::sigmoid) scores = pointwise(ScalarOp::sigmoid, {outputs});
  return columns_of(scores, head.first_class, head.class_count);
}

/// Each box with its best class.
Candidates with_best_class(Candidates candidates, float confidence) {
  const Value weights =
      candidates.objectness ? candidates.objectness : broadcast(scalar(1), {candidates.boxes.shape()[0]});
  const Value best = transpose(make_node(BestClass{confidence}, {candidates.scores, weights}), {1, 0});
  candidates.scores = column_of(best, 0);
  candidates.classes = column_of(best, 1);
  return candidates;
}

/// The best pairs of a box and a class.
Candidates with_best_pairs(Candidates candidates) {
  const int64_t all = candidates.scores.type().count(), count = std::min<int64_t>(all, Nms::kMaxLimit);
  const Value classes = constant(Tensor::from_ints({}, {candidates.scores.shape()[1]}));
  const Value scores = reshape(candidates.scores, {all}), pairs = make_node(TopK{0, count}, {scores});
  candidates.boxes = make_node(Gather{0}, {candidates.boxes, reshape(pairs / classes, {count, 1})});
  candidates.scores = make_node(Gather{0}, {scores, pairs});
  candidates.classes = cast(pointwise(ScalarOp::remainder, {pairs, classes}), DType::f32);
  return candidates;
}

/// NaN stays, so that it is reported.
Value above(const Value& scores, const Value& thresholds) {
  return select(less_equal(scores, thresholds), scalar(0), scores);
}

}  // namespace

Scoring::Scoring(const DetectorOptions& options)
    : targets_(options.labels->size()), wanted_(targets_.size(), !options.classes || options.classes->empty()) {
  const Labels& labels = *options.labels;
  std::iota(targets_.begin(), targets_.end(), 0);
  for (const std::string& name : options.classes.value_or(Labels())) {
    for (const size_t index : classes_called(name, labels)) wanted_[index] = 1;
  }
  for (const std::string& name : options.excluded_classes.value_or(Labels())) {
    for (const size_t index : classes_called(name, labels)) wanted_[index] = 0;
  }
  merges_ = options.aggregate_labels.value_or(false);
  std::map<std::string, size_t> first_called;
  for (size_t index = 0; merges_ && index < labels.size(); ++index) {
    targets_[index] = labels[index] == "other" ? -1.F : first_called.try_emplace(labels[index], index).first->second;
    if (targets_[index] < 0) wanted_[index] = 0;
  }
  filters_ = std::ranges::count(wanted_, 0) > 0;
}

Value Scoring::merged(const Value& class_scores) const {
  const int64_t count = std::ssize(targets_);
  Tensor shares({DType::f32, {count, count}});
  for (int64_t index = 0; index < count; ++index) {
    if (targets_[index] >= 0) shares.values<float>()[index * count + static_cast<int64_t>(targets_[index])] = 1;
  }
  return pointwise(ScalarOp::min, {matmul(class_scores, constant(shares)), scalar(1)});
}

Thresholds Scoring::thresholds(float confidence) const {
  Thresholds result = wanted_;
  for (float& each : result) each = each > 0 ? confidence : INFINITY;
  return result;
}

Candidates Scoring::apply(Candidates candidates, const Head& head, float confidence, const Value& thresholds) const {
  const bool has_chosen = static_cast<bool>(candidates.classes);
  if (!has_chosen) {
    candidates.scores = probabilities(candidates.scores, head);
    if (merges_) candidates.scores = merged(candidates.scores);
    if (head.is_multi_label) {
      if (thresholds) candidates.scores = above(candidates.scores, thresholds);
      if (!thresholds && filters_) candidates.scores = candidates.scores * table_of(wanted_);
      return with_best_pairs(candidates);
    }
    candidates = with_best_class(candidates, confidence);
  }
  const auto look_up = [&](const Value& table) {
    return make_node(Gather{0}, {table, cast(candidates.classes, DType::i64)});
  };
  if (thresholds) candidates.scores = above(candidates.scores, look_up(thresholds));
  if (!thresholds && filters_) candidates.scores = candidates.scores * look_up(table_of(wanted_));
  if (merges_ && has_chosen) candidates.classes = look_up(table_of(targets_));
  return candidates;
}

}  // namespace anyfer
