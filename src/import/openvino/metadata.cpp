#include "import/openvino/metadata.hpp"

#include <algorithm>

#include "import/ultralytics.hpp"

namespace anyfer::openvino {
namespace {

using Entries = std::map<std::string, std::string>;

Entries settings_from(const Entries& model_info) {
  const auto value = [&](const char* key) { return model_info.contains(key) ? model_info.at(key) : ""; };
  Entries settings;
  const auto copy = [&](const char* key, const char* setting) {
    if (!value(key).empty()) settings[setting] = value(key);
  };
  copy("labels", "anyfer.labels");  // Spaces part them, so a name has underscores for its own.
  if (settings.contains("anyfer.labels")) std::ranges::replace(settings["anyfer.labels"], ' ', '\n');
  copy("mean_values", "anyfer.mean");
  copy("scale_values", "anyfer.std");
  copy("confidence_threshold", "anyfer.conf");

  // The flag is for a program that holds BGR images.
  if (const std::string swaps = value("reverse_input_channels"); !swaps.empty()) {
    settings["anyfer.channels"] = std::string_view("YyTt1").find(swaps[0]) != std::string_view::npos ? "rgb" : "bgr";
  }
  const Entries fits{
      {"standard", "stretch"}, {"crop", "crop"}, {"fit_to_window", "corner"}, {"fit_to_window_letterbox", "center"}};
  if (const auto fit = fits.find(value("resize_type")); fit != fits.end()) {
    settings["anyfer.pad"] = fit->second;
    if (fit->first.starts_with("fit_to_window"))
      settings["anyfer.pad-value"] = value("pad_value").empty() ? "0" : value("pad_value");
  }
  return settings;
}

}  // namespace

Entries read_metadata(const Entries& model_info, const Companions& companions) {
  Entries described = read_ultralytics_metadata(companions);
  if (described.contains("task")) return described;
  Entries settings = settings_from(model_info);
  if (!described.empty()) settings.erase("anyfer.labels");
  described.merge(settings);
  return described;
}

}  // namespace anyfer::openvino
