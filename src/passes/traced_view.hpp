#pragma once

// What a chain of views does in all, whichever way an exporter spelled it.

#include "passes/rewrite.hpp"

namespace anyfer {

/// A value as a view of the row-major elements of an earlier one.
struct TracedView {
  Value root;
  View view;

  /// Goes back through views, as far as strides can express them together.
  static TracedView of(const Value& value);

  /// The same elements as views of the root. Empty unless they are all of the root's, in some order of its axes.
  Value as_value() const;
};

/// A value as views of a source, none of which has another reader.
struct SoleViews {
  Value source;
  std::vector<Value> views;  ///< From the value towards the source.

  /// Empty if a view or the source has another reader, or the value has others than the `readers` in a pattern.
  static std::optional<SoleViews> of(const Value& value, const Uses& uses, int readers = 1);

  /// The same views of another value of the source's shape.
  Value on(Value other) const;
};

/// concat(parts, axis), without a copy if the parts are neighbouring pieces that make up one tensor.
Value rejoined(const std::vector<Value>& parts, int axis);

}  // namespace anyfer
