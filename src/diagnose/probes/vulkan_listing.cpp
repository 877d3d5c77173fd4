#include "diagnose/probes/listings.hpp"
namespace anyfer::diagnose {
host::Vulkan list_vulkan() { return {}; }
}  // namespace anyfer::diagnose
