#pragma once

#include <list>
#include <map>

#include "passes/regions.hpp"
#include "runtime/execution_plan.hpp"

namespace anyfer {

/// Which of a schedule's regions run as one kernel. Regions overlap, so the chooser is first asked about those that
/// together save the most by their estimates, and then about any others whose steps are still free.
class RegionChoice {
 public:
  struct Fused {
    const Step* step;
    Candidate kernel;  ///< To be prepared while this choice is alive.
  };

  RegionChoice(const Schedule& schedule, Device& device);

  /// Asks the device about the regions that begin with the step. Threads may do so for different steps at once.
  void collect_from(int first);
  /// Once they are all collected. `alone` has each step's own kernel.
  void choose_with(const KernelChooser& choose, std::span<const Candidate> alone);

  bool had_offers() const { return !offered_.empty(); }
  bool is_fused(int step) const { return is_fused_[step]; }
  const std::string& why_not_fused(int step) const { return reasons_[step]; }
  /// Null unless the step is the last of a chosen region.
  const Fused* ending_at(int step) const { return fused_.contains(step) ? &fused_.at(step) : nullptr; }
  const std::vector<Region>& chosen() const { return chosen_; }

 private:
  struct Offered {
    Region region;
    std::vector<Candidate> candidates;  ///< As a KernelChooser takes them.
    double fused_us = 0;
    bool is_preferred = false;

    double saved_us() const { return candidates[0].estimated_us - fused_us; }
  };

  void prefer_the_best_set();

  const Schedule& schedule_;
  Device& device_;
  std::vector<std::vector<int>> readers_;
  std::vector<std::list<Offered>> by_first_;  ///< Until they are all collected.
  std::list<Offered> offered_;  ///< By their first steps. Candidates refer to their steps, so those never move.
  std::vector<bool> is_fused_;
  std::vector<std::string> reasons_;
  std::map<int, Fused> fused_;
  std::vector<Region> chosen_;
};

}  // namespace anyfer
