// Stands in for libcuda.so.1, or for a Vulkan driver. BROKEN_DRIVER says what it does as it is loaded: "crash", "hang",
// or else list one GPU, on which nothing runs.

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace {

[[gnu::constructor]] void misbehave() {
  const char* given = std::getenv("BROKEN_DRIVER");
  const std::string_view fault = given ? given : "";
  std::puts("drivers print what they like");
  std::fflush(stdout);
  if (fault == "crash") std::abort();
  if (fault == "hang") sleep(600);
}

int give(int* place, int value) {
  *place = value;
  return 0;
}

int give(char* place, int size, const char* value) { return std::snprintf(place, size, "%s", value) < 0; }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
int cuInit(unsigned) { return 0; }
int cuDriverGetVersion(int* version) { return give(version, 11040); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int index) { return give(device, index); }
int cuDeviceGetName(char* name, int size, int) { return give(name, size, "Mock GPU"); }
int cuDeviceGetPCIBusId(char* address, int size, int) { return give(address, size, "0000:FE:00.0"); }
}
// NOLINTEND(readability-identifier-naming)
