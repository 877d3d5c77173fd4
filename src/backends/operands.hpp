#pragma once

// What the GPU back ends work out about a step's operands before they choose kernels.

#include <optional>

#include "graph/step.hpp"

namespace anyfer {

/// Zero for an axis of length 1, whose stride means nothing.
int stride_of(const View& view, size_t axis);
/// Whether the operand is whole, aligned runs of `length` neighbouring elements along the axis.
bool has_runs(const View& view, int axis, int length);
/// The view without one of its axes.
View without_axis(View view, int axis);

/// Elements that are repeated by broadcasting count once.
double distinct_bytes(const Operand& operand);
/// The bytes of the step's output and inputs.
double operand_bytes(const Step& step);

/// The output's view of a Pointwise and then each input's, in as few axes as can be.
std::vector<View> pointwise_views(const Step& step);
/// Whether a Pointwise computes only floats, and none of its operands is f64.
bool has_only_narrow_floats(const Step& step);
/// A Quantise as arithmetic and a cast.
Pointwise program_of(const Quantisation& to);

/// The views of a Gather's output, of the start of each lane of its data, and of its indices, in as few axes as can be.
std::vector<View> gather_views(const Step& step, int axis);

/// The views of an Interpolate's output, of the first pixel of its input, and of each output's first tap in the table
/// of rows and in that of columns, in as few axes as can be.
std::vector<View> interpolation_views(const Step& step);

struct InterpolationTap {
  int32_t offset;  ///< In the input.
  float weight;
};

/// The table of an Interpolate's rows (0) or columns (1), as InterpolationTap [output][tap].
Tensor interpolation_table(const Step& step, int which);

/// The views of a GridSample's output and of each input, over the queries and the axes before them, in as few axes as
/// can be.
std::vector<View> query_views(const Step& step);

/// The primitives of graph/primitives/lanes.hpp, which one kernel can serve. Moments with an epsilon are
/// `standardising`, and those without are a `spread`.
// clang-format off
enum class LaneKind : uint8_t {
  sum, mean, product, max, min, argmax, argmin, norm, softmax, expectation, normalise, spread, standardising
};
// clang-format on

struct LaneWork {
  LaneKind kind;
  int axis;
  const Tensor *scale = nullptr, *shift = nullptr;  ///< In the step. An expectation's values are its scale.
  float epsilon = 0;
  Activation activation;
};

std::optional<LaneWork> lane_work_of(const Step& step);

}  // namespace anyfer
