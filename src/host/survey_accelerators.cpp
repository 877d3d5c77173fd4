#include <algorithm>
#include <filesystem>
#include <optional>

#include "core/error.hpp"
#include "host/survey.hpp"
#include "host/system_files.hpp"

namespace anyfer::host {
namespace {

constexpr int kIntelNpus[] = {0x7d1d, 0xad1d, 0x643e, 0xb03e, 0x7e4c, 0xfd3e, 0xd71d};
constexpr int kAmdNpus[] = {0x1502, 0x17f0};
constexpr int kDisplayClass = 0x03, kAcceleratorClass = 0x12;

std::optional<Kind> kind_of(int vendor_id, int device_id, int base_class) {
  if (vendor_id == 0x8086 && std::ranges::count(kIntelNpus, device_id)) return Kind::npu;
  if (vendor_id == 0x1022 && std::ranges::count(kAmdNpus, device_id)) return Kind::npu;
  const bool is_instinct = vendor_id == 0x1002 && base_class == kAcceleratorClass;
  if (is_instinct || (base_class == kDisplayClass && vendor_with_id(vendor_id) != Vendor::other)) return Kind::gpu;
  return {};
}

/// By PCI address.
std::map<std::string, std::string> gfx_targets(const std::string& root) {
  std::map<std::string, std::string> targets;
  const std::string folder = root + "/sys/class/kfd/kfd/topology/nodes";
  for (const std::string& node : names_in(folder)) {
    auto fields = read_fields(text("{}/{}/properties", folder, node), ' ');
    const int64_t version = number_in(fields["gfx_target_version"]), location = number_in(fields["location_id"]);
    if (version == 0) continue;  // A CPU, or an old kernel.
    targets[pci_address(number_in(fields["domain"]), location >> 8, location >> 3 & 31, location & 7)] =
        text("gfx{}{:x}{:x}", version / 10000, version / 100 % 100, version % 100);
  }
  return targets;
}

class Finder {
 public:
  explicit Finder(std::string root) : root_(std::move(root)) {}

  std::vector<Accelerator> on_pci_bus() const {
    std::vector<Accelerator> found;
    std::map<std::string, std::string> targets = gfx_targets(root_);
    for (const std::string& address : names_in(root_ + "/sys/bus/pci/devices")) {
      const std::string folder = text("{}/sys/bus/pci/devices/{}/", root_, address);
      const int vendor_id = number_in(read_text(folder + "vendor")),
                device_id = number_in(read_text(folder + "device"));
      std::optional<Kind> kind = kind_of(vendor_id, device_id, number_in(read_text(folder + "class")) >> 16);
      if (!kind && exists(folder + "accel")) kind = Kind::npu;
      if (!kind) continue;
      Accelerator& next = found.emplace_back(*kind, vendor_with_id(vendor_id), address, device_id);
      next.driver = std::filesystem::path(link_target(folder + "driver")).filename();
      next.gfx_target = targets[address];
      if (next.driver == "nvidia") {
        next.nodes = nvidia_nodes();
      } else {
        add_nodes(next, "/dev/dri/", names_in(folder + "drm", "renderD"));
        add_nodes(next, "/dev/accel/", names_in(folder + "accel", "accel"));
      }
    }
    return found;
  }

  /// For a sandbox that hides the bus.
  std::vector<Accelerator> behind_nvidia_nodes() const {
    std::vector<Accelerator> found;
    for (const std::string& name : names_in(root_ + "/dev", "nvidia")) {
      if (name.find_last_not_of("0123456789") != 5 || name == "nvidia") continue;
      found.push_back({.vendor = Vendor::nvidia, .driver = "nvidia", .nodes = nvidia_nodes()});
      found.back().nodes.insert(found.back().nodes.begin(), survey_node("/dev/" + name, root_));
    }
    return found;
  }

  /// One node stands for all of Windows' GPUs, and only NVIDIA's driver leaves a trace of which they are.
  Accelerator behind_dxg() const {
    const bool has_cuda =
        exists(root_ + "/usr/lib/wsl/lib/libcuda.so.1") ||
        std::ranges::any_of(names_in(root_ + "/usr/lib/wsl/drivers", "nv"), [&](const std::string& name) {
          return exists(text("{}/usr/lib/wsl/drivers/{}/libcuda.so.1.1", root_, name));
        });
    return {.vendor = has_cuda ? Vendor::nvidia : Vendor::other,
            .driver = "dxgkrnl",
            .nodes = {survey_node("/dev/dxg", root_)}};
  }

  Accelerator jetson_gpu() const {
    const char* control = exists(root_ + "/dev/nvgpu") ? "/dev/nvgpu/igpu0/ctrl" : "/dev/nvhost-ctrl-gpu";
    const bool has_driver = exists(root_ + "/sys/module/nvgpu") || exists(root_ + control);
    Accelerator gpu{.vendor = Vendor::nvidia, .name = "Jetson GPU", .driver = has_driver ? "nvgpu" : ""};
    gpu.nodes = {survey_node("/dev/nvmap", root_), survey_node(control, root_)};
    add_nodes(gpu, "/dev/dri/", names_in(root_ + "/dev/dri", "renderD"));
    return gpu;
  }

  std::vector<Accelerator> dla_cores() const {
    std::vector<Accelerator> found;
    for (const std::string& name : names_in(root_ + "/dev", "nvhost-ctrl-nvdla")) {
      found.push_back({.kind = Kind::dla,
                       .vendor = Vendor::nvidia,
                       .driver = "nvdla",
                       .nodes = {survey_node("/dev/" + name, root_)}});
    }
    return found;
  }

 private:
  std::vector<Node> nvidia_nodes() const {
    return {survey_node("/dev/nvidiactl", root_), survey_node("/dev/nvidia-uvm", root_)};
  }

  void add_nodes(Accelerator& accelerator, const std::string& folder, const std::vector<std::string>& names) const {
    for (const std::string& name : names) accelerator.nodes.push_back(survey_node(folder + name, root_));
  }

  std::string root_;
};

}  // namespace

std::vector<Accelerator> survey_accelerators(const System& system, const std::string& root) {
  const Finder finder(root);
  if (system.is_wsl) return {finder.behind_dxg()};
  std::vector<Accelerator> found = finder.on_pci_bus();
  if (std::ranges::count(found, Vendor::nvidia, &Accelerator::vendor) == 0) {
    const std::vector<Accelerator> others =
        system.is_jetson ? std::vector{finder.jetson_gpu()} : finder.behind_nvidia_nodes();
    found.insert(found.end(), others.begin(), others.end());
  }
  std::ranges::move(finder.dla_cores(), std::back_inserter(found));
  return found;
}

}  // namespace anyfer::host
