#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace anyfer::vulkan {

/// A cooperative product of f16 [m, k] and [k, n] into f32 sums, by a subgroup of this size.
struct MatrixShape {
  int m = 0, n = 0, k = 0;
  int subgroup_size = 0;
  // How the subgroup holds a matrix of weights. Only running can tell: see matrix_layout.hpp.
  int lane_elements = 0;
  std::vector<int> order;  ///< For each lane's elements in turn, column * k + row. Lanes beyond its end repeat it.
};

/// All that the choice of kernels knows of a device.
struct Limits {
  int shared_bytes = 0;  ///< Of a group, as is the next.
  int threads = 0;
  int64_t groups = 0;  ///< Of a dispatch.
  int subgroup_size = 0;
  int registers = 0;  ///< What a thread can have without spilling: in conv_broadcast's subgroups, if it is used.
  /// The size of those subgroups, on a GPU with so few registers that conv_broadcast takes conv_tiled's place; or zero.
  int broadcast_lanes = 0;
  bool pairs_steps = false;  ///< Whether that kernel has room for two steps in a turn of its loop.
  bool is_least = false;  ///< Whether the shaders keep to 32-bit integers, and assume no more than Vulkan 1.2's floats.
  bool has_f16 = false;   ///< Arithmetic. Every device can store it.
  bool has_dots = false;  ///< The dot product of four signed bytes.
  std::optional<MatrixShape> matrices;
  /// Whether each step gets a pipeline of its own, with its geometry as constants. A software driver compiles so slowly
  /// that steps share a few general ones.
  bool specialises = true;

  // For estimates of time. Vulkan reports few of these, so they are partly guessed from the kind of device.
  int compute_units = 1;
  int unit_lanes = 64;  ///< The f32 multiply-adds of a unit in a cycle.
  double bytes_per_us = 2e4;
  double slowdown = 1;         ///< Of a device that is less than one such unit.
  bool has_quick_f16 = false;  ///< Whether a lane does two of f16 in that time.
  bool has_quick_matrices = false, has_quick_dots = false;

  int choices = 2;  ///< How many tilings of each kind a convolution is offered.
};

}  // namespace anyfer::vulkan
