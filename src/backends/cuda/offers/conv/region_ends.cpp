#include "backends/cuda/offers/conv/region_ends.hpp"

#include <algorithm>
#include <ranges>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/operands.hpp"

namespace anyfer::cuda {
namespace {

/// Whether its results are its sums, perhaps rounded.
bool gives_logits(const Conv* conv) {
  return conv && conv->groups == 1 && conv->activation.kind == Activation::Kind::none &&
         conv->residual == Residual::none && !(conv->integer && (conv->integer->activated || conv->integer->output));
}

/// `output` is that of `last`, as an image.
Ending ending_of(const Step& before, const Step& last, const Operand& output) {
  using enum Ending::Kind;
  const int channels = static_cast<int>(last.pieces[0][0].channels);
  const auto* conv = before.as<Conv>();
  if (const auto* op = last.as<Quantise>()) {
    if ((conv && conv->integer) || channels != before.output.shape()[1] || !has_channel_runs(output)) return {};
    return {bytes, channels, ByteLine::to(rounding_of(op->to))};
  }
  if (!gives_logits(conv) || output.dtype != DType::f32) return {};
  if (const auto* op = last.as<Expectation>()) {
    const bool counts = std::ranges::equal(op->values.values<float>(), std::views::iota(0, Ending::kBins));
    return {counts ? expectation : none, channels};
  }
  // Stores of single floats are quick only where neighbouring pixels are neighbours in memory.
  const auto* op = last.as<Pointwise>();
  if (!op || output.view.strides[3] != 1) return {};
  const bool is_sigmoid = op->program.size() == 1 && op->program[0].op == ScalarOp::sigmoid;
  return {is_sigmoid ? sigmoid_planes : op->is_copy() ? planes : none, channels};
}

/// Whether the first part's operands are the region's, one for one.
bool has_own_inputs(const Step& region) {
  const Step& first = region.parts[0];
  return std::ranges::equal(first.inputs, region.inputs, {}, &Operand::view, &Operand::view) &&
         std::ranges::equal(first.inputs, region.inputs, {}, &Operand::storage, &Operand::storage);
}

}  // namespace

std::optional<EndedRegion> split_ending(const Step& region) {
  const int before = static_cast<int>(region.parts.size()) - 2;
  const Step& last = region.parts.back();
  if (region.output_parts.size() > 1 || last.pieces[0].size() > 1) return {};
  const Piece& read = last.pieces[0][0];
  if (read.is_input || read.index != before || read.first_channel != 0) return {};
  Shape shape = region.parts[before].output.shape();
  shape[1] = element_count(last.output.shape()) / (shape[0] * shape[2] * shape[3]);
  const std::optional<View> view = last.output.view.reshaped(shape);
  if (!view) return {};
  const Operand output{last.output.dtype, *view, last.output.storage};
  const Ending ending = ending_of(region.parts[before], last, output);
  if (!ending.exists() || (before == 0 && !has_own_inputs(region))) return {};

  Step body = before == 0 ? region.parts[0] : region;
  body.output = output;
  if (before > 0) body.parts.pop_back(), body.output_parts = {before};
  return EndedRegion{std::move(body), ending};
}

Ending own_ending(const Step& step) {
  if (!gives_logits(step.as<Conv>()) || step.output.dtype != DType::f32) return {};
  return {Ending::Kind::planes, static_cast<int>(step.output.shape()[1])};
}

std::optional<Step> without_opening(const Step& region) {
  const auto* opening = region.parts[0].as<Quantise>();
  const auto* first = region.parts[1].as<Conv>();
  if (!opening || !first || !first->integer || first->integer->input != opening->to || !first->has_thin_input() ||
      first->residual != Residual::none || region.output_parts.size() > 1 ||
      region.parts[1].pieces[0] != std::vector{Piece{false, 0, 0, region.inputs[0].shape()[1]}}) {
    return {};
  }
  Step body = region;
  body.parts.erase(body.parts.begin());
  body.parts[0].inputs[0] = region.inputs[0];
  --body.output_parts[0];
  for (Step& part : body.parts) {
    for (Piece& piece : part.pieces | std::views::join) {
      if (!piece.is_input) piece.is_input = piece.index == 0, piece.index = std::max(piece.index - 1, 0);
    }
  }
  return body.parts.size() == 1 ? body.parts[0] : body;
}

double ended_bytes(const Ending& ending, int own_bytes) {
  if (ending.kind == Ending::Kind::expectation) return 1.0 * sizeof(float) / Ending::kBins;
  return ending.decodes() ? sizeof(float) : ending.kind == Ending::Kind::bytes ? 1 : own_bytes;
}

}  // namespace anyfer::cuda
