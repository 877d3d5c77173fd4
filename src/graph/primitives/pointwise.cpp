#include "graph/primitives/pointwise.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "graph/primitives/views.hpp"

namespace anyfer {
namespace {

void check_domain(const Instruction& instruction) {
  using enum ScalarOp;
  const ScalarOp op = instruction.op;
  const bool needs_floats = op >= sqrt && op <= hard_swish;
  const bool needs_ints = op == bit_not || (op >= bit_and && op <= shift_right);
  if (is_float(instruction.from) ? needs_ints : needs_floats) {
    fail("the operation is not defined for {}", name_of(instruction.from));
  }
}

/// Whether the instruction is this operation on T, which is float or int64_t. If so, it fills `result`. An operand has
/// one element, or as many as that.
template <class T, ScalarOp kOp>
[[gnu::flatten]] bool try_loop(const Instruction& instruction, InputTensors operands, Tensor& result) {
  constexpr DType kType = std::is_same_v<T, float> ? DType::f32 : DType::i64;
  if (instruction.op != kOp || instruction.from != kType || result.dtype() != kType) return false;
  const Tensor &left = operands[instruction.operands[0]], &right = operands[instruction.operands[arity(kOp) - 1]];
  const T *a = left.values<T>().data(), *b = right.values<T>().data();
  const int a_step = left.count() > 1, b_step = right.count() > 1;
  for (T& element : result.values<T>()) {
    if constexpr (kType == DType::f32) {
      element = evaluate_float(kOp, *a, *b);
    } else {
      element = evaluate_int(kOp, *a, *b);
    }
    a += a_step;
    b += b_step;
  }
  return true;
}

/// A detector's anchors and a transformer's relative positions are folded anew for each shape, mostly by these.
bool try_plain_arithmetic(const Instruction& instruction, InputTensors operands, Tensor& result) {
  using enum ScalarOp;
  const auto any_of = [&]<class T, ScalarOp... kOps>() {
    return (try_loop<T, kOps>(instruction, operands, result) || ...);
  };
  return any_of.operator()<float, add, sub, mul, div>() ||
         any_of.operator()<int64_t, add, sub, mul, abs, min, max, less>();
}

}  // namespace

TensorType Pointwise::infer(InputTypes inputs) const {
  Shape shape;
  SmallVector<DType, kMaxInputs + kMaxInstructions> slots;
  for (const TensorType& input : inputs) {
    shape = broadcast_shapes(shape, input.shape);
    slots.push_back(input.dtype);
  }
  for (const Instruction& instruction : program) {
    check_domain(instruction);
    for (int i = 0; i < arity(instruction.op); ++i) {
      const DType needed = instruction.op == ScalarOp::select && i == 0 ? DType::boolean : instruction.from;
      const DType found = slots.at(instruction.operands[i]);
      if (found != needed && !(is_float(found) && is_float(needed))) {
        fail("operand {} is {}, where {} is needed", i + 1, name_of(found), name_of(needed));
      }
    }
    slots.push_back(instruction.to);
  }
  return {slots.back(), shape};
}

Tensor Pointwise::reference(InputTensors inputs, const TensorType& output) const {
  const auto in_flight = [](DType dtype) { return is_float(dtype) ? DType::f32 : DType::i64; };
  std::vector<Tensor> operands;
  operands.reserve(inputs.size());
  for (const Tensor& input : inputs) {
    const Tensor widened = input.converted(in_flight(input.dtype()));
    operands.push_back(input.count() == 1 ? widened : broadcast_tensor(widened, output.shape));
  }
  Tensor result({in_flight(output.dtype), output.shape});
  if (program.size() == 1 && try_plain_arithmetic(program[0], operands, result)) return result.converted(output.dtype);
  std::array<Scalar, kMaxInputs + kMaxInstructions> slots{};
  for (int64_t i = 0; i < result.count(); ++i) {
    size_t used = 0;
    for (const Tensor& operand : operands) {
      const int64_t at = operand.count() == 1 ? 0 : i;
      slots[used++] =
          is_float(operand.dtype()) ? Scalar{.f = operand.values<float>()[at]} : Scalar{operand.values<int64_t>()[at]};
    }
    for (const Instruction& step : program) {
      slots[used++] = evaluate(step, slots[step.operands[0]], slots[step.operands[1]], slots[step.operands[2]]);
    }
    if (is_float(output.dtype)) {
      result.values<float>()[i] = slots[used - 1].f;
    } else {
      result.values<int64_t>()[i] = slots[used - 1].i;
    }
  }
  return result.converted(output.dtype);
}

bool Pointwise::is_copy() const {
  return program.size() == 1 && program[0].op == ScalarOp::cast && (program[0].from == program[0].to || is_all_float());
}

bool Pointwise::is_all_float() const {
  return std::ranges::all_of(program, [](const Instruction& instruction) {
    return is_float(instruction.from) && is_float(instruction.to) && instruction.op != ScalarOp::select;
  });
}

}  // namespace anyfer
