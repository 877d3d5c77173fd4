#pragma once

// The pieces from which heads build their decoding.

#include "graph/builder.hpp"

namespace anyfer {

/// All that a model proposes, as Nms takes it: boxes [n, 4] in the input's pixels, scores [n] and classes [n].
struct Candidates {
  Value boxes, scores, classes;
  BoxForm form = BoxForm::centre_and_size;
};

/// Columns of a matrix with a row for each box.
inline Value columns_of(const Value& rows, int64_t first, int64_t count) { return slice(rows, 1, first, count); }
/// One such column, as [n].
inline Value column_of(const Value& rows, int64_t index) {
  return reshape(columns_of(rows, index, 1), {rows.shape()[0]});
}

/// Takes centres and sizes [n, 4] and scores [n, classes], and gives each box its best class. With an objectness [n],
/// the score is their product, and boxes whose objectness is at most `confidence` are passed over.
Candidates with_best_class(const Value& boxes, const Value& class_scores, const Value& objectness = {},
                           float confidence = 0);

}  // namespace anyfer
