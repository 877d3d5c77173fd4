#include "import/mmdeploy.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace anyfer {
namespace {

using Json = nlohmann::json;

/// Other tools also write files called deploy.json, so one of another form is no error.
bool describes_detector(const std::string& description, const Network& network, const Companions& companions) {
  const Json deployment = Json::parse(description, nullptr, false);
  const auto word_at = [&](const char* path) {
    const Json::json_pointer pointer(path);
    return deployment.contains(pointer) && deployment[pointer].is_string() ? deployment[pointer].get<std::string>()
                                                                           : "";
  };
  const std::filesystem::path named = word_at("/models/0/net");
  if (word_at("/task") != "Detector" || named.empty()) return false;
  if (named.stem() == companions.stem) return true;  // For OpenVINO, it names the file that the ONNX model became.
  // MMDeploy calls every model end2end, so users rename it.
  return std::ranges::count(network.outputs, "dets", &Port::name) > 0 && !companions.read(named.filename());
}

/// A model of grey images has one number.
std::array<double, 3> per_channel(const Json& numbers) {
  if (numbers.size() != 1) return numbers.get<std::array<double, 3>>();
  const double only = numbers.front().get<double>();
  return {only, only, only};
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
    const auto& scoped = transform.at("type").get_ref<const std::string&>();
    const std::string type = scoped.substr(scoped.rfind('.') + 1);  // MMYOLO writes "mmdet.Resize".
    if (type == "Normalize") {
      mean = per_channel(transform.at("mean"));
      deviation = per_channel(transform.at("std"));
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

std::map<std::string, std::string> read_mmdeploy_metadata(const Network& network, const Companions& companions) {
  if (companions.stem.empty()) return {};
  const std::optional<std::string> deployment = companions.read("deploy.json");
  if (!deployment || !describes_detector(*deployment, network, companions)) return {};
  const std::optional<std::string> pipeline = companions.read("pipeline.json");
  if (!pipeline) return {};
  try {
    return settings_of(Json::parse(*pipeline).at("pipeline").at("tasks").at(0).at("transforms"));
  } catch (const Json::exception& error) {
    fail("pipeline.json is not as MMDeploy writes it: {:?}", error.what());
  }
}

}  // namespace anyfer
