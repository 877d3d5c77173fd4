#include "runtime/region_choice.hpp"

#include <algorithm>
#include <ranges>

#include "core/error.hpp"

namespace anyfer {

RegionChoice::RegionChoice(const Schedule& schedule, Device& device)
    : schedule_(schedule),
      device_(device),
      by_first_(schedule.steps.size()),
      is_fused_(schedule.steps.size()),
      reasons_(schedule.steps.size()) {
  if (device.longest_region() > 1) readers_ = find_readers(schedule);
}

void RegionChoice::collect_from(int first) {
  for (Region& region : regions_from(schedule_, readers_, first, device_.longest_region())) {
    Offered& offered = by_first_[first].emplace_back(Offered{std::move(region)});
    auto [candidates, refusal] = device_.fuse(offered.region.step);
    if (candidates.empty()) {
      if (!refusal.empty()) reasons_[first] = refusal;
      by_first_[first].pop_back();
      continue;
    }
    reasons_[first] = "the next is fused with other steps";
    offered.fused_us = std::ranges::min_element(candidates, {}, &Candidate::estimated_us)->estimated_us;
    candidates.insert(candidates.begin(), Candidate{"separate"});
    offered.candidates = std::move(candidates);
  }
}

void RegionChoice::choose_with(const KernelChooser& choose, std::span<const Candidate> alone) {
  for (std::list<Offered>& some : by_first_) offered_.splice(offered_.end(), some);
  for (Offered& offered : offered_) {
    for (const int member : offered.region.members) offered.candidates[0].estimated_us += alone[member].estimated_us;
  }
  prefer_the_best_set();
  std::vector<const Offered*> order;
  order.reserve(offered_.size());
  for (const Offered& offered : offered_) order.push_back(&offered);
  std::ranges::stable_sort(order, std::greater(), [](const Offered* offered) {
    return std::pair(offered->is_preferred, offered->saved_us());
  });

  for (const Offered* offered : order) {
    const auto& [members, step] = offered->region;
    if (std::ranges::any_of(members, [&](int member) { return is_fused(member); })) continue;
    if (const size_t chosen = choose(step, offered->candidates); chosen > 0) {
      for (const int member : members) is_fused_[member] = true;
      fused_[members.back()] = {&step, offered->candidates.at(chosen)};
      chosen_.push_back(offered->region);
    } else {
      reasons_[members[0]] =
          text("its {} steps are faster apart; the estimates are {:.1f} us apart and {:.1f} us fused", members.size(),
               offered->candidates[0].estimated_us, offered->fused_us);
    }
  }
}

// Weighted interval scheduling, where a region takes all steps from its first to its last.
void RegionChoice::prefer_the_best_set() {
  const int steps = static_cast<int>(is_fused_.size());
  std::vector<double> saved_from(steps + 1);
  std::vector<Offered*> best_at(steps);
  auto next = offered_.rbegin();
  for (int step = steps - 1; step >= 0; --step) {
    saved_from[step] = saved_from[step + 1];
    for (; next != offered_.rend() && next->region.members[0] == step; ++next) {
      const double saved = next->saved_us() + saved_from[next->region.members.back() + 1];
      if (saved > saved_from[step]) saved_from[step] = saved, best_at[step] = &*next;
    }
  }
  for (int step = 0; step < steps; ++step) {
    if (!best_at[step]) continue;
    best_at[step]->is_preferred = true;
    step = best_at[step]->region.members.back();
  }
}

}  // namespace anyfer
