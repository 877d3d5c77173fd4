#include "runtime/each_step.hpp"

#include <algorithm>
#include <atomic>
#include <future>

namespace anyfer {

void for_each_step(const Device& device, std::span<const Step> steps, const std::function<void(size_t)>& work) {
  constexpr int64_t kMostThreads = 8, kConvsForAThread = 7;
  std::atomic<size_t> next = 0;
  const auto take_turns = [&] {
    for (size_t i = next++; i < steps.size(); i = next++) work(i);
  };
  const int64_t convs = std::ranges::count_if(steps, [](const Step& step) { return step.as<Conv>() != nullptr; });
  int64_t threads = device.info().id == "cpu" ? 1 : std::min(convs / kConvsForAThread, kMostThreads);
  if (threads > 1) threads = std::min<int64_t>(threads, std::thread::hardware_concurrency());
  std::vector<std::future<void>> helpers;
  while (std::ssize(helpers) + 1 < threads) helpers.push_back(std::async(take_turns));
  take_turns();
  for (std::future<void>& helper : helpers) helper.get();
}

}  // namespace anyfer
