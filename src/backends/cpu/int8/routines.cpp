// Highway compiles this file once for each instruction set. So the *_inl.hpp files have no include guards.

#include "backends/cpu/int8/routines.hpp"

#include <sys/auxv.h>

#include <algorithm>
#include <array>
#include <numbers>
#include <utility>

#include "backends/cpu/simd/targets.hpp"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/int8/routines.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();

#include "backends/cpu/simd/math_inl.hpp"
// The rest build on it.
#include "backends/cpu/int8/bytes_inl.hpp"
#include "backends/cpu/int8/epilogue_inl.hpp"
#include "backends/cpu/int8/product_inl.hpp"

namespace anyfer::cpu::HWY_NAMESPACE {

template <bool kDots>
constexpr IntegerRoutines kIntegerRoutines{
    .name = !kDots                   ? ANYFER_TARGET_NAME
            : HWY_ARCH_ARM_A64       ? "NEON-DotProd"
            : HWY_TARGET == HWY_AVX3 ? "AVX512-VNNI"
                                     : "AVX-VNNI",
    .lanes = kLanes,
    .panel_width = kWordVectors * kLanes,
    .word_elements = kDots ? 4 : 2,
    .has_signed_input = kDots && HWY_ARCH_ARM_A64,
    .multiply = multiply_words < kDots ? Terms::quads : Terms::pairs >,
    .multiply_depthwise = multiply_depthwise<kDots && HWY_ARCH_X86>,
    .multiply_columns = kDots ? multiply_columns : nullptr,
    .subtract_zero_points = subtract_zero_points,
    .finish = finish_strip,
    .quantise = quantise_run,
    .look_up = look_up,
    .stage = stage,
    .largest = largest,
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
constexpr IntegerRoutines kSmallWeightRoutines = [] {
  IntegerRoutines routines = kIntegerRoutines<false>;
  routines.name = HWY_TARGET == HWY_AVX3 ? "AVX-512-7bit" : "AVX2-7bit";
  routines.word_elements = 4;
  routines.needs_small_weights = true;
  routines.multiply = multiply_words<Terms::small_quads>;
  return routines;
}();
#endif

namespace {

void add_integer_routines(std::vector<const IntegerRoutines*>& found) {
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) found.push_back(&kIntegerRoutines<true>);
#elif HWY_TARGET == HWY_AVX2
  if (__builtin_cpu_supports("avxvnni")) found.push_back(&kIntegerRoutines<true>);
#elif HWY_TARGET == HWY_NEON_WITHOUT_AES && HWY_ARCH_ARM_A64
  if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) found.push_back(&kIntegerRoutines<true>);
#endif
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  found.push_back(&kSmallWeightRoutines);
#endif
  found.push_back(&kIntegerRoutines<false>);
}

}  // namespace

}  // namespace anyfer::cpu::HWY_NAMESPACE

HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anyfer::cpu {

std::vector<const IntegerRoutines*> supported_integer_routines() {
  std::vector<const IntegerRoutines*> found;
#define ANYFER_ADD_IF_SUPPORTED(TARGET, NAMESPACE) \
  if ((hwy::SupportedTargets() | HWY_STATIC_TARGET) & (TARGET)) NAMESPACE::add_integer_routines(found);
  HWY_VISIT_TARGETS(ANYFER_ADD_IF_SUPPORTED)
  std::ranges::stable_sort(found, std::greater(),
                           [](const IntegerRoutines* routines) { return routines->lanes * routines->word_elements; });
  found.erase(std::ranges::unique(found).begin(), found.end());  // The baseline is visited twice.
  return found;
}

}  // namespace anyfer::cpu
#endif
