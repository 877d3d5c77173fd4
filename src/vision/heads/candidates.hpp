#pragma once

// The pieces from which heads build their decoding.

#include "graph/builder.hpp"

namespace anyfer {

/// Every box that a model proposes, as Nms takes them: corners [n, 4] in the input's pixels, scores [n] and classes
/// [n].
struct Candidates {
  Value corners, scores, classes;
};

/// Columns of a matrix with a row for each box.
inline Value columns_of(const Value& rows, int64_t first, int64_t count) { return slice(rows, 1, first, count); }
/// One such column, as [n].
inline Value column_of(const Value& rows, int64_t index) {
  return reshape(columns_of(rows, index, 1), {rows.shape()[0]});
}

/// `value`, but NaN wherever `witness` is.
Value with_nan_of(const Value& value, const Value& witness);

/// Takes centres [n, 2], sizes [n, 2] and scores [n, classes], and gives each box its best class. A box with any score
/// that is not a number gets NaN, so that it is reported and not mistaken for an empty scene.
Candidates with_best_class(const Value& centres, const Value& sizes, const Value& class_scores);

}  // namespace anyfer
