#pragma once

// In what order a run's dispatches go to the GPU, where its barriers are, and where it is cut into submissions.

#include <cstdint>
#include <span>
#include <vector>

namespace anyfer::vulkan {

/// amdgpu resets the GPU after 2 s. The estimates may be out by a factor of a few, so this is below the 100 ms aimed
/// at.
constexpr double kSubmissionUs = 50'000;

struct Workload {
  int level = 0;  ///< Above that of all that it must wait for.
  int64_t groups = 1;
  double estimated_us = 0;
};

/// Some neighbouring groups of a workload.
struct Dispatch {
  size_t workload = 0;
  int64_t first_group = 0, groups = 0;
  bool follows_barrier = false;
};

using Submission = std::vector<Dispatch>;

/// A Vulkan barrier holds up everything, so workloads go level by level, with one barrier between two levels. The end
/// of a submission is a barrier too.
std::vector<Submission> arrange(std::span<const Workload> workloads, int64_t max_groups);

}  // namespace anyfer::vulkan
