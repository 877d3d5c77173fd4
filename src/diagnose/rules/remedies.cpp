#include "diagnose/rules/remedies.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "host/container/arguments.hpp"
#include "host/system_files.hpp"

namespace anyfer::diagnose {
namespace {

struct Distribution {
  std::string_view id;
  const char *install, *install_in_image;
  std::array<const char*, 6> packages;  ///< In the order of Software.
  const char *nvidia_driver, *initramfs, *newer_kernel, *newer_mesa;
};

constexpr const char* kAptInImage = "apt-get update && apt-get install -y";
constexpr const char* kDebianGraphics = "libxext6 libglvnd0 libgl1 libglx0 libegl1 libgles2";

constexpr Distribution kDistributions[] = {
    {"ubuntu",
     "apt install",
     kAptInImage,
     {"libvulkan1", "mesa-vulkan-drivers", "mesa-vulkan-drivers", "linux-firmware", "linux-firmware", kDebianGraphics},
     "sudo ubuntu-drivers install",
     "update-initramfs -u",
     "on an LTS release, sudo apt install linux-generic-hwe-$(lsb_release -rs)",
     "sudo apt update && sudo apt install mesa-vulkan-drivers, or move to a later release"},
    {"debian",
     "apt install",
     kAptInImage,
     {"libvulkan1", "mesa-vulkan-drivers", "mesa-vulkan-drivers", "firmware-amd-graphics", "firmware-misc-nonfree",
      kDebianGraphics},
     "enable contrib and non-free, then sudo apt install linux-headers-amd64 nvidia-driver libcuda1",
     "update-initramfs -u",
     "enable backports, then sudo apt install -t $(lsb_release -cs)-backports linux-image-amd64",
     "enable backports, then sudo apt install -t $(lsb_release -cs)-backports mesa-vulkan-drivers"},
    {"fedora",
     "dnf install",
     "dnf install -y",
     {"vulkan-loader", "mesa-vulkan-drivers", "mesa-vulkan-drivers", "linux-firmware", "linux-firmware",
      "libXext libglvnd-glx libglvnd-egl"},
     "enable RPM Fusion, then sudo dnf install akmod-nvidia xorg-x11-drv-nvidia-cuda",
     "dracut --force",
     "sudo dnf upgrade kernel",
     "sudo dnf upgrade mesa-vulkan-drivers"},
    {"arch",
     "pacman -S",
     "pacman -Syu --noconfirm",
     {"vulkan-icd-loader", "vulkan-radeon", "vulkan-intel", "linux-firmware", "linux-firmware", "libxext libglvnd"},
     "sudo pacman -S nvidia-open nvidia-utils",
     "mkinitcpio -P",
     "sudo pacman -Syu",
     "sudo pacman -Syu"},
    {"suse",
     "zypper install",
     "zypper --non-interactive install",
     {"libvulkan1", "libvulkan_radeon", "libvulkan_intel", "kernel-firmware-amdgpu", "kernel-firmware-i915",
      "libXext6 libglvnd"},
     "add NVIDIA's repository, then sudo zypper install-new-recommends",
     "dracut --force",
     "sudo zypper update, or move to a later release",
     "sudo zypper update, or move to a later release"},
};

/// Null for one that is unknown.
const Distribution* distribution_of(const System& system) {
  for (const std::string& id : split(system.distribution + " " + system.distribution_like, ' ')) {
    for (const Distribution& known : kDistributions) {
      if (id == known.id || (id == "rhel" && known.id == "fedora")) return &known;
    }
  }
  return nullptr;
}

/// An image's distribution says nothing of the host's.
std::string with_hosts_command(const System& system, const std::string& fix, const char* Distribution::* command) {
  const Distribution* known = system.in_container() ? nullptr : distribution_of(system);
  return known ? text("{}: {}", fix, known->*command) : on_host(system, fix);
}

std::string engine_options_for(const Subject& subject) {
  const System& system = subject.system();
  const bool is_podman = system.container == Container::podman;
  const char* for_nvidia = is_podman          ? "--device nvidia.com/gpu=all"
                           : system.is_jetson ? "--runtime nvidia --env NVIDIA_VISIBLE_DEVICES=all"
                                              : "--gpus all";
  if (subject.is_nvidia()) return for_nvidia;
  if (system.is_wsl) {  // A container that was given nothing cannot see whose GPU Windows has.
    return text(
        "{} for an NVIDIA GPU, else with --device /dev/dxg --volume /usr/lib/wsl:/usr/lib/wsl:ro --env "
        "LD_LIBRARY_PATH=/usr/lib/wsl/lib",
        for_nvidia);
  }
  std::vector<std::string> options;
  for (const Node& node : subject.accelerator.nodes) {
    const std::string group = is_podman && system.is_rootless ? "keep-groups" : text("$(stat -c %g {})", node.path);
    options.push_back(text("--device {} --group-add {}", node.path, group));
  }
  return join(options, " ");
}

}  // namespace

std::string install(const System& system, Software software) {
  constexpr const char* kDescriptions[] = {"the Vulkan loader",
                                           "Mesa's Vulkan driver for AMD (RADV)",
                                           "Mesa's Vulkan driver for Intel (ANV)",
                                           "AMD's GPU firmware",
                                           "Intel's GPU firmware",
                                           "libXext and libglvnd"};
  const Distribution* known = distribution_of(system);
  const auto index = static_cast<size_t>(software);
  const bool is_firmware = software == Software::firmware_amd || software == Software::firmware_intel;
  if (is_firmware && system.in_container()) return on_host(system, text("install {}", kDescriptions[index]));
  if (!known) return text("install {}{}", kDescriptions[index], system.in_container() ? " in the image" : "");
  if (system.in_container())
    return text("add to the image: RUN {} {}", known->install_in_image, known->packages[index]);
  return text("sudo {} {}", known->install, known->packages[index]);
}

std::string on_host(const System& system, const std::string& fix) {
  if (!system.in_container()) return fix;
  return text("on the {}: {}", system.is_kubernetes ? "node" : "host", fix);
}

std::string install_nvidia_driver(const System& system) {
  if (system.is_wsl) return "install NVIDIA's latest driver on Windows, and none inside WSL2";
  if (system.is_jetson) return on_host(system, "install JetPack 6 or later");
  return with_hosts_command(system, "install NVIDIA's latest driver and reboot", &Distribution::nvidia_driver);
}

std::string rebuild_initramfs(const System& system) {
  const Distribution* known = system.in_container() ? nullptr : distribution_of(system);
  return known ? text("sudo {}, and reboot", known->initramfs) : on_host(system, "rebuild the initramfs, and reboot");
}

std::string upgrade_kernel(const System& system, const std::string& least) {
  return with_hosts_command(system, text("install Linux {} or later and reboot", least), &Distribution::newer_kernel);
}

std::string upgrade_mesa(const System& system) {
  if (system.in_container()) return "build the image on a later base, for a Mesa that is as new as the GPU";
  return with_hosts_command(system, "install a Mesa that is as new as the GPU", &Distribution::newer_mesa);
}

std::vector<std::string> pass_into_container(const Subject& subject) {
  const System& system = subject.system();
  const std::string resource = kubernetes_resource(subject.accelerator);
  if (system.is_kubernetes && !resource.empty()) {
    return {text("put {}: 1 under the container's resources.limits, with the vendor's device plugin on the node{}",
                 resource, subject.is_nvidia() ? ", and perhaps runtimeClassName: nvidia" : ""),
            on_host(system, "anyfer container --format kubernetes prints a whole pod")};
  }
  return {"start the container with " + engine_options_for(subject),
          on_host(system, "anyfer container prints all the settings, for compose too")};
}

bool has_unmapped_group(const System& system, const Node& node) {
  constexpr int kNobody = 65534;
  return system.in_container() && system.is_rootless && node.group == kNobody;
}

std::string join_groups(const System& system, const std::vector<Node>& nodes) {
  std::vector<std::string> groups;
  for (const Node& node : nodes) {
    if (node.access != Access::denied) continue;
    if (has_unmapped_group(system, node)) {
      return system.container == Container::podman
                 ? "start the container with --group-add keep-groups and no other --group-add; it needs the crun "
                   "runtime and a local client"
                 : on_host(system, text("sudo setfacl -m u:$USER:rw {}, and be the container's root", node.path));
    }
    const bool is_numbered = system.in_container() || node.group_name.empty();
    const std::string group = is_numbered ? std::to_string(node.group) : node.group_name;
    if (std::ranges::count(groups, group) == 0) groups.push_back(group);
  }
  if (!system.in_container())
    return text("sudo usermod -aG {} $USER, and log in again", shell_line({join(groups, ",")}));
  if (system.is_kubernetes)
    return text("put supplementalGroups: [{}] in the pod's securityContext", join(groups, ", "));
  return text(
      R"(start the container with --group-add {} (compose: group_add: ["{}"]); a group needs no name in the image)",
      join(groups, " --group-add "), join(groups, R"(", ")"));
}

std::string describe(Ending ending) { return ending == Ending::hung ? "did not answer in time" : "crashed"; }

std::vector<std::string> investigate_driver(const System& system) {
  return {on_host(system, "read the kernel's messages with sudo dmesg, and reboot"),
          "if it lasts, update the driver, and report it with the file from anyfer doctor --save FILE"};
}

}  // namespace anyfer::diagnose
