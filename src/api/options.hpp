#pragma once

#include "runtime/model.hpp"
#include "vision/detector_options.hpp"

namespace anyfer::api {

/// A caller's list of "key=value". Each function takes its key out, so that what is left at the end is unknown.
class Options {
 public:
  explicit Options(const char* const* list);

  /// In their order.
  std::vector<std::string> take_all(std::string_view key);
  /// The last one counts.
  std::optional<std::string> take(std::string_view key);
  std::optional<double> take_number(std::string_view key, double low, double high);
  std::optional<int> take_integer(std::string_view key, int low, int high);
  /// shape, precision and keep_f32.
  PlanOptions take_defaults();
  int64_t take_batch() { return take_integer("batch", 1, 1 << 20).value_or(0); }
  std::optional<TuneOptions> take_tuning();
  /// Those of `anyfer detect`, with underscores for hyphens.
  DetectorOptions take_detector_settings();

  void refuse_the_rest() const;

 private:
  std::vector<std::string> words_;
};

}  // namespace anyfer::api
