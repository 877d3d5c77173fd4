#include "backends/cuda/offers/machine.hpp"

#include <algorithm>

namespace anyfer::cuda {
namespace {

bool is_machine_op(ScalarOp op) {
  using enum ScalarOp;
  constexpr ScalarOp kOps[] = {cast, neg,        round, abs, sqrt, exp, tanh, sigmoid, silu,
                               gelu, hard_swish, add,   sub, mul,  div, min,  max};
  return std::ranges::count(kOps, op) > 0;
}

}  // namespace

std::optional<std::vector<MachineStep>> machine_steps_of(const Pointwise& op, int inputs, int registers,
                                                         int first_free) {
  const std::vector<Instruction>& program = op.program;
  if (inputs > registers || program.back().op == ScalarOp::literal) return std::nullopt;
  const auto is_read_from = [&](int slot, size_t first) {
    return std::ranges::any_of(std::span(program).subspan(std::min(first, program.size())),
                               [&](const Instruction& reader) {
                                 return std::ranges::count(std::span(reader.operands, arity(reader.op)), slot) > 0;
                               });
  };
  std::vector<int> held(registers);  // The slot in each register.
  for (int index = 0; index < registers; ++index) held[index] = index < inputs ? index : -1;
  int accumulated = -1;

  std::vector<MachineStep> steps;
  const auto add_step = [&](ScalarOp kind, int slot, bool is_reversed) {
    MachineStep& step = steps.emplace_back(MachineStep{kind, MachineStep::kAccumulator, is_reversed});
    if (slot >= inputs && program[slot - inputs].op == ScalarOp::literal) {
      step.operand = MachineStep::kLiteral;
      step.literal = program[slot - inputs].literal;
    } else if (slot != accumulated) {
      step.operand = std::ranges::find(held, slot) - held.begin();
    }
  };
  for (size_t index = 0; index < program.size(); ++index) {
    const Instruction& instruction = program[index];
    if (instruction.op == ScalarOp::literal) continue;
    if (!is_machine_op(instruction.op)) return std::nullopt;
    const int first = instruction.operands[0], second = arity(instruction.op) == 2 ? instruction.operands[1] : first;
    const bool is_reversed = second == accumulated && first != accumulated;
    if (first != accumulated && !is_reversed) {
      add_step(ScalarOp::cast, first, false);
      accumulated = first;
    }
    if (instruction.op != ScalarOp::cast) add_step(instruction.op, is_reversed ? first : second, is_reversed);
    accumulated = inputs + static_cast<int>(index);

    // The next instruction finds the result in the accumulator, and any later one in a register.
    size_t next = index + 1;
    while (next < program.size() && program[next].op == ScalarOp::literal) ++next;
    if (!is_read_from(accumulated, next + 1)) continue;
    const auto spare =
        std::find_if(held.begin() + first_free, held.end(), [&](int slot) { return !is_read_from(slot, next); });
    if (spare == held.end()) return std::nullopt;
    if (steps.back().saved_in != MachineStep::kNowhere) add_step(ScalarOp::cast, accumulated, false);
    *spare = accumulated;
    steps.back().saved_in = spare - held.begin();
  }
  return steps;
}

}  // namespace anyfer::cuda
