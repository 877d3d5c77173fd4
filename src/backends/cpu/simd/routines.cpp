// Highway compiles this file once for each instruction set. So the *_inl.hpp files have no include guards.

#include "backends/cpu/simd/routines.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <numbers>
#include <utility>

#include "backends/cpu/simd/targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/routines.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// It builds on that.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();

#include "backends/cpu/simd/math_inl.hpp"
// The rest build on it, and the product on the epilogue.
#include "backends/cpu/simd/elementwise_inl.hpp"
#include "backends/cpu/simd/epilogue_inl.hpp"
#include "backends/cpu/simd/lanes_inl.hpp"
#include "backends/cpu/simd/product_inl.hpp"
#include "backends/cpu/simd/row_winograd_inl.hpp"
#include "backends/cpu/simd/windows_inl.hpp"
#include "backends/cpu/simd/winograd_inl.hpp"

namespace anyfer::cpu::HWY_NAMESPACE {

constexpr Routines kRoutines{
    .name = ANYFER_TARGET_NAME,
    .lanes = kLanes,
    .panel_width = kPanelVectors * kLanes,
    .multiply = multiply,
    .finish = finish,
    .convolve = convolve,
    .window_dot = reduce_windows<WindowOp::dot>,
    .window_max = reduce_windows<WindowOp::max>,
    .window_mean = reduce_windows<WindowOp::mean>,
    .winograd_filters = winograd_filters,
    .winograd_input = winograd_input,
    .winograd_output = winograd_output,
    .row_winograd_input = row_winograd_input,
    .row_winograd_output = row_winograd_output,
    .copy = copy,
    .widen = widen,
    .narrow = narrow,
    .widen_bytes = widen_bytes,
    .narrow_to_bytes = narrow_to_bytes,
    .apply = apply,
    .along_lanes = along_lanes,
    .across_lanes = across_lanes,
};

}  // namespace anyfer::cpu::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anyfer::cpu {

std::vector<const Routines*> supported_routines() {
  std::vector<const Routines*> found;
#define ANYFER_ADD_IF_SUPPORTED(TARGET, NAMESPACE) \
  if ((hwy::SupportedTargets() | HWY_STATIC_TARGET) & (TARGET)) found.push_back(&NAMESPACE::kRoutines);
  HWY_VISIT_TARGETS(ANYFER_ADD_IF_SUPPORTED)
  std::ranges::sort(found, std::greater(), &Routines::lanes);
  found.erase(std::ranges::unique(found).begin(), found.end());  // The baseline is visited twice.
  return found;
}

}  // namespace anyfer::cpu
#endif
