#include "vision/dispatcher.hpp"

#include <algorithm>

namespace anyfer {
namespace {

double ms_per_image(Detector& detector) {
  const Image blank(640, 480);
  const std::vector<const Image*> images(detector.batch(), &blank);
  Objects ignored;
  const std::vector<Objects*> results(images.size(), &ignored);
  return time_a_run([&] { detector.find(images, results); }) / detector.batch();
}

}  // namespace

Dispatcher::Dispatcher(std::span<const std::unique_ptr<Detector>> detectors, Notify notify)
    : scheduler_(
          group_by_device(detectors), {},
          [this](size_t device, int lane, std::span<void* const> calls) {
            static_cast<Call*>(calls[0])->run_on(*lanes_[device][lane]);
          },
          std::move(notify)) {}

std::vector<Scheduler::Target> Dispatcher::group_by_device(std::span<const std::unique_ptr<Detector>> detectors) {
  for (const std::unique_ptr<Detector>& detector : detectors) {
    if (lanes_.empty() || &lanes_.back()[0]->plan().device() != &detector->plan().device()) lanes_.emplace_back();
    lanes_.back().push_back(detector.get());
    batch_ = std::max(batch_, detector->batch());
  }
  std::vector<Scheduler::Target> targets;
  for (const std::vector<Detector*>& lanes : lanes_) {
    const double call_ms = lanes_.size() > 1 ? batch_ * ms_per_image(*lanes[0]) : 1;
    targets.push_back({lanes[0]->plan().device().info().id, {call_ms, static_cast<int>(lanes.size())}});
  }
  return targets;
}

const Detector& Dispatcher::find(std::span<const Image* const> images, std::span<Objects* const> results,
                                 StageTimes* times) {
  Call call{images, results, times};
  Scheduler::Ticket ticket(&call);
  scheduler_.enter(ticket);
  scheduler_.serve(ticket);
  return *call.used;
}

void Dispatcher::Call::run_on(Detector& detector) {
  for (size_t first = 0; first < images.size(); first += detector.batch()) {
    const size_t count = std::min<size_t>(detector.batch(), images.size() - first);
    detector.find(images.subspan(first, count), results.subspan(first, count), times);
  }
  used = &detector;
}

int Dispatcher::callers() const {
  // A slower device is the first to finish a call only when others wait for the faster one.
  constexpr size_t kWaitingPerDevice = 2;
  size_t count = lanes_.size() > 1 ? kWaitingPerDevice * lanes_.size() : 0;
  for (const std::vector<Detector*>& lanes : lanes_) count += lanes.size();
  return static_cast<int>(count);
}

}  // namespace anyfer
