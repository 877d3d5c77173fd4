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
};

constexpr int kMachineRegisters = 4, kMachineRank = 4;

/// A step of a program that keeps all its values in registers: accumulator = op(accumulator, operand). A cast loads the
/// operand.
struct MachineStep {
  static constexpr uint8_t kLiteral = kMachineRegisters, kAccumulator = kLiteral + 1, kNowhere = kLiteral + 2;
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
