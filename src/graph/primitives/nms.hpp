#pragma once

#include "core/detection.hpp"
#include "graph/primitives/sources.hpp"

namespace anyfer {

/// Inputs: class scores [n, classes] and a weight [n] for each box, such as its objectness. The output is floats [2,
/// n]: the first of each box's scores in TopK's order, times its weight, and then that class.
///
/// A box whose weight is at most `min_weight` gets its weight and class 0. That spares reading most of the scores.
struct BestClass {
  static constexpr std::string_view name = "best_class";
  float min_weight = 0;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

/// Greedy non-maximum suppression. In TopK's order of the scores, it keeps each box that the rule admits and that no
/// kept one suppresses, until it has `limit`.
///
/// Inputs, all floats: boxes [n, 4], scores [n] and classes [n]. The output is floats [1 + limit, 6]. Its first
/// element is the count; from row 1 on comes a DetectionRow for each kept box; all else is zero.
struct Nms {
  static constexpr std::string_view name = "nms";
  static constexpr int kColumns = 6, kMaxLimit = 1024;
  NmsRule rule;
  int limit = 0;
  BoxForm form = BoxForm::corners;  ///< Of the input.

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
