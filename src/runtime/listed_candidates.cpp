#include "runtime/listed_candidates.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "core/error.hpp"

namespace anyfer {

std::vector<std::vector<Candidate>> list_candidates(Device& device, std::span<const Step> steps, bool only_cheapest) {
  constexpr int64_t kMostThreads = 6, kConvsForAThread = 10;
  std::vector<std::vector<Candidate>> found(steps.size());
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t i = next++; i < steps.size(); i = next++)
      found[i] = in_context(text("layer \"{}\"", steps[i].layer), [&] {
        return only_cheapest ? device.cheapest_candidates(steps[i]) : device.candidates(steps[i]);
      });
  };
  const int64_t convs = std::ranges::count_if(steps, [](const Step& step) { return step.as<Conv>() != nullptr; });
  const int64_t threads = device.info().id == "cpu" ? 1 : std::min(convs / kConvsForAThread, kMostThreads);
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < threads && helpers.size() + 1 < std::thread::hardware_concurrency())
    helpers.push_back(std::async(work));
  work();
  for (std::future<void>& helper : helpers) helper.get();
  return found;
}

}  // namespace anyfer
