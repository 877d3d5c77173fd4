#pragma once

#include "backends/cuda/params/requantisation.hpp"
#include "core/scalar.hpp"

namespace anyfer::cuda {

constexpr int kElementwiseThreads = 128;
constexpr int kProgramInputs = 6, kProgramInstructions = 16;
constexpr int kFloatRun = 4;  ///< The elements that a thread of the float kernels takes along an axis.

struct Program {
  int inputs = 0, length = 0;
  Instruction instructions[kProgramInstructions];
};

/// In the float kernels the loop's axis 0 counts runs. In the transposing one, axis 1, along which the input is
/// contiguous, counts four runs too, one for each thread of a quad.
struct Elementwise {
  Loop loop;
  int extents[2] = {};       ///< Of axes 0 and 1, in elements.
  uint32_t vector_mask = 0;  ///< Bit 0 for the output and bit 1 + i for input i: whether its runs are aligned vectors.
  Strided output, inputs[kProgramInputs];
  Program program;
  int turned = 0;  ///< The input that is transposed.
};

constexpr int kMachineRegisters = 4, kMachineRank = 4;

/// A step of a program that keeps all its values in registers: accumulator = op(accumulator, operand). A cast loads the
/// operand.
struct MachineStep {
  static constexpr uint8_t kLiteral = kProgramInputs + 1, kAccumulator = kLiteral + 1, kNowhere = kLiteral + 2;
  ScalarOp op = ScalarOp::cast;
  uint8_t operand = kNowhere;  ///< A register, or one of the above.
  bool is_reversed = false;    ///< Whether it is op(operand, accumulator).
  uint8_t saved_in = kNowhere;
  float literal = 0;
};

/// An operand of pointwise_vectors. A run is eight aligned neighbours, or one element eight times over.
struct RunOperand {
  void* data = nullptr;
  int strides[kMachineRank] = {};  ///< Axis 0 counts runs.
  DType dtype = DType::f32;        ///< Or f16, or a byte.
  bool repeats = false;
};

/// Input i starts in register i.
struct VectorProgram {
  Divisor lengths[kMachineRank - 1];
  int runs = 0, input_count = 0, length = 0;
  RunOperand output, inputs[kMachineRegisters];
  uint32_t* overflow = nullptr;
  MachineStep steps[2 * kProgramInstructions];
  bool is_backwards = false;  ///< See Launch.
  Rounding rounding;          ///< Of quantise_vectors, which has no steps.
};

constexpr int kColumnRuns = 4, kColumnRank = 6;

/// An operand of a ColumnProgram, in f16 or f32.
struct ColumnOperand {
  void* data = nullptr;
  int strides[kColumnRank] = {};
  int spacing = 0;  ///< Between the runs of a column.
  DType dtype = DType::f32;
  bool repeats = false;  ///< As in a RunOperand.
};

/// A program on a large f16 tensor. A thread takes a column: kColumnRuns runs along one axis, which share the cost of
/// deciding on each step, and any operand that is the same along that axis, such as a channel's scale. Inputs are
/// loaded at their turn. The one register that may be saved in has the number after theirs.
///
/// That axis is cut into bands of kColumnRuns runs for each column. In the loop, `column_axis` counts a band's columns
/// and the next axis the bands.
struct ColumnProgram {
  Divisor lengths[kColumnRank];
  int columns = 0, column_axis = 0, axis_length = 0, length = 0, saved = 0;
  ColumnOperand output, inputs[kProgramInputs];
  uint32_t* overflow = nullptr;
  MachineStep steps[2 * kProgramInstructions];
  bool is_backwards = false;  ///< See Launch.
};

/// Where a column is.
struct ColumnPlace {
  int at[kColumnRank] = {};
  int runs = 0;  ///< How many of its runs exist, or more.

  ANYFER_HOST_DEVICE ColumnPlace(const ColumnProgram& params, int number) {
    int column = 0, band = 0;
    for (int axis = 0; axis < kColumnRank; ++axis) {
      at[axis] = params.lengths[axis].take(number);
      if (axis == params.column_axis) column = at[axis];
      if (axis == params.column_axis + 1) band = at[axis];
    }
    const Divisor& band_columns = params.lengths[params.column_axis];
    runs = band_columns.divide(params.axis_length - column + band_columns.value - 1) - band * kColumnRuns;
  }

  ANYFER_HOST_DEVICE int offset(const ColumnOperand& operand) const {
    int sum = 0;
    for (int axis = 0; axis < kColumnRank; ++axis) sum += at[axis] * operand.strides[axis];
    return sum;
  }
};

constexpr int kMaxRepeats = 4;

/// The loop and the strides count vectors. Short axes along which the input repeats, as in upsampling, are left out of
/// the loop: a thread stores its vector at each of their offsets.
struct VectorCopy {
  Loop loop;
  Strided output, input;
  int repeats = 1;
  int repeat_offsets[kMaxRepeats] = {};
};

/// Any program from one byte to another, as its result for each of the 256.
struct ByteLookup {
  VectorCopy copy;
  uint32_t table[64] = {};
};

}  // namespace anyfer::cuda
