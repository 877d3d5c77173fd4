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
  for (const Tensor& input : inputs) {
    operands.push_back(broadcast_tensor(input.converted(in_flight(input.dtype())), output.shape));
  }
  Tensor result({in_flight(output.dtype), output.shape});
  // A detector's anchors are folded anew for each shape, and that is plain arithmetic on floats.
  if (const Instruction& only = program[0]; program.size() == 1 && is_all_float() && arity(only.op) == 2) {
    const auto apply = [&](const auto& operation) {
      std::ranges::transform(operands[only.operands[0]].values<float>(), operands[only.operands[1]].values<float>(),
                             result.values<float>().begin(), operation);
      return result.converted(output.dtype);
    };
    if (only.op == ScalarOp::add) return apply(std::plus());
    if (only.op == ScalarOp::sub) return apply(std::minus());
    if (only.op == ScalarOp::mul) return apply(std::multiplies());
    if (only.op == ScalarOp::div) return apply(std::divides());
  }
  std::array<Scalar, kMaxInputs + kMaxInstructions> slots{};
  for (int64_t i = 0; i < result.count(); ++i) {
    size_t used = 0;
    for (const Tensor& operand : operands) {
      slots[used++] =
          is_float(operand.dtype()) ? Scalar{.f = operand.values<float>()[i]} : Scalar{operand.values<int64_t>()[i]};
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
