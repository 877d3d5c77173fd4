#include "runtime/device_group.hpp"

#include <algorithm>
#include <cctype>

#include "core/error.hpp"
#include "runtime/hetero.hpp"

namespace anyfer {
namespace {

struct GroupSpec {
  std::string kind;  ///< Empty for a single device.
  std::vector<std::string> members;

  explicit GroupSpec(std::string spec) {
    std::ranges::transform(spec, spec.begin(), [](unsigned char letter) { return std::tolower(letter); });
    if (!spec.starts_with("multi:") && !spec.starts_with("hetero:")) return;
    kind = spec.substr(0, spec.find(':'));
    for (size_t mark = kind.size(), next = 0; mark < spec.size(); mark = next) {
      next = std::min(spec.find(',', mark + 1), spec.size());
      members.push_back(spec.substr(mark + 1, next - mark - 1));
    }
  }

  bool has_valid_members() const {
    const auto is_valid = [](const std::string& member) { return member != "auto" && is_device_spec(member); };
    return members.size() >= 2 && members.size() <= DeviceGroup::kMaxDevices && std::ranges::all_of(members, is_valid);
  }
};

}  // namespace

std::string DeviceGroup::id() const {
  std::string ids;
  for (const std::shared_ptr<Device>& device : devices) ids += (ids.empty() ? "" : ",") + device->info().id;
  return devices.size() > 1 ? "multi:" + ids : ids;
}

bool is_group_spec(const std::string& spec) { return is_device_spec(spec) || GroupSpec(spec).has_valid_members(); }

DeviceGroup open_devices(const std::string& spec, int threads) {
  const GroupSpec parsed(spec);
  if (parsed.kind.empty()) {
    OpenedDevice opened = open_device(spec, threads);
    return {{std::move(opened.device)}, std::move(opened.notice)};
  }
  if (!parsed.has_valid_members()) {
    fail("\"{0}\" is not a device: {1}: takes 2 to {2} devices other than auto, as in {1}:cuda,cpu", spec, parsed.kind,
         DeviceGroup::kMaxDevices);
  }
  DeviceGroup group;
  for (const std::string& member : parsed.members) group.devices.push_back(open_device(member, threads).device);
  if (parsed.kind == "hetero") group.devices = {make_hetero_device(group.devices)};
  return group;
}

}  // namespace anyfer
