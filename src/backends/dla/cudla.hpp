#pragma once

// The part of NVIDIA's cuDLA that we call. Its own header may not be redistributed, so these are our declarations of
// the same ABI, which tests/dla/header/check.cpp compares with it.

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace anyfer::dla {

enum class Status : uint32_t {
  success = 0,
  invalid_parameter = 1,
  out_of_resources = 2,
  creation_failed = 3,
  os = 5,
  cuda = 6,
  runtime = 7,
  incompatible_version = 10,
  invalid_module = 12,
  unsupported = 13,
  driver_not_found = 15,
  engine_timeout = 0x40000006,
};
enum class Query : uint32_t { input_count, output_count, input_descriptors, output_descriptors };

enum class Format : uint8_t { unknown = 0, nchw = 1, nhwc = 2, ncxhwx = 3 };
enum class Element : uint8_t { unknown = 0, f16 = 2, i8 = 4 };
enum class Pixel : uint8_t { r8 = 0, r16_f = 5, abgr16_f = 8, abgr8 = 12, feature = 36 };
constexpr uint8_t kPitchLinear = 0;
/// The mode in which tasks are ordered on CUDA's streams.
constexpr uint32_t kHybridMode = 0;

struct Descriptor {
  char name[81];
  uint64_t size, n, c, h, w;
  Format format;
  Element element;
  uint8_t category;
  Pixel pixel;
  uint8_t mapping;
  uint32_t strides[8];
};

union Answer {
  uint32_t count;
  Descriptor* descriptors;  ///< The caller's array, which cuDLA fills.
};

using Handle = struct OpaqueHandle*;
using Module = struct OpaqueModule*;

struct Task {
  Module module;
  uint64_t* const* outputs;
  uint32_t output_count, input_count;
  const uint64_t* const* inputs;
  const void* wait_events;
  void* signal_events;
};

// clang-format off
#define ANYFER_CUDLA_FUNCTIONS(X) \
  X(cudlaDeviceGetCount, uint64_t* count) \
  X(cudlaCreateDevice, uint64_t core, Handle* handle, uint32_t mode) \
  X(cudlaModuleLoadFromMemory, Handle handle, const uint8_t* file, size_t bytes, Module* module, uint32_t flags) \
  X(cudlaModuleGetAttributes, Module module, Query query, Answer* answer) \
  X(cudlaMemRegister, Handle handle, const uint64_t* memory, size_t bytes, uint64_t** mapped, uint32_t flags) \
  X(cudlaSubmitTask, Handle handle, const Task* tasks, uint32_t count, void* stream, uint32_t flags) \
  X(cudlaGetLastError, Handle handle) \
  X(cudlaMemUnregister, Handle handle, const uint64_t* mapped) \
  X(cudlaModuleUnload, Module module, uint32_t flags) \
  X(cudlaDestroyDevice, Handle handle)
// clang-format on

struct Library {
#define ANYFER_DECLARE(name, ...) Status (*name)(__VA_ARGS__) = nullptr;  // NOLINT(bugprone-macro-parentheses)
  ANYFER_CUDLA_FUNCTIONS(ANYFER_DECLARE)
#undef ANYFER_DECLARE
};

/// libcudla, which is loaded on first use. Fails with the reason if there is none.
const Library& library();

/// Fails with "cannot `action`" and the reason, unless the status is success.
void check(Status status, std::string_view action);

}  // namespace anyfer::dla
