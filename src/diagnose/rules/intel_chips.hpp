#pragma once

#include "host/snapshot.hpp"

namespace anyfer::diagnose {

struct IntelChip {
  int first_id, last_id;
  std::string_view name;
  const char* least_kernel;
};

/// Null unless it is an Intel GPU that needs a recent kernel.
const IntelChip* intel_chip(const host::Accelerator& accelerator);

/// Whether it is an Intel GPU from before Skylake, which Mesa's ANV does not drive.
bool is_before_gen9(const host::Accelerator& accelerator);

}  // namespace anyfer::diagnose
