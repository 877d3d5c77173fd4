// The machines here are synthetic, but for the kfd topologies of the shared data.

#include "host/survey.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "core/error.hpp"
#include "support/corpus.hpp"
#include "support/scratch.hpp"

namespace anyfer::host {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;
using ::testing::Contains;
using ::testing::ElementsAre;

class Survey : public ::testing::Test {
 protected:
  void write(const std::string& path, const std::string& contents = "") const {
    fs::create_directories(fs::path(root + path).parent_path());
    scratch.write(path.substr(1), contents + "\n");
  }

  /// `entries` are files in its folder, such as drm/renderD128.
  void add_pci(const std::string& address, int pci_class, int vendor, int device, const std::string& driver,
               const Words& entries = {}) const {
    const std::string folder = "/sys/bus/pci/devices/" + address + "/";
    write(folder + "class", text("{:#08x}", pci_class));
    write(folder + "vendor", text("{:#06x}", vendor));
    write(folder + "device", text("{:#06x}", device));
    if (!driver.empty()) fs::create_symlink("../../../bus/pci/drivers/" + driver, root + folder + "driver");
    for (const std::string& entry : entries) write(folder + entry);
  }

  Snapshot take() const {
    Snapshot snapshot = survey(root);
    ask_kernel_drivers(snapshot, root);
    return snapshot;
  }

  /// Each accelerator as its driver and nodes, with ! after a node that does not open.
  Words outline() const {
    Words lines;
    for (const Accelerator& accelerator : take().accelerators) {
      lines.push_back(accelerator.driver + ":");
      for (const Node& node : accelerator.nodes)
        lines.back() += " " + node.path + (node.access == Access::opens ? "" : "!");
    }
    return lines;
  }

  testing::Scratch scratch;
  std::string root = scratch.path("");
};

TEST_F(Survey, FindsGpusAndNpusWithTheirOwnNodes) {
  EXPECT_FALSE(has_gpu(root));
  add_pci("0000:00:0b.0", 0x120000, 0x8086, 0x7d1d, "intel_vpu", {"accel/accel0"});
  add_pci("0000:00:1f.0", 0x060100, 0x8086, 0xa082, "lpc_ich");
  add_pci("0000:07:00.0", 0x030000, 0x1a03, 0x2000, "ast", {"drm/card2"});  // A server's console.
  EXPECT_FALSE(has_gpu(root));
  add_pci("0000:00:02.0", 0x030000, 0x8086, 0x7d55, "i915", {"drm/card0", "drm/renderD129"});
  add_pci("0000:03:00.0", 0x038000, 0x1002, 0x7480, "amdgpu", {"drm/card1", "drm/renderD128"});
  add_pci("0000:03:00.1", 0x040300, 0x1002, 0xab30, "snd_hda_intel");
  add_pci("0000:05:00.0", 0x030200, 0x10de, 0x1eb8, "");
  write("/dev/dri/renderD128");
  write("/dev/accel/accel0");
  EXPECT_TRUE(has_gpu(root));
  EXPECT_THAT(outline(), ElementsAre("i915: /dev/dri/renderD129!", "intel_vpu: /dev/accel/accel0",
                                     "amdgpu: /dev/dri/renderD128", ":"));
  EXPECT_EQ(take().accelerators.at(0).nodes.at(0).access, Access::missing);
  EXPECT_EQ(take().accelerators.at(1).kind, Kind::npu);
}

TEST_F(Survey, ReadsNvidiasMinorAndVersion) {
  add_pci("0000:41:00.0", 0x030200, 0x10de, 0x2330, "nvidia", {"drm/renderD128"});
  write("/proc/driver/nvidia/version",
        "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  580.95.05  Release Build\nGCC version:  13.3.0");
  write("/proc/driver/nvidia/gpus/0000:41:00.0/information", "Model: \t\t NVIDIA H100\nDevice Minor: \t 3");
  write("/dev/nvidia3");
  write("/dev/nvidiactl");
  EXPECT_THAT(outline(), ElementsAre("nvidia: /dev/nvidia3 /dev/nvidiactl /dev/nvidia-uvm!"));
  EXPECT_EQ(take().system.nvidia_module_version, "580.95.05");
  EXPECT_EQ(take().accelerators.at(0).name, "NVIDIA H100");
}

TEST_F(Survey, FindsNvidiasNodesWhereTheBusIsHidden) {
  for (const std::string name : {"nvidia2", "nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-modeset"}) {
    write("/dev/" + name);
  }
  EXPECT_THAT(outline(), ElementsAre("nvidia: /dev/nvidia2 /dev/nvidiactl /dev/nvidia-uvm"));
}

TEST_F(Survey, Wsl) {
  write("/proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2");
  add_pci("8f3a:00:00.0", 0x030200, 0x1414, 0x008e, "dxgkrnl");
  write("/dev/dxg");
  EXPECT_THAT(outline(), ElementsAre("dxgkrnl: /dev/dxg"));
  EXPECT_EQ(take().accelerators.at(0).vendor, Vendor::other);
  write("/usr/lib/wsl/lib/libcuda.so.1");
  EXPECT_EQ(take().accelerators.at(0).vendor, Vendor::nvidia);
}

TEST_F(Survey, Jetson) {
  write("/sys/devices/soc0/family", "Tegra");
  add_pci("0001:00:00.0", 0x060400, 0x10de, 0x229e, "pcieport");
  for (const std::string name : {"nvmap", "nvgpu/igpu0/ctrl", "dri/renderD128", "nvhost-ctrl-nvdla0"})
    write("/dev/" + name);
  EXPECT_THAT(outline(), ElementsAre("nvgpu: /dev/nvmap /dev/nvgpu/igpu0/ctrl /dev/dri/renderD128",
                                     "nvdla: /dev/nvhost-ctrl-nvdla0"));
}

TEST_F(Survey, TheDistributionAndTheContainer) {
  write("/etc/os-release", "NAME=\"Linux Mint\"\nID=linuxmint\nID_LIKE=\"ubuntu debian\"\nVERSION_ID='22.1'");
  write("/usr/share/vulkan/icd.d/radeon_icd.json");
  write("/etc/vulkan/icd.d/nvidia_icd.json");
  write("/.dockerenv");
  write("/proc/self/uid_map", "         0          0 4294967295");
  EXPECT_EQ(take().system.distribution_like, "ubuntu debian");
  EXPECT_EQ(take().system.distribution_version, "22.1");
  EXPECT_THAT(take().vulkan.manifests, Contains("nvidia_icd.json"));
  EXPECT_EQ(take().system.container, Container::docker);
  EXPECT_FALSE(take().system.is_rootless);
  write("/run/.containerenv");
  write("/proc/self/uid_map", "         0       1000          1\n         1     100000      65536");
  EXPECT_EQ(take().system.container, Container::podman);
  EXPECT_TRUE(take().system.is_rootless);
}

TEST_F(Survey, GfxTargetsAreSpelledInHexadecimal) {
  add_pci("0000:04:00.0", 0x030000, 0x1002, 0x1638, "amdgpu");
  for (const auto& [version, target] : {std::pair(90012, "gfx90c"), {100305, "gfx1035"}, {110003, "gfx1103"}}) {
    write("/sys/class/kfd/kfd/topology/nodes/1/properties", text("gfx_target_version {}\nlocation_id 1024", version));
    EXPECT_EQ(take().accelerators.at(0).gfx_target, target);
  }
}

TEST_F(Survey, RealKfdTopologies) {
  SKIP_WITHOUT_CORPUS();
  const auto target_in = [&](const std::string& dump) {
    const std::string topology = root + "/sys/class/kfd/kfd/topology";
    fs::create_directories(root + "/sys/class/kfd/kfd");
    fs::remove(topology);
    fs::create_symlink(fs::absolute(testing::corpus_path("../hosts/kfd/" + dump)), topology);
    return take().accelerators.at(0).gfx_target;
  };
  add_pci("0000:63:00.0", 0x038000, 0x1002, 0x740f, "amdgpu");
  EXPECT_EQ(target_in("mi210-x8"), "gfx90a");
  EXPECT_EQ(target_in("vega10-old-kernel"), "");
}

}  // namespace
}  // namespace anyfer::host
