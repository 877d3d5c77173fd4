#pragma once

#include "core/detection.hpp"
#include "graph/primitives/sources.hpp"

namespace anyfer {

/// Greedy non-maximum suppression. In TopK's order of the scores, it keeps each box that the rule admits and that no
/// kept one suppresses, until it has `limit`.
///
/// Inputs: corners [n, 4], scores [n] and i64 classes [n]. The output is floats [1 + limit, 6]. Its first element is
/// the count; from row 1 on comes a DetectionRow for each kept box; all else is zero.
struct Nms {
  static constexpr std::string_view name = "nms";
  static constexpr int kColumns = 6, kMaxLimit = 1024;
  NmsRule rule;
  int limit = 0;

  TensorType infer(InputTypes inputs) const;
  Tensor reference(InputTensors inputs, const TensorType& output) const;
};

}  // namespace anyfer
