#include <algorithm>
#include <cstdlib>

#include "backends/vulkan/capabilities.hpp"
#include "diagnose/probes/listings.hpp"
#include "host/shared_library.hpp"

namespace anyfer::diagnose {
namespace {

using namespace host;

/// Empty for a software driver and for Dozen.
std::string address_of(const vulkan::Capabilities& device) {
  const vulkan::Api& vk = vulkan::api();
  const auto extensions =
      vulkan::list_of(VkExtensionProperties{}, vk.vkEnumerateDeviceExtensionProperties, device.device, nullptr);
  const bool has_address = std::ranges::any_of(extensions, [](const VkExtensionProperties& extension) {
    return std::string_view(extension.extensionName) == VK_EXT_PCI_BUS_INFO_EXTENSION_NAME;
  });
  if (!has_address || device.properties.apiVersion < VK_API_VERSION_1_1) return "";
  VkPhysicalDevicePCIBusInfoPropertiesEXT bus{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PCI_BUS_INFO_PROPERTIES_EXT};
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &bus};
  vk.vkGetPhysicalDeviceProperties2(device.device, &properties);
  return pci_address(bus.pciDomain, bus.pciBus, bus.pciDevice, bus.pciFunction);
}

ApiDevice describe(const vulkan::Capabilities& device, size_t index) {
  return {.id = text("vulkan:{}", index),
          .name = device.properties.deviceName,
          .address = address_of(device),
          .vendor = vendor_with_id(device.properties.vendorID),
          .device_id = static_cast<int>(device.properties.deviceID),
          .is_software = device.is_software(),
          .driver = device.properties12.driverInfo};
}

}  // namespace

Vulkan list_vulkan() {
  setenv("VK_LOADER_DEBUG", "error", 1);  // The loader skips a driver that does not load, and says why only so.
  Vulkan listing;
  try {
    listing.library = SharedLibrary("libvulkan.so.1").file_of("vkGetInstanceProcAddr");
    for (const vulkan::Capabilities& device : vulkan::find_devices()) {
      listing.devices.push_back(describe(device, listing.devices.size()));
    }
  } catch (const Error& error) {
    listing.load_error = error.what();
  }
  return listing;
}

}  // namespace anyfer::diagnose
