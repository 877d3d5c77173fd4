#include "passes/regions.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace anyfer {
namespace {

constexpr size_t kLongestChain = 3;

bool slides_a_window(const Step& step) { return step.as<Conv>() || step.as<Pool>(); }

bool is_same_place(const Operand& a, const Operand& b) { return a.storage == b.storage && a.view == b.view; }

/// Has `later` begin with the channels of `earlier`, if those lie just before its own.
bool prepend_channels(Operand& later, const Operand& earlier) {
  Operand both = earlier;
  both.view.shape[1] += later.shape()[1];
  if (!is_same_place({later.dtype, both.view.sliced(1, earlier.shape()[1], later.shape()[1]), both.storage}, later))
    return false;
  later = both;
  return true;
}

/// Nothing if the results that others read are not one operand, or are read before the last member's turn.
std::optional<Region> region_of(const Schedule& schedule, const std::vector<std::vector<int>>& readers,
                                const std::vector<int>& members) {
  Step whole = schedule.steps[members.back()];
  for (size_t index = members.size() - 1; index-- > 0;) {
    const Operand& result = schedule.steps[members[index]].output;
    const std::vector<int>& waiting = readers[members[index]];
    if (std::ranges::any_of(waiting,
                            [&](int reader) { return reader != members[index + 1] && reader <= members.back(); }))
      return {};
    const bool escapes = waiting.size() > 1 || schedule.storages[result.storage].kind != Storage::Kind::arena;
    if (escapes && !prepend_channels(whole.output, result)) return {};
  }
  whole.inputs.clear();
  whole.fused_layers.clear();
  for (const int member : members) {
    const Step& part = whole.parts.emplace_back(schedule.steps[member]);
    if (part.precision != whole.precision) return {};
    for (const Operand& input : std::span(part.inputs).subspan(member == members[0] ? 0 : 1)) {
      const auto writes_it = [&](int other) {
        return other != members.back() && schedule.steps[other].output.storage == input.storage;
      };
      if (member != members[0] && std::ranges::any_of(members, writes_it)) return {};
      whole.inputs.push_back(input);
    }
    whole.fused_layers.insert(whole.fused_layers.end(), part.fused_layers.begin(), part.fused_layers.end());
  }
  whole.layer = whole.parts[0].layer;
  return Region{members, std::move(whole)};
}

}  // namespace

std::vector<std::vector<int>> find_readers(const Schedule& schedule) {
  std::vector<std::vector<int>> readers(schedule.steps.size());
  for (size_t step = 0; step < readers.size(); ++step) {
    for (const int writer : schedule.after[step]) readers[writer].push_back(static_cast<int>(step));
  }
  return readers;
}

std::vector<Region> regions_from(const Schedule& schedule, const std::vector<std::vector<int>>& readers, int first) {
  std::vector<Region> regions;
  if (!slides_a_window(schedule.steps[first]) && !schedule.steps[first].as<Quantise>()) return regions;
  for (std::vector members{first}; members.size() < kLongestChain;) {
    const auto next = std::ranges::find_if(readers[members.back()], [&](int reader) {
      const Step& step = schedule.steps[reader];
      return slides_a_window(step) && is_same_place(step.inputs[0], schedule.steps[members.back()].output);
    });
    if (next == readers[members.back()].end()) break;
    members.push_back(*next);
    if (std::optional<Region> region = region_of(schedule, readers, members))
      regions.insert(regions.begin(), std::move(*region));
  }
  return regions;
}

std::vector<int> merge_regions(Schedule& schedule, const std::vector<Region>& regions) {
  std::vector<int> owners(schedule.steps.size());  // The step in whose place each one runs.
  std::iota(owners.begin(), owners.end(), 0);
  for (const Region& region : regions) {
    for (const int member : region.members) owners[member] = region.members.back();
    schedule.steps[region.members.back()] = region.step;
  }
  std::vector<int> kept, numbers(owners.size());
  std::vector<std::set<int>> waits(owners.size());
  std::vector<Step> steps;
  std::vector<std::vector<int>> after;
  for (int step = 0; step < std::ssize(owners); ++step) {
    for (const int earlier : schedule.after[step]) {
      if (owners[earlier] != owners[step]) waits[owners[step]].insert(numbers[owners[earlier]]);
    }
    if (owners[step] != step) continue;
    numbers[step] = static_cast<int>(kept.size());
    kept.push_back(step);
    steps.push_back(std::move(schedule.steps[step]));
    after.emplace_back(waits[step].begin(), waits[step].end());
  }
  schedule.steps = std::move(steps);
  schedule.after = std::move(after);
  return kept;
}

}  // namespace anyfer
