#pragma once

// Fixes that several rules give, worded for the distribution and the kind of container.

#include "diagnose/rules/subject.hpp"

namespace anyfer::diagnose {

enum class Software { vulkan_loader, mesa_amd, mesa_intel, firmware_amd, firmware_intel, nvidia_graphics_needs };

/// On the host, or into the image.
std::string install(const System& system, Software software);
/// For what only the host can do.
std::string on_host(const System& system, const std::string& fix);
std::string install_nvidia_driver(const System& system);
std::string rebuild_initramfs(const System& system);
std::string upgrade_kernel(const System& system, const std::string& least);
std::string upgrade_mesa(const System& system);

/// How this kind of container is given the accelerator.
std::vector<std::string> pass_into_container(const Subject& subject);
/// How the user, or this kind of container, gets the groups of those nodes that are denied.
std::string join_groups(const System& system, const std::vector<Node>& nodes);
/// Whether the node's group is one of the host's that this rootless container has no number for.
bool has_unmapped_group(const System& system, const Node& node);

/// "crashed" or "did not answer in time".
std::string describe(Ending ending);
/// For a driver that crashed, hung or gave a wrong answer.
std::vector<std::string> investigate_driver(const System& system);

}  // namespace anyfer::diagnose
