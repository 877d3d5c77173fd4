#include "operators/suppress.hpp"

#include "operators/compose.hpp"

namespace anyfer {
namespace {

constexpr int64_t kMaxRows = 1 << 20;

/// Lanes of boxes that compete.
struct Field {
  Value boxes;            ///< [lanes, n, 4]
  Value scores, classes;  ///< [lanes, n]
};

Field with_best_classes(const Value& boxes, const Value& scores) {
  const int64_t count = scores.shape()[0];
  const Value best = make_node(BestClass{}, {scores, broadcast(scalar(1), {count})});
  const Value classes = slice(best, 0, 1, 1);
  const Value own = boxes.shape()[1] == 1 ? boxes : gather(boxes, 1, cast(reshape(classes, {count, 1, 1}), DType::i64));
  return {reshape(own, {1, count, 4}), slice(best, 0, 0, 1), classes};
}

Field with_all_classes(const Value& boxes, const Value& scores) {
  const Value lanes = transpose(scores, {1, 0});
  return {transpose(boxes, {1, 0, 2}), lanes, along(cast(iota(scores.shape()[1]), DType::f32), 0, 2)};
}

/// Also broadcasts the boxes and the classes to the scores.
Field narrowed(Field field, int64_t candidates) {
  if (candidates < field.scores.shape()[1]) {
    const Value best = make_node(TopK{1, candidates}, {field.scores});
    field = {gather(field.boxes, 1, unsqueeze(best, 2)), gather(field.scores, 1, best),
             field.classes.shape()[1] == 1 ? field.classes : gather(field.classes, 1, best)};
  }
  const Shape& shape = field.scores.shape();
  return {broadcast(field.boxes, joined(shape, {4})), field.scores, broadcast(field.classes, shape)};
}

Survivors suppress_together(const NmsRule& rule, int64_t limit, const Field& field) {
  const int64_t count = field.scores.type().count();
  const int kept = in_range(std::min(limit, count), 1, Nms::kMaxLimit, "the number of boxes to keep");
  const Value table = make_node(Nms{rule, kept}, {reshape(field.boxes, {count, 4}), reshape(field.scores, {count}),
                                                  reshape(field.classes, {count})});
  return {slice(table, 0, 1, kept), reshape(slice(slice(table, 0, 0, 1), 1, 0, 1), {1})};
}

Survivors suppress_by_class(const Suppressor& suppressor, const Field& field) {
  in_range(suppressor.images * field.scores.shape()[0], 1, 2 * kMaxRepeats, "the batch times the classes");
  std::vector<Value> tables, keys, counts;
  for (int64_t lane = 0; lane < in_range(field.scores.shape()[0], 1, kMaxRepeats, "the number of classes"); ++lane) {
    const Field own{slice(field.boxes, 0, lane, 1), slice(field.scores, 0, lane, 1), slice(field.classes, 0, lane, 1)};
    const auto [rows, count] =
        suppress_together(suppressor.rule, std::min(suppressor.class_limit, suppressor.limit), own);
    tables.push_back(rows);
    keys.push_back(select(first_of(rows.shape()[0], count), squeeze(slice(rows, 1, 4, 1), 1), scalar(-INFINITY)));
    counts.push_back(count);
  }
  const Value all = concat(tables, 0);
  const Value best = make_node(TopK{0, std::min(suppressor.limit, all.shape()[0])}, {concat(keys, 0)});
  return {gather(all, 0, unsqueeze(best, 1)),
          minimum(reduce(Reduce::Kind::sum, concat(counts, 0), 0), scalar(suppressor.limit))};
}

}  // namespace

Value first_of(int64_t length, const Value& count) { return less(cast(iota(length), DType::f32), count); }

Survivors suppress(const Suppressor& suppressor, const Value& boxes, const Value& scores) {
  const Shape& shape = scores.shape();
  if (shape.size() != 2 || scores.type().count() == 0 ||
      (boxes.shape() != Shape{shape[0], 1, 4} && boxes.shape() != Shape{shape[0], shape[1], 4})) {
    fail("the boxes {} do not match the scores {}", to_string(boxes.type()), to_string(scores.type()));
  }
  if (!(suppressor.rule.max_overlap >= 0)) fail("the overlap threshold is {}", suppressor.rule.max_overlap);
  in_range(suppressor.limit, 1, kMaxRows, "the number of boxes to keep");
  const Field field = narrowed((suppressor.best_class_only ? with_best_classes : with_all_classes)(boxes, scores),
                               in_range(suppressor.candidates, 1, kMaxElements, "the number of candidates"));

  // Taking all classes' boxes in one order of scores gives the best of what each would keep, unless a class has a
  // lower limit of its own.
  const bool is_one_pass = std::min(suppressor.limit, field.scores.type().count()) <= Nms::kMaxLimit &&
                           suppressor.class_limit >= std::min(suppressor.limit, field.scores.shape()[1]);
  const auto [rows, count] = is_one_pass || suppressor.best_class_only
                                 ? suppress_together(suppressor.rule, suppressor.limit, field)
                                 : suppress_by_class(suppressor, field);
  return {pad_axis(rows, 0, 0, suppressor.limit - rows.shape()[0], scalar(0)), count};
}

}  // namespace anyfer
