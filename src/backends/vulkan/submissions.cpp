#include "backends/vulkan/submissions.hpp"

#include <algorithm>
#include <numeric>

namespace anyfer::vulkan {

std::vector<Submission> arrange(std::span<const Workload> workloads, int64_t max_groups) {
  // Within a level the longest starts first, and the others fill in beside it.
  std::vector<size_t> order(workloads.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(
      order, {}, [&](size_t index) { return std::pair(workloads[index].level, -workloads[index].estimated_us); });

  std::vector<Submission> submissions;
  double used_us = 0;
  for (const size_t index : order) {
    const auto [level, groups, estimated_us] = workloads[index];
    const double group_us = estimated_us / groups;
    const auto at_once = static_cast<int64_t>(std::clamp<double>(kSubmissionUs / group_us, 1, max_groups));
    for (int64_t first = 0; first < groups; first += at_once) {
      const int64_t count = std::min(at_once, groups - first);
      if (submissions.empty() || used_us + count * group_us > kSubmissionUs) {
        submissions.emplace_back();
        used_us = 0;
      }
      Submission& submission = submissions.back();
      submission.push_back(
          {index, first, count, !submission.empty() && workloads[submission.back().workload].level != level});
      used_us += count * group_us;
    }
  }
  return submissions;
}

}  // namespace anyfer::vulkan
