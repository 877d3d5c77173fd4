#include "runtime/devices.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "core/error.hpp"

namespace anyfer::cli {
namespace {

Json text_or_null(const std::string& words) { return words.empty() ? Json() : Json(words); }

Json to_json(const DeviceReport& report) {
  Json properties = Json::object();
  for (const auto& [key, value] : report.info.properties) properties[key] = value;
  Json device = {{"device", report.info.id},
                 {"name", report.info.name},
                 {"usable", report.problem.empty()},
                 {"problem", text_or_null(report.problem)},
                 {"same_as", text_or_null(report.same_as)},
                 {"properties", properties}};
  for (const auto& [family, runs, problem] : report.self_test)
    device["self_test"].push_back({{"family", family}, {"runs", runs}, {"problem", text_or_null(problem)}});
  return device;
}

void print_details(const DeviceReport& report) {
  print_result(report.problem.empty() ? "  usable: yes" : text("  usable: no ({})", report.problem));
  for (const auto& [key, value] : report.info.properties) print_result(text("  {}: {}", key, value));
  for (const auto& [family, runs, problem] : report.self_test)
    print_result(text("  test of {}: {}", family, problem.empty() ? text("{} passed", runs) : "FAILED: " + problem));
}

/// A card that has two APIs is listed once, with both.
void print_as_text(const std::vector<DeviceReport>& reports) {
  for (const DeviceReport& report : reports) {
    if (!report.same_as.empty()) continue;
    const DeviceInfo& info = report.info;
    print_result(info.name.empty() ? info.id : text("{}: {}", info.id, info.name));
    print_details(report);
    for (const DeviceReport& other : reports) {
      if (other.same_as != info.id) continue;
      print_result(text("{}: the same card, through Vulkan", other.info.id));
      print_details(other);
    }
  }
}

bool failed_self_test(const DeviceReport& report) {
  if (report.info.id.starts_with("vulkan") && !report.problem.empty()) return true;
  return std::ranges::any_of(report.self_test, [](const auto& result) { return !result.problem.empty(); });
}

}  // namespace

int devices(bool json, bool test) {
  const std::vector<DeviceReport> reports = survey_devices(test);
  if (json) {
    Json list = Json::array();
    for (const DeviceReport& report : reports) list.push_back(to_json(report));
    print_json({{"devices", list}});
  } else {
    if (test) print_result("anyfer " ANYFER_VERSION);
    print_as_text(reports);
  }
  if (test && std::ranges::any_of(reports, failed_self_test)) fail("Vulkan did not pass its test");
  return kExitDone;
}

}  // namespace anyfer::cli
