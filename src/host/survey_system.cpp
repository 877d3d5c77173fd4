#include <algorithm>

#include "core/error.hpp"
#include "core/process.hpp"
#include "host/caller.hpp"
#include "host/survey.hpp"
#include "host/system_files.hpp"

namespace anyfer::host {
namespace {

constexpr const char* kDriverVariables[] = {
    "CUDA_VISIBLE_DEVICES",     "NVIDIA_VISIBLE_DEVICES",   "NVIDIA_DRIVER_CAPABILITIES", "VK_ICD_FILENAMES",
    "VK_DRIVER_FILES",          "VK_LOADER_DRIVERS_SELECT", "VK_LOADER_DRIVERS_DISABLE",  "MESA_VK_DEVICE_SELECT",
    "HSA_OVERRIDE_GFX_VERSION", "HSA_ENABLE_SDMA",          "ROCR_VISIBLE_DEVICES",       "VK_ADD_DRIVER_FILES"};

Container container_of(const std::string& root, const Caller& caller) {
  if (exists(root + "/run/.containerenv")) return Container::podman;  // First: Docker's mark can be left in an image.
  if (exists(root + "/.dockerenv")) return Container::docker;
  const bool is_marked =
      caller.variables.contains("container") || caller.variables.contains("KUBERNETES_SERVICE_HOST") ||
      (exists(root + "/run/systemd/container") && read_text(root + "/run/systemd/container") != "wsl");
  return is_marked ? Container::other : Container::none;
}

std::string version_line_of(const std::string& program) {
  try {
    const ProcessResult result = run_process({program, "--version"}, 10);
    return result.end && result.end->exit_code == 0 ? result.output : "";
  } catch (const Error&) {
    return "";
  }
}

bool is_on_path(const std::string& program, const std::string& path) {
  return std::ranges::any_of(split(path, ':'),
                             [&](const std::string& folder) { return exists(folder + "/" + program); });
}

bool has_nvidia_cdi_spec(const std::string& root) {
  for (const std::string& folder : {root + "/etc/cdi/", root + "/var/run/cdi/"}) {
    for (const std::string& name : names_in(folder)) {
      const bool is_spec = name.ends_with(".yaml") || name.ends_with(".json");
      if (is_spec && contains(read_text(folder + name), "nvidia.com/gpu")) return true;
    }
  }
  return false;
}

bool docker_has_cdi(const std::string& version, std::string configuration) {
  std::erase_if(configuration, [](unsigned char letter) { return letter <= ' '; });
  if (is_older(version, "25.0") || contains(configuration, R"("cdi":false)")) return false;
  return !is_older(version, "28.3") || contains(configuration, R"("cdi":true)");
}

}  // namespace

System survey_system(const std::string& root) {
  const Caller caller = this_caller();
  auto release = read_fields(root + "/etc/os-release", '=');
  System system{release["ID"], release["ID_LIKE"], release["VERSION_ID"],
                read_text(root + "/proc/sys/kernel/osrelease")};
  system.container = container_of(root, caller);
  system.is_kubernetes = caller.variables.contains("KUBERNETES_SERVICE_HOST");
  const std::string user_map = read_text(root + "/proc/self/uid_map");
  system.is_rootless = !user_map.empty() && !contains(user_map, "4294967295");
  system.is_wsl = contains(system.kernel, "WSL") || contains(system.kernel, "icrosoft") || exists(root + "/dev/dxg");
  const std::string family = read_text(root + "/sys/devices/soc0/family");
  system.is_jetson =
      exists(root + "/etc/nv_tegra_release") || family.starts_with("Tegra") || family.starts_with("tegra");
  // A container is not shown that SELinux enforces, only its own label.
  system.has_selinux = read_text(root + "/sys/fs/selinux/enforce") == "1" ||
                       contains(read_text(root + "/proc/self/attr/current"), ":container_t:");
  system.has_secure_boot =
      read_text(root + "/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c").ends_with('\1');
  system.has_nomodeset = std::ranges::count(split(read_text(root + "/proc/cmdline"), ' '), "nomodeset") > 0;
  system.has_wsl_libraries = exists(root + "/usr/lib/wsl/lib/libd3d12.so");
  system.nvidia_module_version = version_in(read_text(root + "/proc/driver/nvidia/version"));
  system.rocm_version = version_in(read_text(root + "/opt/rocm/.info/version"));
  for (const char* name : kDriverVariables) {
    if (caller.variables.contains(name)) system.variables[name] = caller.variables.at(name);
  }
  return system;
}

Engines survey_engines(const std::string& root) {
  std::map<std::string, std::string> variables = this_caller().variables;
  const std::string docker = version_line_of("docker");  // Podman can stand in for it under that name.
  Engines engines{contains(docker, "Docker") ? version_in(docker) : "", version_in(version_line_of("podman"))};
  engines.docker_has_cdi = docker_has_cdi(engines.docker_version, read_text(root + "/etc/docker/daemon.json"));
  engines.docker_is_rootless =
      contains(variables["DOCKER_HOST"], "/run/user/") && contains(variables["DOCKER_HOST"], "docker.sock");
  engines.docker_is_rootless |= variables["DOCKER_HOST"].empty() && !exists(root + "/var/run/docker.sock") &&
                                exists(root + variables["XDG_RUNTIME_DIR"] + "/docker.sock");
  engines.has_crun = is_on_path("crun", variables["PATH"]);
  engines.has_nvidia_toolkit = is_on_path("nvidia-container-runtime-hook", variables["PATH"]);
  engines.has_nvidia_cdi_spec = has_nvidia_cdi_spec(root);
  return engines;
}

}  // namespace anyfer::host
