#include "import/mmdeploy.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace anyfer {
namespace {

using Json = nlohmann::json;

/// Other tools also write files called deploy.json, so one of another form is no error.
bool names_detector(const std::string& description, const std::string& stem) {
  const Json deployment = Json::parse(description, nullptr, false);
  const auto has = [&](const char* path, const std::string& word) {
    const Json::json_pointer pointer(path);
    return deployment.contains(pointer) && deployment[pointer] == word;
  };
  return has("/task", "Detector") && has("/models/0/net", stem + ".onnx");
}

/// It is a number or one for each channel, alone or under "img".
double pad_level_of(const Json& transform) {
  if (!transform.contains("pad_val")) return 0;
  const Json& given = transform["pad_val"];
  const Json& levels = given.is_object() ? given.at("img") : given;
  return (levels.is_array() ? levels.at(0) : levels).get<double>();
}

std::map<std::string, std::string> settings_of(const Json& transforms) {
  std::map<std::string, std::string> settings;
  std::array<double, 3> mean{}, deviation{1, 1, 1};
  std::string fit = "corner";
  std::optional<double> pad_level;
  bool is_rgb = false, is_normalised = false;
  for (const Json& transform : transforms) {
    const auto& type = transform.at("type").get_ref<const std::string&>();
    if (type == "Normalize") {
      transform.at("mean").get_to(mean);
      transform.at("std").get_to(deviation);
      is_rgb = transform.value("to_rgb", true);
      is_normalised = true;
    }
    if (type == "Resize" && !transform.value("keep_ratio", false)) fit = "stretch";
    if (type == "LetterResize") fit = "center";
    if ((type == "Pad" || type == "LetterResize") && !pad_level && !is_normalised) pad_level = pad_level_of(transform);
    // Other sizes than squares are limits on a photo's longer and shorter side, which fix no input.
    const auto size = transform.find(transform.contains("size") ? "size" : "scale");
    if (size != transform.end() && size->is_array() && size->size() == 2 && size->front() == size->back())
      settings["imgsz"] = text("[{0}, {0}]", size->front().get<int>());
  }
  settings["anyfer.mean"] = text("{},{},{}", mean[0], mean[1], mean[2]);
  settings["anyfer.std"] = text("{},{},{}", deviation[0], deviation[1], deviation[2]);
  settings["anyfer.channels"] = is_rgb ? "rgb" : "bgr";
  settings["anyfer.pad"] = fit;
  // Padding after the normalisation is zero, and the nearest grey to that is the mean.
  const double level = pad_level.value_or((mean[0] + mean[1] + mean[2]) / 3);
  if (fit != "stretch") settings["anyfer.pad-value"] = text("{}", std::round(std::clamp(level, 0.0, 255.0)));
  return settings;
}

}  // namespace

std::map<std::string, std::string> read_mmdeploy_metadata(const Companions& companions) {
  if (companions.stem.empty()) return {};
  const std::optional<std::string> deployment = companions.read("deploy.json");
  if (!deployment || !names_detector(*deployment, companions.stem)) return {};
  const std::optional<std::string> pipeline = companions.read("pipeline.json");
  if (!pipeline) return {};
  try {
    return settings_of(Json::parse(*pipeline).at("pipeline").at("tasks").at(0).at("transforms"));
  } catch (const Json::exception& error) {
    fail("pipeline.json is not as MMDeploy writes it: {:?}", error.what());
  }
}

}  // namespace anyfer
