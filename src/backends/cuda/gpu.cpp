#include "backends/cuda/gpu.hpp"

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/card.hpp"
#include "backends/cuda/embedded_modules.hpp"
#include "backends/embedded_code.hpp"
#include "core/error.hpp"
#include "core/waiting.hpp"

namespace anyfer::cuda {
Gpu::Gpu(int index) : index_(index) {
  const Driver& api = driver();
  check(api.cuDeviceGet(&device_, index), "find the GPU");
  char name[256] = {};
  size_t memory = 0;
  check(api.cuDeviceGetName(name, sizeof name, device_), "read the GPU's name");
  check(api.cuDeviceTotalMem(&memory, device_), "read the GPU's memory size");
  const int major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  const int minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

  limits_ = {major * 10 + minor, attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
             attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)};
  limits_.multiprocessor_shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  limits_.multiprocessor_threads = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  std::vector<int> built;
  std::ranges::transform(embedded_modules(), std::back_inserter(built), &EmbeddedModule::architecture);
  const char* generation = std::getenv("ANYFER_CUDA_GENERATION");
  limits_ = limits_for_card(name, limits_, built, generation ? generation : "");
  limits_.has_programmatic_launch = limits_.architecture >= 90 && api.cuGraphAddDependencies_v2;
  info_ = {text("cuda:{}", index),
           name,
           {{"compute_capability", text("{}.{}", major, minor)},
            {"kernels", text("sm_{}", limits_.architecture)},
            {"tensor_cores", limits_.has_tensor_cores() ? "yes" : "no"},
            {"multiprocessors", std::to_string(limits_.multiprocessors)},
            {"memory_mib", std::to_string(memory >> 20)},
            {"cuda_version", text("{}.{}", api.version / 1000, api.version % 1000 / 10)}}};
  CUuuid uuid;
  check(api.cuDeviceGetUuid(&uuid, device_), "read the GPU's UUID");
  info_.card.assign(uuid.bytes, sizeof uuid.bytes);
  if (conserves_cpu) check(api.cuDevicePrimaryCtxSetFlags(device_, CU_CTX_SCHED_BLOCKING_SYNC), "make waits block");
  check(api.cuDevicePrimaryCtxRetain(&context_, device_), "create a CUDA context");
}

// NOLINTNEXTLINE(bugprone-exception-escape): the driver has been loaded by now.
Gpu::~Gpu() {
  {
    const Scope scope(*this);
    for (const auto& [name, module] : modules_) driver().cuModuleUnload(module);
  }
  driver().cuDevicePrimaryCtxRelease(device_);
}

int Gpu::attribute(CUdevice_attribute which) const {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, which, device_), "read the GPU's properties");
  return value;
}

CUfunction Gpu::function(const std::string& module, const std::string& name) {
  const Scope scope(*this);
  const std::scoped_lock lock(mutex_);
  for (const EmbeddedModule& embedded : embedded_modules()) {
    if (embedded.name != module || embedded.architecture != limits_.architecture || modules_.contains(module)) continue;
    const std::vector<std::byte> fatbin = unpack_code(embedded.fatbin);
    CUmodule loaded = nullptr;
    check(driver().cuModuleLoadData(&loaded, fatbin.data()), "load the kernels");
    modules_[module] = loaded;
  }
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, modules_.at(module), name.c_str()), "find the kernel " + name);
  check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, limits_.shared_bytes),
        "reserve shared memory");
  return function;
}

}  // namespace anyfer::cuda
