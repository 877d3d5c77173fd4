#include "api/options.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "api/calls.hpp"
#include "vision/settings.hpp"

namespace anyfer::api {

Options::Options(const char* const* list) : words_(strings_of(list)) {}

std::vector<std::string> Options::take_all(std::string_view key) {
  const std::string prefix = text("{}=", key);
  std::vector<std::string> values;
  for (const std::string& word : words_) {
    if (word.starts_with(prefix)) values.push_back(word.substr(prefix.size()));
  }
  std::erase_if(words_, [&](const std::string& word) { return word.starts_with(prefix); });
  return values;
}

std::optional<std::string> Options::take(std::string_view key) {
  const std::vector<std::string> values = take_all(key);
  return values.empty() ? std::nullopt : std::optional(values.back());
}

std::optional<double> Options::take_number(std::string_view key, double low, double high) {
  const std::optional<std::string> word = take(key);
  if (!word) return std::nullopt;
  double number = NAN;
  const char* end = word->data() + word->size();
  const bool is_valid = std::from_chars(word->data(), end, number).ptr == end && number >= low && number <= high;
  if (!is_valid) refuse("the option {}: {:?} is not a number from {} to {}", key, *word, low, high);
  return number;
}

std::optional<int> Options::take_integer(std::string_view key, int low, int high) {
  const std::optional<double> number = take_number(key, low, high);
  if (number && *number != std::floor(*number)) refuse("the option {}: {} is not a whole number", key, *number);
  return number;
}

PlanOptions Options::take_defaults() {
  PlanOptions options{.f32_layers = take_all("keep_f32")};
  for (const std::string& word : take_all("shape")) {
    const size_t equals = word.rfind('=');
    const Shape shape = equals == std::string::npos ? Shape() : parse_dimensions(word.substr(equals + 1));
    if (shape.empty()) refuse("the option shape: {:?} is not an input and its shape, as in images=1x3x640x640", word);
    options.shapes[word.substr(0, equals)] = shape;
  }
  const std::string precision = take("precision").value_or("auto");
  options.precision = precision_named(precision);
  if (!options.precision && precision != "auto") {
    refuse("the option precision: {:?} is none of auto, f32, f16 and bf16", precision);
  }
  return options;
}

std::optional<TuneOptions> Options::take_tuning() {
  const std::optional<double> seconds = take_number("tune", 0, 86400);
  return seconds ? std::optional(TuneOptions{*seconds}) : std::nullopt;
}

DetectorOptions Options::take_detector_settings() {
  DetectorOptions options;
  options.labels_path = take("labels");
  options.anchors_path = take("anchors");
  for (const Setting& setting : all_settings()) {
    std::string key = setting.name;
    std::ranges::replace(key, '-', '_');
    try {
      if (const std::optional<std::string> word = take(key)) setting.parse(options, *word);
    } catch (const Error& error) {
      refuse("the option {}: {}", key, error.what());
    }
  }
  return options;
}

void Options::refuse_the_rest() const {
  if (!words_.empty()) refuse("{:?} is not an option of this function, in the form key=value", words_[0]);
}

}  // namespace anyfer::api
