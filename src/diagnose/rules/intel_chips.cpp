#include "diagnose/rules/intel_chips.hpp"

#include <algorithm>

namespace anyfer::diagnose {
namespace {

/// The first range that holds an id counts.
constexpr IntelChip kChips[] = {
    {0x9a40, 0x9aff, "Tiger Lake", "5.9"},  {0x46d3, 0x46d4, "Twin Lake", "6.9"},
    {0x4600, 0x46ff, "Alder Lake", "5.17"}, {0x5690, 0x56cf, "Arc A", "6.2"},
    {0x7d41, 0x7d41, "Arrow Lake", "6.11"}, {0x7d51, 0x7d51, "Arrow Lake", "6.11"},
    {0x7d67, 0x7d67, "Arrow Lake", "6.11"}, {0x7dd1, 0x7dd1, "Arrow Lake", "6.11"},
    {0xb640, 0xb640, "Arrow Lake", "6.11"}, {0x7d40, 0x7dd5, "Meteor Lake", "6.7"},
    {0x6420, 0x64b0, "Lunar Lake", "6.12"}, {0xe200, 0xe2ff, "Arc B", "6.12"},
};

/// From Ironlake to Haswell, Bay Trail, Broadwell, and Cherry Trail with the chipsets' graphics.
constexpr std::pair<int, int> kBeforeGen9[] = {{0x0042, 0x0a2e}, {0x0c00, 0x0fff}, {0x1600, 0x16ff}, {0x22b0, 0x2eff}};

}  // namespace

const IntelChip* intel_chip(const host::Accelerator& accelerator) {
  if (!accelerator.is_gpu_of(host::Vendor::intel)) return nullptr;
  for (const IntelChip& chip : kChips) {
    if (accelerator.device_id >= chip.first_id && accelerator.device_id <= chip.last_id) return &chip;
  }
  return nullptr;
}

bool is_before_gen9(const host::Accelerator& accelerator) {
  const int id = accelerator.device_id;
  return accelerator.is_gpu_of(host::Vendor::intel) &&
         std::ranges::any_of(kBeforeGen9, [&](const auto& range) { return id >= range.first && id <= range.second; });
}

}  // namespace anyfer::diagnose
