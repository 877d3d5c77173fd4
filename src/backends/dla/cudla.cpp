#include "backends/dla/cudla.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace anyfer::dla {
namespace {

Library load() {
  void* handle = dlopen("libcudla.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!handle) fail("cuDLA does not load ({}); a DLA needs a Jetson Orin with JetPack's libcudla package", dlerror());
  Library api;
#define ANYFER_FIND(name, ...)                                           \
  api.name = reinterpret_cast<decltype(api.name)>(dlsym(handle, #name)); \
  if (!api.name) fail("libcudla.so.1 has no " #name "; install JetPack's libcudla package");
  ANYFER_CUDLA_FUNCTIONS(ANYFER_FIND)
  return api;
}

const char* meaning_of(Status status) {
  constexpr uint32_t kHardwareErrors = 0x400000;
  // clang-format off
  switch (status) {
    case Status::out_of_resources: return "it is out of memory, or the core holds its limit of 16 loadables";
    case Status::creation_failed: return "the core does not start; anyfer doctor checks its device node";
    case Status::os: return "a system call failed";
    case Status::cuda: return "a CUDA call failed";
    case Status::runtime: return "the DLA's runtime refused";
    case Status::incompatible_version: return "cuDLA and the DLA's driver are of different JetPack releases";
    case Status::invalid_module: return "it is no valid loadable";
    case Status::unsupported: return "this machine does not support it";
    case Status::driver_not_found: return "the DLA's driver is not installed, or not passed into this container";
    case Status::engine_timeout: return "the DLA timed out";
    default: return static_cast<uint32_t>(status) >> 8 == kHardwareErrors ? "the DLA reported a fault" : "cuDLA refused";
  }
  // clang-format on
}

}  // namespace

const Library& library() {
  static const Library api = load();
  return api;
}

void check(Status status, std::string_view action) {
  if (status == Status::success) return;
  fail("cannot {}: {} (cuDLA status {:#x})", action, meaning_of(status), static_cast<uint32_t>(status));
}

}  // namespace anyfer::dla
