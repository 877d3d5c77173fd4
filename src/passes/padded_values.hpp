#pragma once

#include <map>
#include <unordered_map>

#include "passes/pad_counts.hpp"

namespace anyfer {

/// While a graph is padded: what stands for each of its values, and the tables so far. An axis of length 1 is never
/// padded.
class PaddedValues {
 public:
  enum class Growth : uint8_t { to_power_of_two, by_an_eighth, none };

  PaddedValues(const Graph& exact, const CountPadding& padding, Growth growth);

  /// For a length that is known to vary.
  int64_t capacity(int64_t count) const;
  /// The capacity if the length is one of the counts, and else the length.
  int64_t room_for(int64_t length) const { return result_.counts.contains(length) ? capacity(length) : length; }

  void set(const Value& exact, const Value& padded);
  /// As it is stored. A constant has room for each count in its shape.
  Shape shape_of(const Value& exact) const;
  /// What stands for `exact`, in a shape between its exact and its stored one; for a constant, in any larger shape.
  Value fit(const Value& exact, const Shape& shape);

  /// A new input with these elements.
  Value table(Tensor elements);
  /// True for the first `length` indices of an axis. It broadcasts to `shape`.
  Value mask(int64_t length, const Shape& shape, int axis);

  PaddedGraph finish(std::vector<NamedValue> outputs);

 private:
  Value fit_constant(const Value& exact, const Shape& shape);

  Growth growth_;
  PaddedGraph result_;
  std::unordered_map<const Node*, Value> padded_;
  std::map<std::pair<const Node*, Shape>, Value> fitted_;
};

}  // namespace anyfer
