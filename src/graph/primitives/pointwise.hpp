#pragma once

#include <vector>

#include "core/scalar.hpp"
#include "graph/primitives/sources.hpp"

namespace anyfer {

/// Runs a short program on each element of its inputs, which broadcast together. The last instruction gives the output.
/// Builders make programs of one instruction, and fusion joins them.
struct Pointwise {
  static constexpr std::string_view name = "pointwise";
  static constexpr int kMaxInputs = 6;
  static constexpr int kMaxInstructions = 16;
  std::vector<Instruction> program;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;

  /// Whether the output is the input, perhaps in another float width.
  bool is_copy() const;
  /// Whether every slot holds a float, so that a kernel needs only evaluate_float and literals.
  bool is_all_float() const;
};

}  // namespace anyfer
