#pragma once

#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"
#include "backends/cuda/params/conv_tiling.hpp"
#include "backends/cuda/params/requantisation.hpp"
#include "backends/weight_store.hpp"

namespace anyfer::cuda {

/// How a kernel orders the weights of a convolution. Every column tile, and every step, is filled up with zeros.
struct Packing {
  enum class Steps : uint8_t { by_tap, by_slice, stem, direct };  ///< The first two name the outer of taps and slices.
  Steps steps = Steps::by_tap;
  int tile_columns = 0, warp_columns = 0;
  bool is_paired = false;  ///< See paired_channel.
};

Packing packing_of(const ConvTiling& tiling, int tile_columns, int warp_columns);

/// f16 [group][column tile][step][weight_place], or for conv_direct [step][column][depth]. Integer weights are
/// i8 with two in the place of a half.
Tensor pack_weights(const Conv& conv, const Packing& packing);
/// For a 1x1 convolution whose left factors lie in registers as the sums of so many columns do, as in a WgmmaTail.
Tensor pack_tail_weights(const Conv& conv, int columns, const Packing& packing);
/// f32 [group][column tile][channel]
Tensor pack_bias(const Conv& conv, int tile_columns);
/// That, or for an integer convolution the table of Requantisation.
Tensor pack_table(const Conv& conv, const Packing& packing, const Borders& borders = {});
/// Null if its QuickForm has none.
std::shared_ptr<Buffer> stored_lookup(WeightStore& store, const Conv& conv);
/// As pack_table, for a kernel that multiplies steps and not bytes.
Tensor pack_step_table(const Conv& conv, int tile_columns);

/// A convolution's packed weights on the device.
class ConvWeights {
 public:
  ConvWeights(WeightStore& store, const Conv& conv, const Packing& packing, const Borders& borders = {});
  ConvWeights(std::shared_ptr<Buffer> weights, std::shared_ptr<Buffer> bias)
      : weights_(std::move(weights)), bias_(std::move(bias)) {}

  /// Sets every address of the parameters.
  template <class Params>
  void bind(Params& params, const Bindings& bindings) const {
    bind_images(params.input, params.epilogue, bindings);
    params.weights = weights_in<void>(weights_);
    params.epilogue.bias = weights_in<float>(bias_);
    if constexpr (requires { params.integer; }) params.integer.quick.lookup = weights_in<uint16_t>(lookup_);
  }

  /// For parameters that lack only their addresses.
  template <class Params>
  Binder binder_for(const Params& params) const {
    return [*this, params](const Bindings& bindings) {
      Params bound = params;
      bind(bound, bindings);
      return bytes_of(bound);
    };
  }

 private:
  std::shared_ptr<Buffer> weights_, bias_, lookup_;
};

/// An offer's `prepare`, for parameters that lack only their addresses.
template <class Params>
std::function<Binder(WeightStore&)> with_conv_weights(const Conv& conv, const Packing& packing, const Params& params) {
  return [conv, packing, params](WeightStore& store) { return ConvWeights(store, conv, packing).binder_for(params); };
}

}  // namespace anyfer::cuda
