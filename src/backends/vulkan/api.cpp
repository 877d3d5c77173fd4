#include "backends/vulkan/api.hpp"

#include <dlfcn.h>

#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

std::string meaning_of(VkResult result) {
  switch (result) {
    case VK_ERROR_DEVICE_LOST:
      return "the GPU was reset or lost (VK_ERROR_DEVICE_LOST); 'sudo dmesg' shows the driver's reason";
    case VK_ERROR_OUT_OF_DEVICE_MEMORY:
      return "the GPU's memory is exhausted (VK_ERROR_OUT_OF_DEVICE_MEMORY); try a smaller batch or input";
    case VK_ERROR_OUT_OF_HOST_MEMORY:
      return "the host's memory is exhausted (VK_ERROR_OUT_OF_HOST_MEMORY)";
    case VK_ERROR_INCOMPATIBLE_DRIVER:
      return "no Vulkan driver is installed (VK_ERROR_INCOMPATIBLE_DRIVER); AMD's and Intel's are in Mesa";
    case VK_ERROR_INITIALIZATION_FAILED:
      return "the driver could not start (VK_ERROR_INITIALIZATION_FAILED); VK_LOADER_DEBUG=error,warn may show why";
    default:
      return text("the driver failed (VkResult {})", static_cast<int>(result));
  }
}

Api load() {
  void* library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) fail("Vulkan's loader is not installed ({})", dlerror());
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  if (!find) fail("libvulkan.so.1 is not Vulkan's loader");

  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "anyfer", .apiVersion = VK_API_VERSION_1_2};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  Api api;
  check(reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &api.instance),
        "start Vulkan");
#define ANYFER_FIND(name) api.name = reinterpret_cast<PFN_##name>(find(api.instance, #name));
  ANYFER_VULKAN_FUNCTIONS(ANYFER_FIND)
  if (!api.vkWaitSemaphores) fail("Vulkan's loader is older than version 1.2");
  return api;
}

}  // namespace

const Api& api() {
  static const Api loaded = load();
  return loaded;
}

void check(VkResult result, std::string_view action) {
  if (result < 0) fail("cannot {}: {}", action, meaning_of(result));
}

}  // namespace anyfer::vulkan
