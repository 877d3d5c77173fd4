#pragma once

// The commands that look at the machine, and run no model.

#include <optional>
#include <string>
#include <vector>

#include "host/container/settings.hpp"

namespace anyfer::cli {

struct DoctorArguments {
  bool json = false;
  std::optional<std::string> save, from;
  std::optional<double> seconds;
  std::optional<int> pid;
  std::vector<std::string> command;
  std::vector<std::string> probe;  ///< Given only to doctor's own child processes.
};

struct ContainerArguments {
  host::ContainerWishes wishes;
  std::optional<host::Format> format;  ///< By default that of the engine that is installed.
  std::optional<std::string> from;
  bool dry_run = false;
  std::vector<std::string> engine_arguments, command;
};

int doctor(const DoctorArguments& arguments);
int container(const ContainerArguments& arguments);
int container_run(const ContainerArguments& arguments);

}  // namespace anyfer::cli
