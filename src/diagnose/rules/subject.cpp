#include "diagnose/rules/subject.hpp"

#include <algorithm>

namespace anyfer::diagnose {
namespace {

using Entry = const ApiDevice* Subject::*;

/// Only addresses identify a GPU. Where either side has none, the first free one that could be it is taken.
Subject* owner_of(const ApiDevice& device, Entry entry, std::vector<Subject>& subjects) {
  for (Subject& subject : subjects) {
    if (!device.address.empty() && device.address == subject.accelerator.address) return &subject;
  }
  for (Subject& subject : subjects) {
    const Accelerator& gpu = subject.accelerator;
    if (gpu.kind != Kind::gpu || subject.*entry || (!gpu.address.empty() && !device.address.empty())) continue;
    const bool is_any_of_windows = gpu.vendor == Vendor::other && gpu.driver == "dxgkrnl";
    const bool could_be_model = gpu.device_id == 0 || device.device_id == 0 || gpu.device_id == device.device_id;
    if (is_any_of_windows || (gpu.vendor == device.vendor && could_be_model)) return &subject;
  }
  return nullptr;
}

void attach(const Snapshot& snapshot, const Api& api, Entry entry, std::vector<Subject>& subjects) {
  for (const ApiDevice& device : api.devices) {
    if (device.is_software) continue;
    Subject* owner = owner_of(device, entry, subjects);
    if (!owner) owner = &subjects.emplace_back(snapshot, Accelerator{.address = device.address});
    // Two drivers may list one GPU, and one that works is enough.
    if (!(owner->*entry) || !(owner->*entry)->works()) owner->*entry = &device;
    if (owner->accelerator.name.empty()) owner->accelerator.name = device.name;
    owner->accelerator.vendor = device.vendor;
  }
}

}  // namespace

const Node* Subject::node_that_is(Access access) const {
  const auto found = std::ranges::find(accelerator.nodes, access, &Node::access);
  return found == accelerator.nodes.end() ? nullptr : &*found;
}

std::optional<std::string> Subject::variable(const std::string& name) const {
  const auto found = system().variables.find(name);
  return found == system().variables.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Subject> subjects_of(const Snapshot& snapshot) {
  std::vector<Subject> subjects;
  subjects.reserve(snapshot.accelerators.size());
  for (const Accelerator& accelerator : snapshot.accelerators) subjects.emplace_back(snapshot, accelerator);
  attach(snapshot, snapshot.cuda, &Subject::cuda, subjects);
  attach(snapshot, snapshot.vulkan, &Subject::vulkan, subjects);
  return subjects;
}

}  // namespace anyfer::diagnose
