#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace anyfer::vulkan {

/// How a shader runs a step, but for the addresses.
struct Launch {
  std::string shader;      ///< kernels/`shader`.comp
  std::vector<int> words;  ///< Its parameters, a struct from params/.
  int64_t groups = 1;
  int threads = 0;
  std::vector<int> constants;  ///< Its own specialisation constants, in the order of their ids.
  int shared_bytes = 0;        ///< What those make it declare, or a little more.
  int subgroup_size = 0;       ///< Zero where any will do.
  bool has_bytes = false;      ///< Whether it needs the code for 8-bit operands.
  bool is_specialised = true;  ///< Whether the words are constants of the pipeline, or are read from memory.
};

}  // namespace anyfer::vulkan
