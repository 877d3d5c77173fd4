#include "cli/progress.hpp"

#include <unistd.h>

#include <algorithm>

#include "cli/console.hpp"
#include "core/error.hpp"

namespace anyfer::cli {

Progress::Progress(std::string unit, bool is_wanted)
    : unit_(std::move(unit)), is_shown_(is_wanted && isatty(STDERR_FILENO)) {}

Progress::~Progress() { show_status(""); }

void Progress::update(double count, std::optional<double> share, const std::string& remark) {
  constexpr double kPauseMilliseconds = 100;
  constexpr int kWidth = 20;
  if (!is_shown_ || since_drawn_.elapsed() < kPauseMilliseconds) return;
  since_drawn_.lap();
  std::string line = text("{:.0f} {}, {:.1f} a second{}", count, unit_, count / seconds(), remark);
  if (share && *share > 0) {
    const double done = std::min(*share, 1.0);
    const auto left = static_cast<int64_t>(seconds() * (1 - done) / done + 1);
    line = text("[{:<{}}] {:3.0f}% {}, {}:{:02} left", std::string(static_cast<size_t>(kWidth * done), '#'), kWidth,
                100 * done, line, left / 60, left % 60);
  }
  show_status(line);
}

}  // namespace anyfer::cli
