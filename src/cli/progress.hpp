#pragma once

#include <optional>
#include <string>

#include "core/stopwatch.hpp"

namespace anyfer::cli {

/// On a terminal, a line that is redrawn in place with the rate and the time left. It goes with this object.
class Progress {
 public:
  Progress(std::string unit, bool is_wanted);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  bool is_shown() const { return is_shown_; }
  double seconds() const { return clock_.elapsed() / 1000; }
  /// `share` is of the whole work, where that is known.
  void update(double count, std::optional<double> share, const std::string& remark = "");

 private:
  std::string unit_;
  bool is_shown_;
  Stopwatch clock_, since_drawn_;
};

}  // namespace anyfer::cli
