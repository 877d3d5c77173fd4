#include "backends/vulkan/submissions.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace anyfer::vulkan {
namespace {

TEST(Submissions, RunEveryGroupOnceInOrderOfLevelAndStayShort) {
  std::mt19937 random(1);
  const auto up_to = [&](double limit) { return std::pow(limit, std::uniform_real_distribution()(random)); };
  constexpr int64_t kMaxGroups = 65535;
  for (int round = 0; round < 200; ++round) {
    std::vector<Workload> workloads(random() % 20);
    for (Workload& workload : workloads)
      workload = {static_cast<int>(random() % 6), std::lround(up_to(1e6)), up_to(3e6)};

    std::vector<int64_t> done(workloads.size());
    int level = 0;
    for (const Submission& submission : arrange(workloads, kMaxGroups)) {
      ASSERT_FALSE(submission.empty());
      double us = 0;
      for (const Dispatch& dispatch : submission) {
        const Workload& workload = workloads[dispatch.workload];
        EXPECT_EQ(dispatch.first_group, done[dispatch.workload]);
        EXPECT_LE(dispatch.groups, kMaxGroups);
        EXPECT_GE(workload.level, level);
        EXPECT_EQ(dispatch.follows_barrier, workload.level > level && &dispatch != &submission.front());
        done[dispatch.workload] += dispatch.groups;
        level = workload.level;
        us += workload.estimated_us * dispatch.groups / workload.groups;
      }
      const bool is_one_group = submission.size() == 1 && submission[0].groups == 1;
      EXPECT_TRUE(us <= kSubmissionUs * (1 + 1e-9) || is_one_group) << us;
    }
    for (size_t i = 0; i < done.size(); ++i) EXPECT_EQ(done[i], workloads[i].groups);
  }
}

TEST(Submissions, AreOneForAShortRun) {
  const std::vector<Workload> workloads{{0, 100, 900}, {1, 7, 10}, {1, 5000, 20'000}};
  const std::vector<Submission> submissions = arrange(workloads, 65535);
  ASSERT_EQ(submissions.size(), 1);
  EXPECT_EQ(submissions[0].size(), 3);
}

}  // namespace
}  // namespace anyfer::vulkan
