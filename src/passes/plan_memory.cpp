// Steps are dealt into a few chains, in each of which a step waits for the one before it. All that is done before some
// step can then be told by one number for each chain, which keeps the planning linear in the number of steps.

#include "passes/plan_memory.hpp"

#include <algorithm>

namespace anyfer {
namespace {

constexpr size_t kAlignment = 256;

/// For each chain, the index of its latest step that is done, or -1.
using Clock = SmallVector<int, 8>;

bool covers(const Clock& later, const Clock& earlier) {
  return std::ranges::equal(later, earlier, std::greater_equal());
}

template <class Pick>
void merge(Clock& clock, const Clock& other, const Pick& pick) {
  if (clock.empty()) clock = other;
  std::ranges::transform(clock, other, clock.begin(), pick);
}

struct StepClocks {
  Clock start, end;
};

std::vector<StepClocks> deal_into_chains(std::vector<std::vector<int>>& waits, int chains) {
  std::vector<StepClocks> clocks;
  Clock tails(chains, -1);
  for (std::vector<int>& after : waits) {
    Clock start(chains, -1);
    SmallVector<int, 8> needed;
    const auto wait_for = [&](int step) {
      if (step < 0 || covers(start, clocks[step].end)) return;
      merge(start, clocks[step].end, std::ranges::max);
      needed.push_back(step);
    };
    std::ranges::sort(after, std::greater());
    std::ranges::for_each(after, wait_for);

    // Best is the newest chain that this step waits for anyway; if there is none, the one idle for longest.
    int chain = static_cast<int>(std::ranges::min_element(tails) - tails.begin());
    for (int other = 0; other < chains; ++other) {
      if (start[other] == tails[other] && tails[other] > tails[chain]) chain = other;
    }
    wait_for(tails[chain]);
    after.assign(needed.begin(), needed.end());
    Clock end = start;
    end[chain] = tails[chain] = static_cast<int>(clocks.size());
    clocks.push_back({start, end});
  }
  return clocks;
}

/// The arena as adjacent blocks, each with the time from which it is free.
class Arena {
 public:
  /// The lowest offset of a range that is free at `from`, which is then taken up to `until`.
  size_t reserve(size_t bytes, const Clock& from, const Clock& until) {
    size_t offset = 0;
    auto first = blocks_.begin(), next = first;
    for (; next != blocks_.end() && next->offset < offset + bytes; ++next) {
      if (covers(from, next->free_from)) continue;
      offset = next->end;
      first = next + 1;
    }
    std::vector<Block> replacement{{offset, offset + bytes, until}};
    if (first != next && next[-1].end > offset + bytes) {
      replacement.push_back({offset + bytes, next[-1].end, next[-1].free_from});
    }
    blocks_.insert(blocks_.erase(first, next), replacement.begin(), replacement.end());
    return offset;
  }

  size_t size() const { return blocks_.empty() ? 0 : blocks_.back().end; }

 private:
  struct Block {
    size_t offset, end;
    Clock free_from;
  };
  std::vector<Block> blocks_;
};

}  // namespace

void plan_memory(Schedule& schedule, int concurrency) {
  const std::vector<StepClocks> clocks = deal_into_chains(schedule.after, concurrency);
  std::vector<Clock> first_write(schedule.storages.size()), last_use(schedule.storages.size());
  std::vector<int> in_order_of_writing;
  for (size_t i = 0; i < schedule.steps.size(); ++i) {
    for (const Operand* output : schedule.steps[i].outputs()) {
      if (first_write[output->storage].empty()) in_order_of_writing.push_back(output->storage);
      merge(first_write[output->storage], clocks[i].start, std::ranges::min);
      merge(last_use[output->storage], clocks[i].end, std::ranges::max);
    }
    for (const Operand& input : schedule.steps[i].inputs)
      merge(last_use[input.storage], clocks[i].end, std::ranges::max);
  }

  Arena arena;
  for (int index : in_order_of_writing) {
    Storage& storage = schedule.storages[index];
    if (storage.kind != Storage::Kind::arena) continue;
    storage.arena_offset = arena.reserve(round_up(storage.bytes, kAlignment), first_write[index], last_use[index]);
  }
  schedule.arena_bytes = arena.size();
}

}  // namespace anyfer
