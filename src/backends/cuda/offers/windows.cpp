#include "backends/cuda/params/windows.hpp"

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/conv/weights.hpp"
#include "backends/half_weights.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

using Kind = ChannelWindow::Kind;

// clang-format off
ANYFER_COSTS(WindowCosts, launch, byte, warp, tap, lone_tap);

constexpr WindowCosts kScalarWindowCosts{
    .launch = 3.22, .byte = 3.69e-07, .warp = 0.0185, .tap = 0.00425, .lone_tap = 0.0708};
constexpr WindowCosts kLoopedWindowCosts{
    .launch = 0.74, .byte = 1.86e-07, .warp = 0.0242, .tap = 0.00696, .lone_tap = 0.168};
constexpr WindowCosts kUnrolledWindowCosts{
    .launch = 0.718, .byte = 8.94e-08, .warp = 0.052, .tap = 0.00345, .lone_tap = 0.0223};
// clang-format on

Offer window_offer(const Step& step, ChannelWindow params, const std::string& function, int thread_channels,
                   std::string_view model, const WindowCosts& costs, const Limits& limits) {
  params.pixel_threads = Divisor::of(step.output.shape()[1] / thread_channels);
  params.threads = params.outputs.count() * params.pixel_threads.value;
  const auto prepare = [params, conv = step.as<Conv>(), thread_channels](WeightStore& store) -> Binder {
    std::shared_ptr<Buffer> weights, bias;
    if (conv) {
      const DType dtype = thread_channels == 1 ? DType::f32 : DType::f16;
      const View by_tap = View::row_major({conv->groups, conv->y.size * conv->x.size}).transposed({1, 0});
      weights = store.packed(conv->weights, text("by tap {} {}", name_of(dtype), conv->integer.has_value()), [&] {
        const Tensor filters = summed_weights(*conv);
        return read_view(dtype == DType::f16 ? balanced_halves(filters) : filters, by_tap);
      });
      bias = store.plain(pack_step_table(*conv, 1));
    }
    return [=](const Bindings& bindings) {
      ChannelWindow bound = params;
      bind_images(bound.input, bound.epilogue, bindings);
      bound.weights = weights_in<void>(weights);
      bound.epilogue.bias = weights_in<float>(bias);
      return bytes_of(bound);
    };
  };
  const int64_t blocks = ceil_div(params.threads, kWindowThreads);
  const double warps = 1.0 * ceil_div(blocks, limits.multiprocessors) * kWindowThreads / kWarpThreads;
  const auto formula = [=, taps = params.sliding.window.count(), bytes = operand_bytes(step)](const WindowCosts& cost) {
    return cost.launch + overlapped(taps * cost.lone_tap + warps * (cost.warp + taps * cost.tap), bytes * cost.byte);
  };
  return fitted_offer({"windows", function + (params.integer.exists() ? "_i8" : ""), blocks, kWindowThreads}, "",
                      CostFormula::of(model, costs, formula), prepare);
}

}  // namespace

Offers offer_windows(const Step& step, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  const auto* pool = step.as<Pool>();
  if (!pool && !(conv && conv->is_depthwise())) return {};
  ChannelWindow params{.sliding = pool ? sliding_of(pool->y, pool->x) : sliding_of(conv->y, conv->x),
                       .input = image_of(step.inputs[0]),
                       .epilogue = epilogue_of(step)};
  params.outputs = Box::of(params.epilogue.output.size);
  if (pool) params.kind = pool->kind == Pool::Kind::max ? Kind::max : Kind::mean;
  if (conv) params.integer = requantisation_of(*conv);
  if (pool && is_byte(step.output.dtype)) params.integer.input = rounding_for_pools(step.output.dtype);

  Offers offers{window_offer(step, params, "window_plain", 1, "kScalarWindowCosts", kScalarWindowCosts, limits)};
  if (!params.epilogue.is_vectorised || !has_channel_runs(step.inputs[0]) ||
      (params.integer.exists() && params.sliding.window.count() > kExactFloatDepth))
    return offers;
  const std::string family = conv ? "depthwise" : params.kind == Kind::max ? "max_pool" : "mean_pool";
  offers.push_back(window_offer(step, params, family, kVectorHalves, "kLoopedWindowCosts", kLoopedWindowCosts, limits));
  const Pixel size = params.sliding.window.size();
  if (size.y == size.x &&
      (size.x == 3 || (size.x == (params.kind == Kind::mean ? 2 : 5) && !params.integer.exists()))) {
    offers.push_back(window_offer(step, params, text("{0}_{1}x{1}", family, size.x), kVectorHalves,
                                  "kUnrolledWindowCosts", kUnrolledWindowCosts, limits));
  }
  return offers;
}

}  // namespace anyfer::cuda
