#pragma once

// Formulas on tensors, for the operations that take many layers.

#include <concepts>

#include "import/compositions.hpp"

namespace anyfer::openvino {

/// A tensor of the network being built. Each operator adds a layer. The other operand may be a number: a float beside
/// floats, or an integer beside i64.
class Term {
 public:
  Term(NetworkBuilder& net, Name name) : net_(&net), name_(std::move(name)) {}

  const Name& name() const { return name_; }

  /// A layer with this as its first input. A list of integers is a constant.
  Term apply(std::string_view type, const auto&... others) const { return with({}, type, others...); }
  Term with(Attributes attributes, std::string_view type, const auto&... others) const {
    return {*net_, net_->add(type, {name_, operand(others)...}, std::move(attributes))};
  }

  Term operator+(const auto& other) const { return apply("Add", other); }
  Term operator-(const auto& other) const { return apply("Sub", other); }
  Term operator*(const auto& other) const { return apply("Mul", other); }
  Term operator/(const auto& other) const { return apply("Div", other); }
  Term operator<(const auto& other) const { return apply("Less", other); }
  Term operator>(const auto& other) const { return apply("Greater", other); }
  Term operator<=(const auto& other) const { return apply("LessOrEqual", other); }
  Term operator>=(const auto& other) const { return apply("GreaterOrEqual", other); }
  Term operator&(const Term& other) const { return apply("And", other); }
  Term operator!() const { return apply("Not"); }
  Term equals(const auto& other) const { return apply("Equal", other); }
  Term choose(const auto& if_true, const auto& if_false) const { return apply("Where", if_true, if_false); }
  Term clamp(const auto& low, const auto& high) const { return apply("Min", high).apply("Max", low); }

  Term cast(DType dtype) const { return {*net_, net_->cast(name_, dtype)}; }
  /// A 0 keeps that axis's length.
  Term reshape(const Ints& shape) const { return apply("Reshape", shape); }
  Term unsqueeze(const Ints& axes) const { return apply("Unsqueeze", axes); }
  Term transpose(Ints order) const { return {*net_, net_->transpose(name_, std::move(order))}; }
  Term slice(int64_t axis, int64_t first, int64_t end) const {
    return {*net_, slice_axis(*net_, name_, axis, first, end)};
  }
  Term join(int64_t axis, const auto&... others) const { return with({{"axis", axis}}, "Concat", others...); }

  /// An i64 scalar.
  Term length(int64_t axis) const { return apply("Shape").apply("Gather", axis); }
  /// The i64 list 0, 1, ... that is as long as an axis.
  Term places(int64_t axis) const { return Term(*net_, operand(0)).apply("Range", length(axis), 1); }
  /// Of booleans: true along an axis until the first that is true.
  Term before_first(int64_t axis) const { return cast(DType::i64).apply("CumSum", axis).equals(0); }

 private:
  static Name operand(const Term& term) { return term.name_; }
  Name operand(const Ints& list) const { return net_->ints(list); }
  Name operand(float number) const { return net_->real(number); }
  Name operand(std::integral auto number) const { return net_->integer(number); }

  NetworkBuilder* net_;
  Name name_;
};

}  // namespace anyfer::openvino
