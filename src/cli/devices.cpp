#include "runtime/devices.hpp"

#include <nlohmann/json.hpp>

#include "cli/commands.hpp"
#include "cli/console.hpp"
#include "core/error.hpp"

namespace anyfer::cli {
namespace {

Json to_json(const DeviceReport& report) {
  Json properties = Json::object();
  for (const auto& [key, value] : report.info.properties) properties[key] = value;
  return {{"device", report.info.id},
          {"name", report.info.name},
          {"usable", report.problem.empty()},
          {"problem", report.problem.empty() ? Json() : Json(report.problem)},
          {"properties", properties}};
}

void print_as_text(const DeviceReport& report) {
  const auto& [id, name, properties] = report.info;
  print_result(name.empty() ? id : text("{}: {}", id, name));
  print_result(report.problem.empty() ? "  usable: yes" : text("  usable: no ({})", report.problem));
  for (const auto& [key, value] : properties) print_result(text("  {}: {}", key, value));
}

}  // namespace

int devices(bool json) {
  const std::vector<DeviceReport> reports = survey_devices();
  if (json) {
    Json list = Json::array();
    for (const DeviceReport& report : reports) list.push_back(to_json(report));
    print_json({{"devices", list}});
  } else {
    for (const DeviceReport& report : reports) print_as_text(report);
  }
  return kExitDone;
}

}  // namespace anyfer::cli
