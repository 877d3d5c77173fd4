#include "host/survey.hpp"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/error.hpp"
#include "host/caller.hpp"
#include "host/system_files.hpp"

namespace anyfer::host {
namespace {

Membership membership_of(gid_t id) {
  if (id == getegid() || group_member(id)) return Membership::member;
  const passwd* account = getpwuid(geteuid());
  const group* entry = getgrgid(id);
  if (!account || !entry) return Membership::none;
  for (char** member = entry->gr_mem; *member; ++member) {
    if (std::strcmp(*member, account->pw_name) == 0) return Membership::after_login;
  }
  return Membership::none;
}

void record_failure(Node& node, int error) {
  const std::map<int, Access> known{{ENOENT, Access::missing}, {EACCES, Access::denied}, {EPERM, Access::blocked}};
  node.access = known.contains(error) ? known.at(error) : Access::failed;
  node.error = std::strerror(error);
}

/// Only a real opening tells: ACLs, user namespaces, cgroups and SELinux all overrule the mode.
void try_opening(Node& node, const std::string& root) {
  const int descriptor = open((root + node.path).c_str(), O_RDWR | O_CLOEXEC);
  if (descriptor < 0) {
    record_failure(node, errno);
    return;
  }
  node.access = Access::opens;
  close(descriptor);
}

/// The folders are those that the Vulkan loader searches.
std::vector<std::string> vulkan_manifests(const std::string& root) {
  Caller caller = this_caller();
  const std::pair<const char*, std::string> defaults[] = {{"XDG_CONFIG_HOME", caller.home + "/.config"},
                                                          {"XDG_CONFIG_DIRS", "/etc/xdg"},
                                                          {"XDG_DATA_HOME", caller.home + "/.local/share"},
                                                          {"XDG_DATA_DIRS", "/usr/local/share:/usr/share"}};
  std::string folders = "/etc";
  for (const auto& [name, usual] : defaults)
    folders += ":" + (caller.variables[name].empty() ? usual : caller.variables[name]);
  std::vector<std::string> manifests;
  for (const std::string& folder : split(folders, ':')) {
    std::ranges::copy(names_in(root + folder + "/vulkan/icd.d"), std::back_inserter(manifests));
  }
  return manifests;
}

}  // namespace

Node survey_node(const std::string& path, const std::string& root) {
  Node node{path};
  struct stat status{};
  if (stat((root + path).c_str(), &status) != 0) {
    record_failure(node, errno);
    return node;
  }
  node.mode = status.st_mode & 0777;
  node.group = status.st_gid;
  if (const group* entry = getgrgid(status.st_gid)) node.group_name = entry->gr_name;
  node.membership = membership_of(status.st_gid);
  return node;
}

Snapshot survey(const std::string& root) {
  Snapshot snapshot{survey_system(root)};
  snapshot.accelerators = survey_accelerators(snapshot.system, root);
  snapshot.kfd = survey_node("/dev/kfd", root);
  snapshot.vulkan.manifests = vulkan_manifests(root);
  return snapshot;
}

bool has_gpu(const std::string& root) {
  return std::ranges::count(survey_accelerators(survey_system(root), root), Kind::gpu, &Accelerator::kind) > 0;
}

void ask_kernel_drivers(Snapshot& snapshot, const std::string& root) {
  for (Accelerator& accelerator : snapshot.accelerators) {
    auto fields = read_fields(text("{}/proc/driver/nvidia/gpus/{}/information", root, accelerator.address), ':');
    if (fields.contains("Model")) accelerator.name = fields["Model"];
    if (fields.contains("Device Minor")) {
      accelerator.nodes.insert(accelerator.nodes.begin(), survey_node("/dev/nvidia" + fields["Device Minor"], root));
    }
    for (Node& node : accelerator.nodes) try_opening(node, root);
  }
  try_opening(snapshot.kfd, root);
}

}  // namespace anyfer::host
