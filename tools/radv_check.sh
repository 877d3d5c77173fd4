#!/usr/bin/env bash
# Has Mesa's AMD driver compile every Vulkan pipeline for Renoir and for RDNA3, and fails if one spills registers. It
# needs no AMD GPU, but a Mesa that has RADV_FORCE_FAMILY, such as Debian's mesa-vulkan-drivers 25.0. The steps
# of the given models are compiled too. VK_DRIVER_FILES may name another RADV than the installed one.
#
#   tools/radv_check.sh [MODEL...]
set -euo pipefail
root=$(dirname "$(realpath "$0")")/..

export VK_DRIVER_FILES=${VK_DRIVER_FILES:-/usr/share/vulkan/icd.d/radeon_icd.x86_64.json}
"$root/dev" build vulkan_statistics >&2
status=0
for family in renoir navi31; do
  RADV_FORCE_FAMILY=$family "$root/build/bin/vulkan_statistics" "$@" || status=1
done
exit $status
