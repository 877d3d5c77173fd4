#include "host/container/manifests.hpp"

#include <yaml-cpp/emitter.h>

#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace anyfer::host {
namespace {

using Json = nlohmann::ordered_json;

/// Every string is quoted, since YAML would read 0, no or 10:30 as something else. Empty lists and maps are left out.
void emit(YAML::Emitter& out, const Json& value) {
  if (value.is_object()) {
    out << YAML::BeginMap;
    for (const auto& [key, part] : value.items()) {
      if (part.empty()) continue;
      out << YAML::Key << key << YAML::Value;
      emit(out, part);
    }
    out << YAML::EndMap;
  } else if (value.is_array()) {
    out << YAML::BeginSeq;
    for (const Json& part : value) emit(out, part);
    out << YAML::EndSeq;
  } else if (value.is_string()) {
    out << YAML::DoubleQuoted << value.get<std::string>();
  } else {
    out << value.dump();
  }
}

std::string to_yaml(const Json& document) {
  YAML::Emitter out;
  emit(out, document);
  return out.c_str();
}

/// Compose expands variables in any value, and Kubernetes in those of variables.
std::string literal(const std::string& value) {
  std::string result;
  for (const char letter : value) result.append(letter == '$' ? 2 : 1, letter);
  return result;
}

Json list_of(Json item) { return Json::array({std::move(item)}); }

}  // namespace

std::string compose_file(const ContainerSettings& settings) {
  Json service{{"image", literal(settings.image)}};
  for (const std::string& device : settings.devices) {
    service["devices"].push_back(literal(device.starts_with('/') ? text("{0}:{0}", device) : device));
  }
  if (!settings.nvidia_gpus.empty()) {
    Json request{{"driver", "nvidia"}, {"capabilities", list_of("gpu")}};
    if (settings.nvidia_gpus[0] == "all") {
      request["count"] = "all";
    } else {
      request["device_ids"] = settings.nvidia_gpus;
    }
    service["deploy"]["resources"]["reservations"]["devices"] = list_of(request);
  }
  if (settings.needs_nvidia_runtime) service["runtime"] = "nvidia";
  if (settings.is_rootless_podman) {
    if (!settings.groups.empty()) service["group_add"] = list_of("keep-groups");
    service["userns_mode"] = "keep-id";
  } else {
    for (const int group : settings.groups) service["group_add"].push_back(std::to_string(group));
  }
  for (const std::string& folder : settings.read_only_folders) service["volumes"].push_back(text("{0}:{0}:ro", folder));
  for (const auto& [name, value] : settings.variables) service["environment"][name] = literal(value);
  service["user"] = text("{}:{}", settings.user, settings.group);
  service["cap_drop"] = list_of("ALL");
  service["security_opt"] = list_of("no-new-privileges:true");
  service["read_only"] = true;
  service["tmpfs"] = list_of("/tmp:exec");
  if (settings.offline) service["network_mode"] = "none";
  return to_yaml({{"services", {{"anyfer", service}}}});
}

std::string kubernetes_pod(const ContainerSettings& settings) {
  Json container{{"name", "anyfer"}, {"image", settings.image}};
  if (!settings.resources.empty()) container["resources"]["limits"] = settings.resources;
  for (const auto& [name, value] : settings.variables)
    container["env"].push_back({{"name", name}, {"value", literal(value)}});
  container["securityContext"] = {{"allowPrivilegeEscalation", false},
                                  {"readOnlyRootFilesystem", true},
                                  {"capabilities", {{"drop", list_of("ALL")}}}};
  container["volumeMounts"] = list_of({{"name", "tmp"}, {"mountPath", "/tmp"}});

  Json spec{{"restartPolicy", "Never"}, {"automountServiceAccountToken", false}};
  spec["securityContext"] = {{"runAsNonRoot", true},
                             {"runAsUser", settings.user},
                             {"runAsGroup", settings.group},
                             {"supplementalGroups", settings.groups},
                             {"seccompProfile", {{"type", "RuntimeDefault"}}}};
  if (settings.resources.contains("nvidia.com/gpu")) {
    spec["tolerations"] = list_of({{"key", "nvidia.com/gpu"}, {"operator", "Exists"}, {"effect", "NoSchedule"}});
  }
  spec["containers"] = list_of(container);
  spec["volumes"] = list_of({{"name", "tmp"}, {"emptyDir", {{"medium", ""}}}});
  return to_yaml({{"apiVersion", "v1"}, {"kind", "Pod"}, {"metadata", {{"name", "anyfer"}}}, {"spec", spec}});
}

}  // namespace anyfer::host
