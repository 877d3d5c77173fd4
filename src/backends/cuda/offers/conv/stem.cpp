#include "backends/cuda/offers/conv/stem.hpp"

#include <algorithm>
#include <numeric>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/conv/weights.hpp"
#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {

namespace {

/// A linear layer has one long row of pixels, which would fill only one row of each tile.
Step with_row_folded(Step step) {
  const int64_t width = step.output.shape()[3];
  if (!step.as<Conv>()->is_pixelwise() || step.output.shape()[2] > 1 || width % kStemRun != 0) return step;
  const int64_t rows = std::gcd(width / kStemRun, 8);
  for (View* view : {&step.inputs[0].view, &step.output.view})
    *view = view->reshaped({view->shape[0], view->shape[1], rows, width / rows}).value();
  return step;
}

}  // namespace

StemChoice stem_choice(const Step& step, int tile_height) {
  const Conv& conv = *step.as<Conv>();
  const int step_taps = conv.integer ? kStemByteStepTaps : kStemStepTaps;
  const int part_taps = static_cast<int>(round_up(conv.y.size * conv.x.size, step_taps));
  StemConv params{.sliding = sliding_of(conv.y, conv.x),
                  .input = image_of(step.inputs[0]),
                  .epilogue = epilogue_of(step),
                  .inputs = static_cast<int>(conv.input_channels()),
                  .outputs = static_cast<int>(conv.output_channels()),
                  .steps = part_taps / step_taps * (has_two_parts(conv) ? 2 : 1),
                  .column_tiles = Divisor::of(ceil_div(conv.output_channels(), 64)),
                  .tile_height = tile_height,
                  .margin = static_cast<int>(round_up(conv.x.pad_begin, kStemRun) - conv.x.pad_begin),
                  .has_aligned_planes = is_float(step.inputs[0].dtype) && has_runs(step.inputs[0].view, 3, kStemRun),
                  .part_taps = part_taps,
                  .integer = requantisation_of(conv)};
  const int columns = round_up(ceil_div(params.outputs, params.column_tiles.value), 16);
  params.integer.quick = quick_form_of(conv, params.epilogue);
  if (params.integer.quick.kind == QuickForm::Kind::looked_up_halves ||
      !suits_pairs(step, params.integer.quick, columns))
    params.integer.quick = {};
  params.integer.channels = round_up(params.outputs, columns);
  const Pixel size = params.epilogue.output.size;
  params.tiles = Box::of(
      {size.image, static_cast<int>(ceil_div(size.y, tile_height)), static_cast<int>(ceil_div(size.x, kStemWidth))});

  constexpr int64_t kBeyondSharedMemory = 1 << 20;
  const int64_t row_runs = std::min(
      ceil_div(params.margin + (kStemWidth - 1) * conv.x.stride + conv.x.extent(), kStemRun), kBeyondSharedMemory);
  const int64_t runs = row_runs * std::min((tile_height - 1) * conv.y.stride + conv.y.extent(), kBeyondSharedMemory);
  const int64_t weight_bytes = int64_t{params.steps} * columns * kColumnStepBytes;
  const int64_t patch_at = weight_bytes + sizeof(int) * params.steps * step_taps;
  params.row_runs = Divisor::of(row_runs);
  params.runs = runs;
  params.tap_places_at = weight_bytes;
  params.patch_at = patch_at;
  return {params, columns, patch_at + runs * kStemRun * kStemChannels * (conv.integer ? 1 : 2)};
}

Offers offer_stem_conv(const Step& step, const Limits& limits) {
  const auto* conv = step.as<Conv>();
  if (!conv || !conv->has_thin_input() || conv->groups != 1 || conv->residual != Residual::none ||
      !has_channel_runs(step.output) || !limits.has_tensor_cores()) {
    return {};
  }
  if (!conv->integer && step.precision != Precision::f16) return {};
  Offers offers;
  const Step folded = with_row_folded(step);
  for (int height : {4, 8, 16}) {
    const StemChoice choice = stem_choice(folded, height);
    if (choice.shared_bytes > limits.shared_bytes || (!offers.empty() && height >= 2 * folded.output.shape()[2]))
      continue;
    const int64_t blocks = int64_t{choice.params.column_tiles.value} * choice.params.tiles.count();
    // Taller tiles load less twice, as long as there are enough of them. But the tallest takes several trips to memory,
    // which a small window has too little work to hide.
    const double hidden = height > 8 && choice.params.steps < 4 ? 0.8 : 1;
    const double efficiency = hidden * std::min(1.0, blocks / (3.0 * limits.multiprocessors)) * height / (height + 2);
    const Packing packing{Packing::Steps::stem, choice.columns, choice.columns,
                          QuickForm::is_paired(choice.params.integer.quick.kind)};
    offers.push_back({{"conv_stem", text("conv_stem_{}{}", choice.columns, conv->integer ? "_i8" : ""), blocks,
                       kStemThreads, static_cast<int>(choice.shared_bytes)},
                      text(" tile={}x{}", height, kStemWidth),
                      std::min(streaming_us(step, efficiency), streaming_us(step, 0.2)),
                      with_conv_weights(*conv, packing, choice.params)});
  }
  return offers;
}

}  // namespace anyfer::cuda
