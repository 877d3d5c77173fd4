#include "backends/cuda/card.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

constexpr int kOldestArchitecture = 60, kConsumerPascal = 61, kTuring = 75, kHopper = 90;

/// An earlier generation of GPU, whose kernels and limits a later one can be told to use.
struct Generation {
  std::string_view name;
  int architecture;
  int shared_bytes;
};

constexpr Generation kGenerations[] = {
    {"plain", kConsumerPascal, 48 << 10}, {"turing", 75, 64 << 10}, {"ampere", 80, 99 << 10}};

void force_generation(Limits& limits, std::string_view name) {
  const auto* generation = std::ranges::find(kGenerations, name, &Generation::name);
  if (generation == std::end(kGenerations)) fail("ANYFER_CUDA_GENERATION is \"{}\": use plain, turing or ampere", name);
  limits.architecture = std::min(limits.architecture, generation->architecture);
  limits.shared_bytes = std::min(limits.shared_bytes, generation->shared_bytes);
}

/// The driver compiles an earlier architecture's PTX for a later card, but Hopper's wgmma runs on nothing else.
int newest_built(std::span<const int> built, int at_most) {
  if (at_most < kOldestArchitecture) fail("compute capability {}.{} is older than 6.0", at_most / 10, at_most % 10);
  int newest = 0;
  for (const int architecture : built) {
    if (architecture == at_most || (architecture < at_most && architecture != kHopper)) newest = architecture;
  }
  if (newest == 0) fail("this build has no kernels for sm_{0}: build with ANYFER_CUDA_ARCHITECTURES={0}", at_most);
  return newest;
}

/// Turing's chips TU116 and TU117 accept the tensor cores' instructions, and emulate them slowly. No attribute tells
/// them from the others, so their products are known by name.
bool is_small_turing(std::string_view name) {
  constexpr std::string_view kProducts[] = {"GTX 16", "MX450", "MX550", "CMP 30HX", "T400", "T500",
                                            "T550",   "T600",  "T1000", "T1200",    "T2000"};
  return std::ranges::any_of(kProducts, [&](std::string_view product) { return name.find(product) != name.npos; });
}

}  // namespace

Limits limits_for_card(std::string_view name, Limits given, std::span<const int> built, std::string_view generation) {
  given.emulates_tensor_cores = given.architecture == kTuring && is_small_turing(name);
  if (!generation.empty()) force_generation(given, generation);
  given.has_slow_halves = given.architecture == kConsumerPascal;
  given.architecture = newest_built(built, given.architecture);
  return given;
}

}  // namespace anyfer::cuda
