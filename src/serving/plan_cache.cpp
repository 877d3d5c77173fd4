#include "serving/plan_cache.hpp"

#include <algorithm>

namespace anyfer {

std::shared_ptr<Plan> PlanCache::find(const Key& key) {
  const std::scoped_lock lock(mutex_);
  return touch(key);
}

std::shared_ptr<Plan> PlanCache::find(const Key& key, const std::function<std::shared_ptr<Plan>()>& make) {
  // Both are destroyed after the lock is released, as that waits for a device.
  std::list<Entry> evicted;
  std::shared_ptr<Plan> made;
  std::unique_lock lock(mutex_);
  if (std::shared_ptr<Plan> found = touch(key)) return found;
  lock.unlock();
  made = make();
  made->keep_executors();
  lock.lock();
  if (std::shared_ptr<Plan> found = touch(key)) return found;  // Another thread was faster.
  entries_.emplace_front(key, made);
  evict_into(evicted);
  return made;
}

void PlanCache::evict_into(std::list<Entry>& evicted) {
  // The newest plan has not run yet, so the one before it holds the packed weights of any later segments.
  constexpr size_t kLeastPlans = 2;
  const auto is_cpu = [](const std::shared_ptr<Device>& device) { return device->info().id == "cpu"; };
  CountedBuffers counted;
  size_t count = 0, on_cpu = 0, elsewhere = 0;
  for (auto entry = entries_.begin(); entry != entries_.end();) {
    const auto own = entry++;
    const size_t bytes = own->second->held_bytes(counted);
    if (++count <= kLeastPlans) continue;
    const bool fits = std::ranges::all_of(own->second->group().devices, is_cpu) ? (on_cpu += bytes) <= cpu_bytes_
                                                                                : (elsewhere += bytes) <= kDeviceBytes;
    if (!fits || count > kMostPlans) evicted.splice(evicted.end(), entries_, own);
  }
}

std::shared_ptr<Plan> PlanCache::touch(const Key& key) {
  const auto found = std::ranges::find(entries_, key, &Entry::first);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->second;
}

}  // namespace anyfer
