#include "graph/builder.hpp"
#include "passes/byte_pools.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

/// The byte less its zero point, as a float.
Value steps_of(const Value& x, const Quantisation& to) {
  const auto bound = [&](int byte) { return static_cast<float>(byte - to.zero_point); };
  return activate(pointwise(ScalarOp::round, {x / scalar(to.scale)}),
                  {Activation::Kind::clamp, bound(to.lowest()), bound(to.highest())});
}

bool computes(const Value& value) { return value.as<Pointwise>() && !value.as<Pointwise>()->is_copy(); }

Value shifted(const Value& x, int amount) { return amount == 0 ? x : x + scalar(amount); }

Value expand_conversion(const Value& value, const Uses&) {
  if (const auto* op = value.as<Quantise>(); op && computes(value->inputs[0]))
    return cast(shifted(steps_of(value->inputs[0], op->to), op->to.zero_point), op->to.dtype);
  if (const auto* op = value.as<Dequantise>())
    return shifted(cast(value->inputs[0], DType::f32), -op->from.zero_point) * scalar(op->from.scale);
  return {};
}

// max_pool(quantise(x)) -> quantise(max_pool(x)), after a first layer in floats, which a device may run with its pool
Value pool_before_rounding(const Value& value, const Uses& uses) {
  if (!picks_elements(value) || !value->inputs[0].as<Quantise>() || !uses.is_sole(value->inputs[0])) return {};
  const Value &rounded = value->inputs[0], &x = rounded->inputs[0];
  if (!x.as<Conv>() || !x.as<Conv>()->has_thin_input()) return {};
  return make_node(rounded->op, {make_node(value->op, {x})});
}

}  // namespace

Graph expand_quantisation(Graph graph) {
  // A pair in floats alone, which GPUs run many times faster than a mix of types.
  const Rule expand_pair = [](const Value& value, const Uses& uses) -> Value {
    const auto* first = value.as<Dequantise>() ? value->inputs[0].as<Quantise>() : nullptr;
    if (!first || !uses.is_sole(value->inputs[0])) return {};
    const Quantisation& from = value.as<Dequantise>()->from;
    return shifted(steps_of(value->inputs[0]->inputs[0], first->to), first->to.zero_point - from.zero_point) *
           scalar(from.scale);
  };
  return rewrite(rewrite(std::move(graph), {expand_pair, pool_before_rounding}), {expand_conversion});
}

}  // namespace anyfer
