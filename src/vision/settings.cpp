#include "vision/settings.hpp"

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/text.hpp"
#include "graph/primitives/nms.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {
namespace {

using Words = std::vector<std::string>;

/// Of the member, which is an optional. `read` and `write` convert its value.
Setting setting(std::string name, std::string form, std::string help, auto member, const auto& read,
                const auto& write) {
  return {std::move(name), std::move(form), std::move(help),
          [=](DetectorOptions& options, const std::string& word) { options.*member = read(word); },
          [=](const DetectorOptions& options) -> std::optional<std::string> {
            if (!(options.*member)) return {};
            return write(*(options.*member));
          }};
}

template <class T>
Setting number(const char* name, T low, T high, const char* help, std::optional<T> DetectorOptions::* member) {
  const auto read = [=](const std::string& word) {
    const std::optional<double> value = number_in(word);
    if (!value || *value < low || *value > high || (std::is_integral_v<T> && *value != std::floor(*value))) {
      fail("'{}' is not a number from {} to {}", word, low, high);
    }
    return static_cast<T>(*value);
  };
  return setting(name, text("{}..{}", low, high), help, member, read, [](T value) { return text("{}", value); });
}

size_t position_among(const Words& words, const std::string& word) {
  const auto found = std::ranges::find(words, lower_case(word));
  if (found == words.end()) fail("'{}' is none of {}", word, joined(words, ", "));
  return found - words.begin();
}

/// The words are in the order of the values.
template <class T>
Setting choice(const char* name, const Words& words, const char* help, std::optional<T> DetectorOptions::* member) {
  return setting(
      name, joined(words, "|"), help, member,
      [=](const std::string& word) { return static_cast<T>(position_among(words, word)); },
      [=](T value) { return words[static_cast<size_t>(value)]; });
}

Setting flag(const char* name, const char* help, std::optional<bool> DetectorOptions::* member) {
  Setting result = choice(name, {"false", "true"}, help, member);
  result.form.clear();
  return result;
}

Setting per_channel(const char* name, bool is_divisor, const char* help, auto member) {
  const auto read = [=](const std::string& word) {
    std::vector<double> values = numbers_in(word);
    if (values.size() == 1) values.resize(3, values[0]);
    if (values.size() != 3) fail("'{}' is not one number or three", word);
    std::array<float, 3> floats{};
    std::ranges::copy(values, floats.begin());
    if (is_divisor && std::ranges::min(floats) <= 0) fail("'{}' is not above zero", word);
    return floats;
  };
  return setting(name, "A[,B,C]", help, member, read,
                 [](const std::array<float, 3>& values) { return text("{},{},{}", values[0], values[1], values[2]); });
}

Setting names(const char* name, const char* form, const char* separator, const char* help, auto member) {
  return setting(
      name, form, help, member, [=](const std::string& word) { return split(word, separator); },
      [=](const Labels& labels) { return joined(labels, separator); });
}

std::array<int, 2> parse_keypoint_shape(const std::string& word) {
  constexpr int kMaxKeypoints = 10'000;
  const std::vector<double> values = numbers_in(word);
  if (values.size() != 2 || values[0] < 1 || values[0] > kMaxKeypoints || (values[1] != 2 && values[1] != 3)) {
    fail("'{}' is not a count of key points and then 2 or 3, as in 17,3", word);
  }
  return {static_cast<int>(values[0]), static_cast<int>(values[1])};
}

std::vector<float> parse_anchors(const std::string& lines) {
  std::vector<float> anchors;
  for (const std::string& line : split(lines, "\r\n")) {
    const std::vector<double> values = numbers_in(line);
    if (values.size() != 4) fail("'{:.60}' is not an anchor's centre x, centre y, width and height", line);
    anchors.insert(anchors.end(), values.begin(), values.end());
  }
  return anchors;
}

std::string print_anchors(const std::vector<float>& anchors) {
  std::string lines;
  for (size_t i = 0; i < anchors.size(); ++i) lines += text("{}{}", anchors[i], i % 4 == 3 ? '\n' : ' ');
  return lines;
}

std::string key_of(const Setting& setting) { return "anyfer." + setting.name; }

}  // namespace

std::span<const Setting> all_settings() {
  using Options = DetectorOptions;
  static const Setting settings[] = {
      number("conf", 0.F, 1.F, "Keep scores above this", &Options::confidence),
      number("iou", 0.F, 1.F, "Drop boxes that overlap a better one by more", &Options::iou),
      flag("agnostic-nms", "Let boxes of different classes suppress each other", &Options::agnostic_nms),
      number("max-results", 1, Nms::kMaxLimit, "Keep no more of an image's objects", &Options::max_results),
      names("classes", "NAME,...", ",", "Keep only these classes", &Options::classes),
      names("exclude-classes", "NAME,...", ",", "Drop these classes", &Options::excluded_classes),
      flag("aggregate-labels", "Add the scores of classes that share a name, and drop 'other'",
           &Options::aggregate_labels),
      names("labels", "FILE", "\n",
            "Class names, one a line with or without its index, or a data.yaml or config.json that has them",
            &Options::labels),
      setting(
          "head", "NAME", "How the outputs are read: " + joined(head_names(), ", "), &Options::head,
          [](const std::string& word) { return head_names()[position_among(head_names(), word)]; }, std::identity()),
      choice("task", {"detect", "segment", "pose", "obb", "classify"}, "What the model was trained for",
             &Options::task),
      setting("keypoints", "N,2|3", "A pose model's key points, and the numbers for each", &Options::keypoint_shape,
              &parse_keypoint_shape, [](const std::array<int, 2>& shape) { return text("{},{}", shape[0], shape[1]); }),
      setting("anchors", "FILE", "An SSD's anchors: centre x, centre y, width and height in 0..1, one a line",
              &Options::anchors, &parse_anchors, &print_anchors),
      choice("scores", {"none", "sigmoid", "softmax"}, "What is still to be applied to the class outputs",
             &Options::score_function),
      choice("pad", {"center", "corner", "stretch", "crop"}, "How the image is fitted to the input", &Options::fit),
      number("pad-value", 0, 255, "The padding's grey level", &Options::pad_value),
      choice("resize", {"linear", "cubic"}, "How the image is resampled; the CPU does cubic", &Options::is_cubic),
      choice("channels", {"rgb", "bgr"}, "The order of the input's channels", &Options::is_bgr),
      per_channel("mean", false, "A byte of each channel becomes (byte - mean) / std", &Options::mean),
      per_channel("std", true, "See --mean", &Options::deviation),
  };
  return settings;
}

DetectorOptions with_stored_settings(DetectorOptions options, const std::map<std::string, std::string>& metadata) {
  if (options.labels_path) options.labels = read_labels(*options.labels_path);
  if (options.anchors_path) {
    const std::string lines = read_text(*options.anchors_path);
    options.anchors = in_context(*options.anchors_path, [&] { return parse_anchors(lines); });
  }
  // What is stored for one way to fit an image must not stand in the way of another that the user chooses.
  const bool is_cropped = options.fit == Fit::crop, is_unpadded = is_cropped || options.fit == Fit::stretch;
  for (const Setting& setting : all_settings()) {
    if ((is_unpadded && setting.name == "pad-value") || (is_cropped && setting.name == "resize")) continue;
    const auto stored = metadata.find(key_of(setting));
    if (stored == metadata.end() || setting.print(options)) continue;
    in_context("the model's metadata " + stored->first, [&] { setting.parse(options, stored->second); });
  }
  return options;
}

std::map<std::string, std::string> as_metadata(const DetectorOptions& options) {
  std::map<std::string, std::string> metadata;
  for (const Setting& setting : all_settings()) {
    if (const std::optional<std::string> value = setting.print(options)) metadata[key_of(setting)] = *value;
  }
  return metadata;
}

}  // namespace anyfer
