#pragma once

#include "passes/schedule.hpp"

namespace anyfer {

/// Steps that one kernel could run. See Step.
struct Region {
  std::vector<int> members;  ///< Their numbers in the schedule.
  Step step;
};

/// The regions of up to `longest` steps that begin with a step, the longest first. A region grows by the earliest step
/// that reads any of its members, so all other readers come after it. The schedule's memory is not planned yet.
std::vector<Region> regions_from(const Schedule& schedule, const std::vector<std::vector<int>>& readers, int first,
                                 int longest);

/// The pair that begins with a step, if there is one: a Normalise or a Pointwise of several inputs and the 1x1
/// convolution that alone reads it, or such a convolution and Pointwise. Its inputs are the first's and then the
/// second's others. regions_from lists it too.
std::optional<Region> pair_from(const Schedule& schedule, const std::vector<std::vector<int>>& readers, int first);

/// For each step, the later ones that wait for it.
std::vector<std::vector<int>> find_readers(const Schedule& schedule);

/// Puts each region's step in the place of its last member, and drops the others. No two regions share a member.
/// Returns the number that each remaining step had before.
std::vector<int> merge_regions(Schedule& schedule, const std::vector<Region>& regions);

}  // namespace anyfer
