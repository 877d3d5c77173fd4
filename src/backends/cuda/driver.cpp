#include "backends/cuda/driver.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

constexpr int kOldestVersion = 12000;

std::string advice_for(CUresult result) {
  switch (result) {
    case CUDA_ERROR_NO_DEVICE:
      if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
        return text("CUDA_VISIBLE_DEVICES is \"{}\", which may hide it", visible);
      }
      return "in a container, pass the GPU in with --gpus all";
    case CUDA_ERROR_STUB_LIBRARY:
      return "take the CUDA toolkit's stubs folder off LD_LIBRARY_PATH";
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return "reboot after a driver upgrade, and keep driver libraries out of container images";
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      return "take the cuda/compat folder off the library path, or upgrade the driver";
    case CUDA_ERROR_SYSTEM_NOT_READY:
      return "start the nvidia-fabricmanager service";
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return "another process holds the GPU in exclusive mode";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return "upgrade the NVIDIA driver, or build anyfer on this machine";
    case CUDA_ERROR_UNKNOWN:
      return "try 'sudo nvidia-modprobe -u', or reboot";
    default:
      return "";
  }
}

void check_with(const Driver& api, CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  const char *name = nullptr, *meaning = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &meaning);
  const std::string advice = advice_for(result);
  fail("cannot {}: {} ({}){}{}", action, meaning ? meaning : "the driver failed",
       name ? name : text("CUDA error {}", static_cast<int>(result)), advice.empty() ? "" : "; ", advice);
}

template <class Function>
bool find_symbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(dlsym(library, name));
  return function != nullptr;
}

Driver load() {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    fail("the NVIDIA driver is not installed, or not passed into this container ({})", dlerror());
  }
  Driver api;
  bool is_complete = true;
#define ANYFER_QUOTE(symbol) #symbol
#define ANYFER_FIND(name) is_complete &= find_symbol(library, ANYFER_QUOTE(name), api.name);
  ANYFER_CUDA_FUNCTIONS(ANYFER_FIND)
  find_symbol(library, "cuGraphAddDependencies_v2", api.cuGraphAddDependencies_v2);
  if (is_complete) {
    check_with(api, api.cuInit(0), "start CUDA");
    check_with(api, api.cuDriverGetVersion(&api.version), "read the driver's version");
  }
  if (api.version < kOldestVersion) fail("the NVIDIA driver is too old: install version 525 or later");
  return api;
}

}  // namespace

const Driver& driver() {
  static const Driver api = load();
  return api;
}

void check(CUresult result, std::string_view action) { check_with(driver(), result, action); }

}  // namespace anyfer::cuda
