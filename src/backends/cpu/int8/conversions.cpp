// What leads into integer convolutions and between them: floats to bytes, and any function of one byte.

#include <cmath>
#include <numeric>

#include "backends/cpu/int8/kernels.hpp"
#include "backends/cpu/kernels/tiling.hpp"

namespace anyfer::cpu {
namespace {

double conversion_cycles(const Step& step, const IntegerRoutines& routines) {
  return 4.0 * element_count(step.output.shape()) / routines.lanes;
}

/// Has `convert` turn runs of `From` into bytes. Where an operand's rows are not runs, a block passes through a copy.
template <class From, class Convert>
class Conversion final : public TaskKernel {
 public:
  Conversion(const Step& step, const Target& target, const IntegerRoutines& routines, Convert convert)
      : simd_(target.simd),
        grid_({step.output.view, step.inputs[0].view}, target, conversion_cycles(step, routines)),
        convert_(std::move(convert)) {}

  int64_t task_count() const override { return grid_.task_count(); }

  void run(int64_t task, const TaskMemory& memory) const override {
    grid_.for_each_block(task, [&](const Block& block) {
      const Matrix<const From> from = grid_.part(1, reinterpret_cast<const From*>(memory.inputs[0]), block);
      const Matrix<uint8_t> to = grid_.part(0, reinterpret_cast<uint8_t*>(memory.output), block);
      if (from.column_stride == 1 && to.column_stride == 1) {
        for (int64_t row = 0; row < block.rows; ++row) convert_(memory, from.at(row, 0), block.columns, to.at(row, 0));
        return;
      }
      From elements[BlockGrid::kBlockSize];
      uint8_t bytes[BlockGrid::kBlockSize];
      if constexpr (std::is_same_v<From, float>) {
        simd_.copy(from, {elements, block.columns, 1}, block.rows, block.columns);
      } else {
        copy_bytes(from, {elements, block.columns, 1}, block);
      }
      convert_(memory, elements, block.size(), bytes);
      copy_bytes({bytes, block.columns, 1}, to, block);
    });
  }

 private:
  const Routines& simd_;
  BlockGrid grid_;
  Convert convert_;
};

template <class From, class Convert>
Offer conversion_offer(const Step& step, const Target& target, const IntegerRoutines& routines,
                       const Convert& convert) {
  return {conversion_cycles(step, routines), [&step, target, &routines, convert](WeightStore&) {
            return std::make_unique<Conversion<From, Convert>>(step, target, routines, convert);
          }};
}

/// Whether the step is u8(min(max(round(x / scale) + zero, 0), 255)) of those three inputs, the last two of which are
/// single numbers. Dynamic quantisation computes them while it runs.
bool quantises_by_inputs(const Step& step) {
  constexpr size_t kInputs = 3;
  const auto* op = step.as<Pointwise>();
  if (!op || step.output.dtype != DType::u8 || step.inputs.size() != kInputs) return false;
  for (size_t i = 0; i < kInputs; ++i) {
    const Operand& input = step.inputs[i];
    if (input.dtype != DType::f32) return false;
    if (i > 0 && input.view != View{input.shape(), Strides(input.shape().size()), input.view.offset}) return false;
  }
  // Each of these follows the first operand back by one instruction.
  size_t slot = kInputs + op->program.size() - 1;
  uint8_t second = 0;
  const auto is = [&](ScalarOp wanted, DType to = DType::f32) {
    if (slot < kInputs) return false;
    const Instruction& instruction = op->program[slot - kInputs];
    slot = instruction.operands[0];
    second = instruction.operands[1];
    return instruction.op == wanted && instruction.from == DType::f32 && instruction.to == to;
  };
  const auto is_second = [&](float number) {
    const Instruction* literal = second < kInputs ? nullptr : &op->program[second - kInputs];
    return literal && literal->op == ScalarOp::literal && literal->literal == number;
  };
  return is(ScalarOp::cast, DType::u8) && is(ScalarOp::min) && is_second(UINT8_MAX) && is(ScalarOp::max) &&
         is_second(0) && is(ScalarOp::add) && second == 2 && is(ScalarOp::round) && is(ScalarOp::div) && second == 1 &&
         slot == 0;
}

}  // namespace

std::optional<Offer> offer_dynamic_quantise(const Step& step, const Target& target, const IntegerRoutines& routines) {
  if (!quantises_by_inputs(step)) return std::nullopt;
  const auto convert = [run = routines.quantise](const TaskMemory& memory, const float* from, int64_t count,
                                                 uint8_t* bytes) {
    const float scale = memory.floats(1)[0], zero = memory.floats(2)[0];
    if (zero >= 0 && zero <= UINT8_MAX && zero == std::floor(zero))
      return run(from, count, rounding_of(Quantisation{scale, static_cast<int>(zero)}), bytes);
    // No quantiser makes such a zero point from finite numbers, but a model may spell out the same arithmetic.
    for (int64_t i = 0; i < count; ++i) {
      const float level = std::nearbyint(from[i] / scale) + zero;
      bytes[i] = level > 0 ? static_cast<uint8_t>(std::min<float>(level, UINT8_MAX)) : 0;
    }
  };
  return conversion_offer<float>(step, target, routines, convert);
}

std::optional<Offer> offer_quantise(const Step& step, const Target& target, const IntegerRoutines& routines) {
  if (!step.as<Quantise>()) return std::nullopt;
  return conversion_offer<float>(
      step, target, routines,
      [run = routines.quantise, to = rounding_of(step.as<Quantise>()->to)](
          const TaskMemory&, const float* from, int64_t count, uint8_t* bytes) { run(from, count, to, bytes); });
}

std::optional<Offer> offer_byte_table(const Step& step, const Target& target, const IntegerRoutines& routines) {
  const auto* op = step.as<Pointwise>();
  if (!op || op->is_copy() || step.inputs.size() != 1 || !is_byte(step.inputs[0].dtype) || !is_byte(step.output.dtype))
    return std::nullopt;
  Tensor all({step.inputs[0].dtype, {UINT8_MAX + 1}});
  std::iota(all.values<uint8_t>().begin(), all.values<uint8_t>().end(), 0);
  const Tensor table = run_reference(*op, {all}, {step.output.dtype, all.shape()});
  return conversion_offer<uint8_t>(
      step, target, routines,
      [run = routines.look_up, table](const TaskMemory&, const uint8_t* from, int64_t count, uint8_t* to) {
        run(from, count, table.values<uint8_t>().data(), to);
      });
}

}  // namespace anyfer::cpu
