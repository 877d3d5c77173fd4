// The back end turns the driver's codes into messages, and refuses an old driver outright. The rules need the codes.

#include <algorithm>
#include <cctype>

#include "diagnose/probes/listings.hpp"
#include "host/shared_library.hpp"

namespace anyfer::diagnose {
namespace {

using namespace host;

ApiDevice describe(const SharedLibrary& driver, int index) {
  int device = 0;
  char name[256] = {}, address[32] = {};
  driver.call("cuDeviceGet", &device, index);
  driver.call("cuDeviceGetName", name, int{sizeof name}, device);
  driver.call("cuDeviceGetPCIBusId", address, int{sizeof address}, device);
  std::ranges::transform(address, address, [](unsigned char letter) { return std::tolower(letter); });
  return {text("cuda:{}", index), name, address, Vendor::nvidia};
}

/// NVML tells some causes apart that CUDA does not.
int nvml_status() {
  try {
    return SharedLibrary("libnvidia-ml.so.1").call("nvmlInit_v2");
  } catch (const Error&) {
    return 0;
  }
}

}  // namespace

Cuda list_cuda() {
  Cuda cuda;
  try {
    const SharedLibrary driver("libcuda.so.1");
    cuda.status = driver.call("cuInit", 0U);
    driver.call("cuDriverGetVersion", &cuda.version);
    int count = 0;
    if (cuda.status == 0) driver.call("cuDeviceGetCount", &count);
    for (int index = 0; index < count; ++index) cuda.devices.push_back(describe(driver, index));
    cuda.library = driver.file_of("cuInit");
    if (cuda.status != 0) cuda.nvml_status = nvml_status();
  } catch (const Error& error) {
    cuda.load_error = error.what();
  }
  return cuda;
}

}  // namespace anyfer::diagnose
