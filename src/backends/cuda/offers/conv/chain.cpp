// A convolution and the 1x1 convolution after it as one kernel. WgmmaTail says how.

#include "backends/cuda/offers/conv/choices.hpp"
#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/conv/weights.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

Binder chain_binder(const Conv& first, const Conv& second, std::optional<Piece> residual, const ConvChoice& choice,
                    WeightStore& store) {
  const int columns = choice.warp_columns;
  const ConvWeights weights(store, first, packing_of(choice.conv.tiling, columns, columns), choice.conv.borders);
  const Packing packing{Packing::Steps::by_tap, columns, columns, choice.packing().is_paired};
  const auto tail =
      store.packed(second.weights, text("tail {} {} {}", columns, packing.is_paired, second.integer.has_value()),
                   [&] { return pack_tail_weights(second, columns, packing); });
  const auto bias = store.plain(pack_table(second, choice.packing()));
  const auto lookup = stored_lookup(store, second);
  return [=, activation = first.activation, form = quick_form_of(first, {.is_vectorised = true})](Bindings bindings) {
    if (residual)
      bindings.inputs = {bindings.inputs[0], address_of(*residual, choice.conv.epilogue.residual, bindings)};
    WgmmaConv bound = wgmma_params(choice);
    weights.bind(bound.conv, bindings);
    bound.tail.first_bias = std::exchange(bound.conv.epilogue.bias, weights_in<float>(bias));
    bound.tail.first_activation = activation;
    bound.tail.first_form = form;
    bound.conv.integer.quick.lookup = weights_in<uint16_t>(lookup);
    bound.tail.weights = weights_in<void>(tail);
    encode_input_map(bound);
    return bytes_of(bound);
  };
}

}  // namespace

RegionOffers offer_conv_chain(const Step& region, const Ending& ending, const Limits& limits) {
  const auto *first = region.parts[0].as<Conv>(), *second = region.parts[1].as<Conv>();
  if (region.parts.size() != 2 || !first || !second || first->groups != 1 || second->groups != 1 ||
      !second->is_pixelwise() || !is_linear(region) || (region.precision != Precision::f16 && !first->integer)) {
    return {};
  }
  if (!limits.has_wgmma()) return {};
  if (first->residual != Residual::none) return {{}, "it adds a residual"};
  if (region.output_parts.size() > 1) return {{}, "other steps read its result"};
  if (first->integer.has_value() != second->integer.has_value()) return {{}, "only one of the two sums integers"};
  if (second->integer && (second->integer->input.dtype != DType::u8 || has_two_parts(*second)))
    return {{}, "the second has signed bytes, or weights beyond one"};
  const QuickForm::Kind kind = quick_form_of(*first, {.is_vectorised = true}).kind;
  if (first->integer && kind != QuickForm::Kind::linear && kind != QuickForm::Kind::silu)
    return {{}, "the first rounds more than once, or has an activation other than ReLU and SiLU"};
  const std::optional<Piece> residual = outer_residual(region.parts[1]);
  if (second->residual != Residual::none && !residual) return {{}, "the second adds its own input, or joined pieces"};
  std::vector<Operand> inputs = region.parts[1].inputs;
  inputs[0] = region.inputs[0];

  Conv outer = *first;
  outer.activation = second->activation;
  outer.residual = second->residual;
  if (first->integer) {
    outer.integer = second->integer;
    outer.integer->input = first->integer->input;
    outer.integer->weight_scales = first->integer->weight_scales;
  }
  ConvChoices choices;
  add_chain_choices(choices, {outer, inputs, region.output, region.precision},
                    static_cast<int>(second->output_channels()), ending, limits);
  if (choices.empty())
    return {{},
            "that needs f16 or bytes in whole vectors, at most 128 channels between the two, and room for the second's "
            "weights in shared memory"};
  RegionOffers found;
  const auto convs = std::make_shared<const std::pair<Conv, Conv>>(*first, *second);
  for (const ConvChoice& choice : shortlist_of(choices))
    found.offers.push_back(offer_of(choice, limits, [=](WeightStore& store) {
      return chain_binder(convs->first, convs->second, residual, choice, store);
    }));
  return found;
}

}  // namespace anyfer::cuda
