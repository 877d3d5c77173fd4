#pragma once

// The host's side of what it shares with the shaders.

#include <cstring>
#include <vector>

#include "backends/operands.hpp"

namespace anyfer::vulkan {

#define STRUCT(name) struct name {
#define INT(name) int name = 0;
#define FLOAT(name) float name = 0;
#define FIELD(type, name) type name;
#define ARRAY(type, name, count) type name[count] = {};
#define END_STRUCT \
  }                \
  ;
#include "backends/vulkan/params/structs.inc"
#undef STRUCT
#undef INT
#undef FLOAT
#undef FIELD
#undef ARRAY
#undef END_STRUCT

/// What a convolution keeps for its output channels: a row of words for each of these, or in floats only the first.
enum class ChannelRow : uint8_t { biases, scales, starts, shifts, end };

#define CODE(name, number, enumerator) static_assert(static_cast<int>(enumerator) == (number));
#include "backends/vulkan/params/codes.inc"
#undef CODE

static_assert(sizeof(Loop::lengths) == kMaxRank * sizeof(int));
static_assert(sizeof(Elementwise::sources) == Pointwise::kMaxInputs * sizeof(Strided));
static_assert(sizeof(Elementwise::program) == Pointwise::kMaxInstructions * sizeof(Operation));

constexpr int kRun = 8;           ///< The neighbouring elements that a thread takes at once.
constexpr int kVectorBytes = 16;  ///< The widest load and store.

/// The shared memory of kernels/ranking.glsl, with a few words to spare.
constexpr int ranking_bytes(int batch) { return 12 * batch + 4 * 256 + 64; }

// The ids of specialisation constants: the threads of a group, whether the parameters are constants too, the shader's
// own constants, whether there are bytes, and the parameters' words.
constexpr int kThreadsId = 0, kIsSpecialisedId = 1, kFirstConstantId = 2, kHasBytesId = 15, kFirstWordId = 16,
              kMaxWords = 128;

/// What changes from one dispatch of a pipeline to the next. All but the last are device addresses.
struct PushConstants {
  uint64_t params = 0;
  uint64_t target = 0;
  uint64_t sources[Pointwise::kMaxInputs] = {};
  uint64_t weights[2] = {};
  uint64_t overflow = 0;
  uint32_t first_group = 0;
};

template <class Params>
std::vector<int> words_of(const Params& params) {
  static_assert(sizeof params <= kMaxWords * sizeof(int));
  std::vector<int> words(sizeof params / sizeof(int));
  std::memcpy(words.data(), &params, sizeof params);
  return words;
}

}  // namespace anyfer::vulkan
