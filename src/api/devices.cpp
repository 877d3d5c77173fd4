#include "api/handles.hpp"
#include "api/options.hpp"

using namespace anyfer;
using namespace anyfer::api;

namespace {

std::string names_in(const DeviceGroup& group) {
  std::string names;
  for (const std::shared_ptr<Device>& device : group.devices)
    names += (names.empty() ? "" : ", ") + device->info().name;
  return names;
}

}  // namespace

struct anyfer_survey {  // NOLINT(readability-identifier-naming)
  anyfer_survey() : reports(survey_devices()) {
    for (const DeviceReport& report : reports) {
      const char* problem = report.problem.empty() ? nullptr : report.problem.c_str();
      devices.push_back({report.info.id.c_str(), report.info.name.c_str(), problem});
    }
  }

  const std::vector<DeviceReport> reports;
  std::vector<anyfer_device_info> devices;
};

anyfer_device::anyfer_device(DeviceGroup opened)
    : group(std::move(opened)), id(group.id()), name(names_in(group)), info{id.c_str(), name.c_str(), nullptr} {}

anyfer_status anyfer_device_open(const char* spec, const char* const* options, anyfer_device** device) {
  return create(device, ANYFER_NO_DEVICE, [&] {
    Options given(options);
    const int threads = given.take_integer("threads", 1, 1024).value_or(0);
    given.refuse_the_rest();
    DeviceGroup group = open_devices(required(spec, "spec"), threads);
    if (!group.notice.empty()) tell_user(group.notice);
    return new anyfer_device(std::move(group));
  });
}

const anyfer_device_info* anyfer_device_describe(const anyfer_device* device) {
  return device ? &device->info : nullptr;
}

void anyfer_device_free(anyfer_device* device) { delete device; }

anyfer_status anyfer_survey_create(anyfer_survey** survey) {
  return create(survey, ANYFER_FAILED, [] { return new anyfer_survey; });
}

const anyfer_device_info* anyfer_survey_device(const anyfer_survey* survey, size_t index) {
  return survey ? item_at(survey->devices, index) : nullptr;
}

void anyfer_survey_free(anyfer_survey* survey) { delete survey; }
