#include "backends/cuda/offers/conv/groups.hpp"

#include <algorithm>

#include "backends/cuda/params/loops.hpp"

namespace anyfer::cuda {

Step with_wide_groups(Step step) {
  auto* conv = std::get_if<Conv>(&step.op);
  if (!conv || conv->groups == 1 || conv->is_depthwise()) return step;
  const int64_t inputs = conv->weights.shape()[1], outputs = conv->output_channels() / conv->groups;
  const auto is_whole = [&](int64_t count) {
    return conv->groups % count == 0 && count * inputs % kVectorHalves == 0 && count * outputs % kVectorHalves == 0;
  };
  constexpr int64_t kWidest = 128;
  const int64_t wide_enough = conv->integer ? 32 : 16;
  int64_t count = 1;
  for (int64_t tried = 1; tried <= conv->groups && tried * inputs <= kWidest; ++tried) {
    if (!is_whole(tried)) continue;
    count = tried;
    if (tried * inputs >= wide_enough) break;
  }
  if (count == 1) return step;
  const int64_t filter = inputs * conv->y.size * conv->x.size;
  Tensor wide({DType::f32, {conv->output_channels(), count * inputs, conv->y.size, conv->x.size}});
  for (int64_t output = 0; output < conv->output_channels(); ++output) {
    std::ranges::copy(conv->weights.values<float>().subspan(output * filter, filter),
                      wide.values<float>().begin() + (output * count + output / outputs % count) * filter);
  }
  conv->weights = wide;
  conv->groups /= count;
  return step;
}

}  // namespace anyfer::cuda
