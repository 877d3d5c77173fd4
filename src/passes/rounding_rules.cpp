#include "passes/rounding_rules.hpp"

#include "passes/fusable.hpp"

namespace anyfer {
namespace {

struct Rounded {
  Value exact;
  std::optional<Quantisation> rounding;
};

Rounded before_rounding(const Value& value) {
  const auto* op = value.as<Dequantise>() ? value->inputs[0].as<Quantise>() : nullptr;
  if (!op || op->to != value.as<Dequantise>()->from) return {value};
  return {value->inputs[0]->inputs[0], op->to};
}

}  // namespace

Value fuse_quantise(const Value& value, const Uses& uses) {
  auto found = value.as<Quantise>() ? Fusable::find(value->inputs[0], uses) : std::nullopt;
  if (!found || !found->conv.integer) return {};
  found->conv.integer->output = value.as<Quantise>()->to;
  return found->finish();
}

Value fuse_dequantise(const Value& value, const Uses& uses) {
  auto found = value.as<Dequantise>() ? Fusable::find(value->inputs[0], uses) : std::nullopt;
  if (!found || !found->conv.integer) return {};
  IntegerConv& integer = *found->conv.integer;
  const Residual residual = found->conv.residual;
  if (integer.output != value.as<Dequantise>()->from || integer.activated || residual == Residual::after_activation)
    return {};
  const bool are_sums = found->lacks_activation() && residual == Residual::none && !integer.sums;
  std::swap(are_sums ? integer.sums : integer.activated, integer.output);
  return found->finish();
}

Value fuse_rounded_gate(const Value& value, const Uses& uses) {
  for (int side = 0; side < 2 && is_op(value, ScalarOp::mul); ++side) {
    const Rounded gate = before_rounding(value->inputs[1 - side]), gated = before_rounding(value->inputs[side]);
    if (!gate.rounding || !is_op(gate.exact, ScalarOp::sigmoid) || gate.exact->inputs[0] != gated.exact) continue;
    auto found = Fusable::find(gated.exact, uses, 2);
    if (!found || !found->conv.integer || !found->lacks_activation()) continue;
    found->conv.activation = {Activation::Kind::silu};
    found->conv.integer->gate = gate.rounding;
    found->conv.integer->gated = gated.rounding;
    return found->finish();
  }
  return {};
}

}  // namespace anyfer
