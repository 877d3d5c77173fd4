#include "backends/cuda/params/windows.hpp"

#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

using Kind = ChannelWindow::Kind;

Offer window_offer(const Step& step, ChannelWindow params, const std::string& function, int thread_channels,
                   double efficiency) {
  params.pixel_threads = Divisor::of(step.output.shape()[1] / thread_channels);
  params.threads = params.outputs.count() * params.pixel_threads.value;
  const auto prepare = [params, conv = step.as<Conv>(), thread_channels](WeightStore& store) -> Binder {
    std::shared_ptr<Buffer> weights, bias;
    if (conv) {
      const DType dtype = thread_channels == 1 ? DType::f32 : DType::f16;
      const View by_tap = View::row_major({conv->groups, conv->y.size * conv->x.size}).transposed({1, 0});
      weights = store.packed(conv->weights, text("by tap {}", name_of(dtype)),
                             [&] { return read_view(conv->weights, by_tap).converted(dtype); });
      bias = store.plain(conv->bias);
    }
    return [=](const Bindings& bindings) {
      ChannelWindow bound = params;
      bind_images(bound.input, bound.epilogue, bindings);
      bound.weights = weights_in<void>(weights);
      bound.epilogue.bias = weights_in<float>(bias);
      return bytes_of(bound);
    };
  };
  return {{"windows", function, ceil_div(params.threads, kWindowThreads), kWindowThreads},
          "",
          streaming_us(step, efficiency),
          prepare};
}

}  // namespace

Offers offer_windows(const Step& step, const Limits&) {
  const auto* conv = step.as<Conv>();
  const auto* pool = step.as<Pool>();
  if (!pool && !(conv && conv->is_depthwise())) return {};
  ChannelWindow params{.sliding = pool ? sliding_of(pool->y, pool->x) : sliding_of(conv->y, conv->x),
                       .input = image_of(step.inputs[0]),
                       .epilogue = epilogue_of(step)};
  params.outputs = Box::of(params.epilogue.output.size);
  if (pool) params.kind = pool->kind == Pool::Kind::max ? Kind::max : Kind::mean;

  Offers offers{window_offer(step, params, "window_plain", 1, 0.1)};
  if (params.kind == Kind::mean || !params.epilogue.is_vectorised || !has_channel_vectors(step.inputs[0]))
    return offers;
  const std::string family = pool ? "max_pool" : "depthwise";
  offers.push_back(window_offer(step, params, family, kVectorHalves, 0.3));
  if (const Pixel size = params.sliding.window.size(); size.y == size.x && (size.x == 3 || size.x == 5)) {
    offers.push_back(window_offer(step, params, text("{0}_{1}x{1}", family, size.x), kVectorHalves, 0.5));
  }
  return offers;
}

}  // namespace anyfer::cuda
