// The end of every convolution: bias, residual, activation and the store.

namespace anyfer::cpu::HWY_NAMESPACE {

/// For the vector of channels from `channel` on. The epilogue has a bias.
HWY_INLINE Vector finish_short(Vector sum, const ShortEpilogue& epilogue, int64_t channel) {
  return clamp(sum + hn::LoadU(kFloats, epilogue.bias + channel), splat(epilogue.low), splat(epilogue.high));
}

/// Stores transform(sum, the residual's address) for one vector of channels of every pixel, of which `count` exist.
template <class Transform>
HWY_INLINE void store_channels(Matrix<const float> sums, const OutputPixels& pixels, int64_t channel, int64_t count,
                               const Transform& transform) {
  const int64_t output_step = pixels.output.column_stride, residual_step = pixels.residual.column_stride;
  for (int64_t row = 0; row < pixels.rows; ++row) {
    const float *sum = sums.at(row, 0), *end = sums.at(row, pixels.columns);
    const float* residual = pixels.residual.at(row, 0) + channel;
    float* output = pixels.output.at(row, 0) + channel;
    for (; sum != end; sum += sums.column_stride, residual += residual_step, output += output_step) {
      store_up_to(transform(hn::Load(kFloats, sum), residual), output, count);
    }
  }
}

template <class Activate>
HWY_NOINLINE void finish_with(const Matrix<const float>& sums, const OutputPixels& pixels, const Panel& panel,
                              const Epilogue& epilogue, Activate activate) {
  for (int done = 0; done < panel.count; done += kLanes) {
    const Vector bias = hn::LoadU(kFloats, epilogue.bias + panel.first + done);
    const auto store = [&](Residual place, int count) HWY_ATTR ANYFER_INLINE_LAMBDA {
      store_channels({sums.data + done, sums.row_stride, sums.column_stride}, pixels, panel.first + done, count,
                     [&](Vector value, const float* residual) HWY_ATTR ANYFER_INLINE_LAMBDA {
                       value += bias;
                       if (place == Residual::before_activation) value += load_up_to(residual, count);
                       value = activate(value);
                       return place == Residual::after_activation ? value + load_up_to(residual, count) : value;
                     });
    };
    // Constant arguments leave the loops over whole vectors without a branch.
    if (panel.count - done < kLanes) {
      store(epilogue.residual, panel.count - done);
    } else if (epilogue.residual == Residual::none) {
      store(Residual::none, kLanes);
    } else if (epilogue.residual == Residual::before_activation) {
      store(Residual::before_activation, kLanes);
    } else {
      store(Residual::after_activation, kLanes);
    }
  }
}

/// Calls with(the activation as a function of a vector).
template <class With>
HWY_INLINE void with_activation(const Activation& activation, const With& with) {
  using Kind = Activation::Kind;
  const float alpha = activation.alpha, beta = activation.beta;
  // clang-format off
  switch (activation.kind) {
    case Kind::none: return with([](Vector x) HWY_ATTR { return x; });
    case Kind::clamp: return with([=](Vector x) HWY_ATTR { return clamp(x, splat(alpha), splat(beta)); });
    case Kind::leaky_relu: return with([=](Vector x) HWY_ATTR { return hn::IfNegativeThenElse(x, splat(alpha) * x, x); });
    case Kind::sigmoid: return with([](Vector x) HWY_ATTR ANYFER_INLINE_LAMBDA { return sigmoid(x); });
    case Kind::silu: return with([](Vector x) HWY_ATTR ANYFER_INLINE_LAMBDA { return silu(x); });
    case Kind::gelu: return with([](Vector x) HWY_ATTR { return gelu(x); });
    case Kind::hard_swish: return with([](Vector x) HWY_ATTR { return hard_swish(x); });
  }
  // clang-format on
}

inline void finish(const Matrix<const float>& sums, const OutputPixels& pixels, const Panel& panel,
                   const Epilogue& epilogue) {
  const auto with = [&](auto activate) HWY_ATTR { finish_with(sums, pixels, panel, epilogue, activate); };
  if constexpr (HWY_TARGET == HWY_AVX3) {  // Only there are the power and the reciprocal single instructions.
    if (epilogue.is_coarse && epilogue.activation.kind == Activation::Kind::silu) {
      return with([](Vector x) HWY_ATTR ANYFER_INLINE_LAMBDA { return coarse_silu(x); });
    }
  }
  with_activation(epilogue.activation, with);
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
