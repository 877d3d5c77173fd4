// Detectors decode a box's centre and its size from the same distances with different constants, and join the two:
//
//   concat(f(x, y), g(x, y)) -> reshape(x * [a; c] + y * [b; d] + [e; f])   where f and g are affine in x and y
//
// with the constants stacked along a new axis. One short program then stands for two long ones side by side.

#include <algorithm>

#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

constexpr size_t kMostVariables = 2;

/// The constant factor of each variable, and then a constant term. An empty one is zero.
using Affine = std::vector<Value>;

bool is_constant(const Affine& form) {
  return form.back() && std::none_of(form.begin(), form.end() - 1, [](const Value& factor) { return bool{factor}; });
}

std::optional<Affine> apply_affine(ScalarOp op, Affine a, Affine b) {
  using enum ScalarOp;
  if (op == mul && is_constant(a)) std::swap(a, b);
  if (op != add && op != sub && ((op != mul && op != div) || !is_constant(b))) return {};
  for (size_t term = 0; term < a.size(); ++term) {
    if (op == mul || op == div) {
      if (a[term]) a[term] = pointwise(op, {a[term], b.back()});
    } else if (b[term]) {
      a[term] = pointwise(op, {a[term] ? a[term] : scalar(0), b[term]});
    }
  }
  return a;
}

std::vector<Value> variables_of(const Value& value) {
  std::vector<Value> variables;
  std::ranges::copy_if(value->inputs, std::back_inserter(variables),
                       [](const Value& input) { return !input.constant(); });
  return variables;
}

/// Every variable has a factor in the result.
std::optional<Affine> affine_form(const Value& value, const std::vector<Value>& variables) {
  std::vector<Affine> slots;
  const auto add_term = [&](size_t term, Value factor) {
    slots.emplace_back(variables.size() + 1)[term] = std::move(factor);
  };
  for (const Value& input : value->inputs)
    add_term(std::ranges::find(variables, input) - variables.begin(), input.constant() ? input : scalar(1));
  for (const Instruction& instruction : value.as<Pointwise>()->program) {
    if (instruction.op == ScalarOp::literal) {
      add_term(variables.size(), scalar(instruction.literal));
    } else if (auto form =
                   apply_affine(instruction.op, slots[instruction.operands[0]], slots[instruction.operands[1]])) {
      slots.push_back(std::move(*form));
    } else {
      return {};
    }
  }
  Affine& form = slots.back();
  if (!form.back()) form.back() = scalar(0);
  if (!std::ranges::all_of(form, [](const Value& factor) { return bool{factor}; })) return {};
  return form;
}

/// With the given rank, and then a new axis of length 1.
Value with_new_axis(const Value& x, int rank, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

/// The two joined along the axis, or nothing.
Value stacked(const Value& first, const Value& second, int axis, const Uses& uses) {
  const auto is_plain = [&](const Value& part) {
    return part.as<Pointwise>() && part.as<Pointwise>()->is_all_float() && part.dtype() == DType::f32 &&
           uses.is_sole(part) && part.shape() == first.shape() && part.rank() < kMaxRank;
  };
  if (!is_plain(first) || !is_plain(second)) return {};
  const std::vector<Value> variables = variables_of(first);
  const auto is_whole = [&](const Value& variable) { return variable.shape() == first.shape(); };
  if (variables.empty() || variables.size() > kMostVariables || !std::ranges::all_of(variables, is_whole) ||
      !std::ranges::is_permutation(variables, variables_of(second))) {
    return {};
  }
  const std::optional<Affine> top = affine_form(first, variables), bottom = affine_form(second, variables);
  if (!top || !bottom) return {};

  const auto constants = [&](size_t term) {
    const Shape shape = broadcast_shapes((*top)[term].shape(), (*bottom)[term].shape());
    const auto row = [&](const Affine& form) {
      return with_new_axis(broadcast(form[term], shape), first.rank(), axis);
    };
    return concat({row(*top), row(*bottom)}, axis);
  };
  // Each variable has its factor after it, and the constant term is last. The products come first, and then the sums.
  const size_t count = variables.size(), first_product = 2 * count + 1;
  std::vector<Value> inputs;
  Pointwise sum;
  const auto append = [&](ScalarOp op, size_t a, size_t b) {
    sum.program.push_back({.op = op, .operands = {static_cast<uint8_t>(a), static_cast<uint8_t>(b)}});
  };
  for (size_t term = 0; term < count; ++term) {
    inputs.insert(inputs.end(), {with_new_axis(variables[term], first.rank(), axis), constants(term)});
    append(ScalarOp::mul, 2 * term, 2 * term + 1);
  }
  inputs.push_back(constants(count));
  append(ScalarOp::add, first_product + count - 1, 2 * count);
  if (count == 2) append(ScalarOp::add, first_product, first_product + 2);
  Shape joined = first.shape();
  joined[axis] *= 2;
  return reshape(make_node(sum, inputs), joined);
}

Value stack_parts(const Value& value, const Uses& uses) {
  const auto* join = value.as<Concat>();
  if (!join || value->inputs.size() != 2 || !uses.is_exported) return {};
  return stacked(value->inputs[0], value->inputs[1], join->axis, uses);
}

}  // namespace

Graph stack_affine_parts(Graph graph) { return rewrite(std::move(graph), {stack_parts}); }

}  // namespace anyfer
