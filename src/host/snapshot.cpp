#include "host/snapshot.hpp"

#include "core/error.hpp"
#include "host/system_files.hpp"

namespace anyfer::host {

Vendor vendor_with_id(int pci_vendor) {
  if (pci_vendor == 0x10de) return Vendor::nvidia;
  if (pci_vendor == 0x1002 || pci_vendor == 0x1022) return Vendor::amd;
  return pci_vendor == 0x8086 ? Vendor::intel : Vendor::other;
}

std::string pci_address(int domain, int bus, int device, int function) {
  return text("{:04x}:{:02x}:{:02x}.{}", domain, bus, device, function);
}

std::string Accelerator::runtime_library() const {
  if (kind == Kind::dla) return "libcudla.so.1";
  if (kind == Kind::npu && vendor == Vendor::intel) return "libze_intel_npu.so.1";
  return kind == Kind::npu && vendor == Vendor::amd ? "libxrt_driver_xdna.so.2" : "";
}

std::string version_in(const std::string& words) {
  for (size_t first = 0; (first = words.find_first_of("0123456789", first)) != std::string::npos;) {
    const std::string run = words.substr(first, words.find_first_not_of("0123456789.", first) - first);
    if (const std::vector<std::string> parts = split(run, '.'); parts.size() > 1) return join(parts, ".");
    first += run.size();
  }
  return "";
}

bool is_older(const std::string& version, const std::string& least) {
  const auto numbers = [](const std::string& words) {
    std::vector<int64_t> parts;
    for (const std::string& part : split(version_in(words), '.')) parts.push_back(number_in(part));
    return parts;
  };
  return numbers(version) < numbers(least);
}

}  // namespace anyfer::host
