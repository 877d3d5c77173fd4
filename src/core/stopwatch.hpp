#pragma once

#include <chrono>
#include <utility>

namespace anyfer {

class Stopwatch {
 public:
  /// The milliseconds since the last lap, or since it was made.
  double lap() {
    const Clock::time_point previous = std::exchange(start_, Clock::now());
    return std::chrono::duration<double, std::milli>(start_ - previous).count();
  }

  /// The same, without starting a new lap.
  double elapsed() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

}  // namespace anyfer
