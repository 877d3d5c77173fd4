// What matters to programs other than anyfer, and what may go wrong later.

#include "diagnose/rules/intel_chips.hpp"
#include "diagnose/rules/rules.hpp"

namespace anyfer::diagnose {
namespace {

Verdict runtime_library_missing(const Subject& subject) {
  const Accelerator& accelerator = subject.accelerator;
  const auto error = subject.snapshot.runtime_errors.find(accelerator.runtime_library());
  if (error == subject.snapshot.runtime_errors.end()) return {};
  const char* fix = accelerator.kind == Kind::dla         ? "install JetPack's libcudla package"
                    : accelerator.vendor == Vendor::intel ? "install Intel's linux-npu-driver, with Level Zero"
                                                          : "install XRT with AMD's XDNA plugin";
  return Advice{text("its runtime does not load ({})", error->second), {fix}};
}

Verdict intel_arc_kernel_bug(const Subject& subject) {
  const IntelChip* chip = intel_chip(subject.accelerator);
  const std::string& kernel = subject.system().kernel;
  const auto is_in = [&](const char* first, const char* fixed) {
    return !is_older(kernel, first) && is_older(kernel, fixed);
  };
  if (!chip || chip->name != "Arc A" || !(is_in("6.6.26", "6.6.33") || is_in("6.8.5", "6.9.4"))) return {};
  return Advice{text("Linux {} has known faults with Arc A cards", kernel),
                {upgrade_kernel(subject.system(), "6.9.4")}};
}

Verdict vulkan_kernels_wrong(const Subject& subject) {
  if (!subject.vulkan || subject.vulkan->warning.empty()) return {};
  return Advice{subject.vulkan->warning,
                {subject.is_nvidia() ? install_nvidia_driver(subject.system()) : upgrade_mesa(subject.system())}};
}

/// 9.0.10 stands for gfx90a.
std::string target_of_override(const std::string& version) {
  const std::vector<std::string> parts = split(version, '.');
  return parts.size() == 3 ? text("gfx{}{:x}{:x}", parts[0], number_in(parts[1]), number_in(parts[2])) : "";
}

Verdict rocm_override_wrong(const Subject& subject) {
  const std::string name = "HSA_OVERRIDE_GFX_VERSION", &target = subject.accelerator.gfx_target;
  const std::string given = subject.variable(name).value_or("");
  if (given.empty() || target.empty() || subject.variable("ROCR_VISIBLE_DEVICES")) return {};
  RocmAdvice advice = rocm_advice(target, subject.system().rocm_version);
  const std::string& needed = advice.settings[name];
  const bool is_its_own = target_of_override(given) == target;
  // PyTorch brings a ROCm of its own, whose version is unknown here, and older ones do need an override on these chips.
  const bool may_be_needed =
      target.starts_with("gfx11") && given.starts_with("11.") && is_older(subject.system().rocm_version, "7.2");
  if (given == needed || is_its_own || may_be_needed) return {};
  return Advice{text("{} is {}, which makes ROCm run another chip's kernels on this {}", name, given, target),
                {needed.empty() ? "unset " + name : text("export {}={}", name, needed)}};
}

Verdict rocm_node_denied(const Subject& subject) {
  const Node& kfd = subject.snapshot.kfd;
  const bool has_rocm = !subject.system().rocm_version.empty() || subject.system().in_container();
  if (kfd.access != Access::denied || !has_rocm || subject.accelerator.driver != "amdgpu") return {};
  if (subject.node_that_is(Access::denied)) return {};  // The same group mends both.
  return Advice{"ROCm needs /dev/kfd, which is denied; Vulkan does not need it",
                {join_groups(subject.system(), {kfd})}};
}

Verdict rocm_node_not_passed(const Subject& subject) {
  const System& system = subject.system();
  const Access access = subject.snapshot.kfd.access;
  if (access != Access::missing && access != Access::blocked) return {};
  if (!system.in_container() || system.rocm_version.empty() || subject.accelerator.driver != "amdgpu") return {};
  return Advice{"this image's ROCm needs /dev/kfd, which was not passed in; Vulkan does not need it",
                {system.is_kubernetes ? pass_into_container(subject)[0]
                                      : "start the container with --device /dev/kfd, as anyfer container --rocm does"}};
}

constexpr Rule kRuntimeRules[] = {ANYFER_RULE(runtime_library_missing, library)};

constexpr Rule kCautionRules[] = {
    ANYFER_RULE(intel_arc_kernel_bug, kernel_driver), ANYFER_RULE(rocm_node_not_passed, node),
    ANYFER_RULE(rocm_node_denied, node_opens),        ANYFER_RULE(rocm_override_wrong, library),
    ANYFER_RULE(vulkan_kernels_wrong, test_kernel),
};

}  // namespace

std::span<const Rule> runtime_rules() { return kRuntimeRules; }
std::span<const Rule> caution_rules() { return kCautionRules; }

}  // namespace anyfer::diagnose
