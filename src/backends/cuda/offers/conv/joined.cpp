// A 1x1 convolution that reads a part of a Concat from where it would be copied. WgmmaJoin says how.

#include "backends/cuda/offers/conv/joined.hpp"

namespace anyfer::cuda {
namespace {

/// The copy's source, if it is an image of the copy's size, or of half its height and width.
std::optional<JoinedInput> source_of(const Step& copy) {
  const Operand& from = copy.inputs[0];
  const Shape& shape = copy.output.shape();
  std::optional<View> view = from.view.reshaped(shape);
  const bool is_doubled = !view;
  if (is_doubled) {
    if (shape[2] % 2 != 0 || shape[3] % 2 != 0) return {};
    const std::optional<View> split = from.view.reshaped({shape[0], shape[1], shape[2] / 2, 2, shape[3] / 2, 2});
    if (!split || split->strides[3] != 0 || split->strides[5] != 0) return {};
    view = copy.output.view;
    view->offset = split->offset;
    view->strides = {2 * split->strides[0], split->strides[1], split->strides[2], split->strides[4]};
  }
  const int64_t run = kVectorBytes / size_of(from.dtype);
  if (!has_runs(*view, 1, run) || std::ranges::min(view->strides) < 0) return {};
  return JoinedInput{image_of({from.dtype, *view}), is_doubled};
}

Binder joined_binder(const Step& region, const ConvChoice& choice, WeightStore& store) {
  const ConvWeights weights(store, *region.parts[1].as<Conv>(), choice.packing(), choice.conv.borders);
  return [weights, choice](Bindings bindings) {
    void* source = pointer_to(bindings.inputs[0]);
    Address whole = bindings.inputs[1];
    if (choice.joined.is_first) whole.offset -= int64_t{choice.joined.seam} * choice.conv.element_bytes();
    bindings.inputs = {whole};
    JoinedWgmmaConv bound{wgmma_params(choice), {}, join_of(choice)};
    weights.bind(bound.conv, bindings);
    encode_input_map(bound);
    encode_joined_map(bound, choice.joined, source);
    return bytes_of(bound);
  };
}

}  // namespace

ConvChoices joined_choices(const Step& region, const Limits& limits) {
  const Step &copy = region.parts[0], &step = region.parts.back();
  const auto* program = copy.as<Pointwise>();
  const auto* conv = step.as<Conv>();
  if (!limits.has_wgmma() || region.parts.size() != 2 || !program || !program->is_copy() || !conv ||
      !conv->is_pixelwise() || conv->groups != 1 || conv->has_thin_input() || conv->residual != Residual::none ||
      (step.precision != Precision::f16 && !conv->integer) || region.output_parts.size() != 1 ||
      region.inputs.size() != 2 || copy.inputs[0].dtype != copy.output.dtype) {
    return {};
  }
  const std::vector<Piece>& pieces = step.pieces[0];
  const Piece copied{false, 0, 0, copy.output.shape()[1]};
  std::optional<JoinedInput> joined = source_of(copy);
  if (!joined || pieces.size() != 2 || std::ranges::count(pieces, copied) != 1) return {};
  joined->seam = static_cast<int>(pieces[0].channels);
  joined->is_first = pieces[0] == copied;
  ConvChoices choices;
  add_wgmma_choices(choices, step, {}, limits, *joined);
  return choices;
}

RegionOffers offer_joined_conv(const Step& region, const Limits& limits) {
  RegionOffers found;
  for (const ConvChoice& choice : shortlist_of(joined_choices(region, limits)))
    found.offers.push_back(offer_of(
        choice, limits, [&region, choice](WeightStore& store) { return joined_binder(region, choice, store); }));
  return found;
}

}  // namespace anyfer::cuda
