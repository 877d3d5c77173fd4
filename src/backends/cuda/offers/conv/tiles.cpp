#include "backends/cuda/offers/conv/tiles.hpp"

#include <algorithm>
#include <utility>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/operands.hpp"

namespace anyfer::cuda {
namespace {

constexpr int64_t kMaxPatchPixels = 1 << 14;  // Beyond any shared memory, and far from overflow.

/// Merges the outer axis into the inner one, if every image lies so.
void merge_axes(std::initializer_list<Image*> images, int Pixel::* outer, int Pixel::* inner) {
  const Pixel size = (*images.begin())->size;
  for (const Image* image : images) {
    if (size.*inner > 1 && image->strides.*outer != int64_t{image->strides.*inner} * size.*inner) return;
  }
  for (Image* image : images) {
    if (size.*inner == 1) image->strides.*inner = image->strides.*outer;
    image->size.*inner = size.*inner * size.*outer;
    image->size.*outer = 1;
    image->strides.*outer = 0;
  }
}

bool reads_one_inner_pixel(const Conv& conv) {
  const auto is_plain = [](const Window& window) { return window.size == 1 && window.pad_begin + window.pad_end == 0; };
  return is_plain(conv.y) && is_plain(conv.x);
}

int64_t halo_length(int64_t outputs, int64_t stride, int64_t taps, int64_t dilation) {
  return (outputs - 1) * stride + (taps - 1) * dilation + 1;
}

/// See TiledConv::input_run. Copies do not flip signed bytes, and pad with zeros, which takes a table of Borders.
int input_run_of(const Conv& conv, const Operand& input) {
  constexpr int64_t kMostBorderSums = 1 << 20;
  const int64_t channels = conv.weights.shape()[1];
  if (!conv.integer) return has_channel_vectors(input) && channels % kVectorHalves == 0 ? kVectorBytes : 0;
  if (input.dtype != DType::u8 || border_classes(conv) > kMostBorderSums / conv.output_channels()) return 0;
  for (const int run : {kVectorBytes, kVectorBytes / 2}) {
    if (has_runs(input.view, 1, run) && channels % run == 0) return run;
  }
  return 0;
}

}  // namespace

TiledConv untiled_conv(const Step& step, const Ending& ending, JoinedInput* joined) {
  const Conv& op = *step.as<Conv>();
  TiledConv conv{.input = image_of(step.inputs[0]),
                 .epilogue = epilogue_of(step),
                 .inputs = static_cast<int>(op.input_channels() / op.groups),
                 .outputs = static_cast<int>(op.output_channels() / op.groups),
                 .input_run = input_run_of(op, step.inputs[0]),
                 .integer = requantisation_of(op),
                 .ending = ending};
  if (op.integer && conv.input_run > 0) conv.borders = borders_of(op);
  conv.epilogue.is_vectorised &= conv.outputs % kVectorHalves == 0;
  conv.integer.quick = quick_form_of(op, conv.epilogue);
  conv.tiling.sliding = sliding_of(op.y, op.x);
  conv.tiling.slices = ceil_div(conv.inputs, conv.step_channels());
  conv.tiling.steps = conv.tiling.slices * conv.tiling.sliding.window.count();
  if (has_two_parts(op)) conv.tiling.second_part_at = std::exchange(conv.tiling.steps, 2 * conv.tiling.steps);
  if (reads_one_inner_pixel(op)) {
    Image &output = conv.epilogue.output, &residual = conv.epilogue.residual;
    const auto step_by = [](int stride, int step, int length) { return length > 1 ? stride * step : 0; };
    conv.input.strides.y = step_by(conv.input.strides.y, op.y.stride, output.size.y);
    conv.input.strides.x = step_by(conv.input.strides.x, op.x.stride, output.size.x);
    conv.input.size = output.size;
    conv.tiling.sliding = {};
    Image stand_in = conv.input;
    const auto images = {&output, &residual, &conv.input, joined ? &joined->image : &stand_in};
    if (!joined || !joined->is_doubled) merge_axes(images, &Pixel::y, &Pixel::x);
    merge_axes(images, &Pixel::image, output.size.y == 1 ? &Pixel::x : &Pixel::y);
  }
  return conv;
}

ConvTiling tiling_with(const TiledConv& conv, Pixel tile, Patching patching) {
  ConvTiling tiling = conv.tiling;
  const Sliding& sliding = tiling.sliding;
  const Pixel size = conv.epilogue.output.size, window = sliding.window.size();
  tiling.tile = tiling.patch = Box::of(tile);
  tiling.tiles = Box::of({static_cast<int>(ceil_div(size.image, tile.image)),
                          static_cast<int>(ceil_div(size.y, tile.y)), static_cast<int>(ceil_div(size.x, tile.x))});
  tiling.patch_spacing = sliding.stride;
  tiling.tile_spacing = {1, 1, 1};
  if (patching == Patching::halo) {
    tiling.taps = sliding.window.count();
    tiling.patch_spacing = {1, 1, sliding.stride.x};
    tiling.tile_spacing = {1, sliding.stride.y, 1};
    const int64_t height = halo_length(tile.y, sliding.stride.y, window.y, sliding.dilation.y);
    const int64_t width = halo_length(tile.x, sliding.stride.x, window.x, sliding.dilation.x);
    const auto bounded = [](int64_t length) { return static_cast<int>(std::min(length, kMaxPatchPixels)); };
    tiling.patch = Box::of({tile.image, bounded(height), bounded(ceil_div(width, tiling.patch_spacing.x))});
    tiling.phases = bounded(std::min<int64_t>(tiling.patch_spacing.x, halo_length(1, 1, window.x, sliding.dilation.x)));
  }
  set_chunk(tiling, tiling.slices);
  return tiling;
}

void set_chunk(ConvTiling& tiling, int chunk_slices) {
  tiling.chunk_slices = chunk_slices;
  tiling.iterations = tiling.steps / (tiling.slices * tiling.taps) * ceil_div(tiling.slices, chunk_slices);
}

std::optional<ConvTiling> best_tiling(const TiledConv& conv, int rows, Patching patching,
                                      bool (*is_allowed)(const ConvTiling&)) {
  const Pixel size = conv.epilogue.output.size;
  std::optional<ConvTiling> best;
  double least = 0;
  for (int width : {rows, 256, 128, 64, 32, 16, 8, 4, 2, 1, size.x}) {
    if (width > rows || (width > 8 && width >= 2 * size.x)) continue;
    for (int height : {std::min(rows / width, size.y), 32, 24, 16, 8, 4, 2, 1}) {
      if (width * height > rows || (height > 8 && height >= 2 * size.y)) continue;
      const int images = std::min(rows / (width * height), size.image);
      const int64_t tiles = ceil_div(size.image, images) * ceil_div(size.y, height) * ceil_div(size.x, width);
      if (best && (rows + 0.3 * images * height * width) * tiles >= least) continue;  // Even without a halo.
      const ConvTiling tiling = tiling_with(conv, {images, height, width}, patching);
      const Pixel patch = tiling.patch.size();
      const int64_t loaded = int64_t{patch.image} * patch.y * patch.x * tiling.phases;
      if (loaded >= kMaxPatchPixels || !is_allowed(tiling)) continue;
      // Short rows are slower to load, and with a halo they meet in the banks of shared memory.
      const double narrowness = (patching == Patching::halo && width % 8 != 0 ? 1.1 : 1) + 0.04 / width;
      // Planes are written in sectors of eight pixels.
      const double scatter = conv.ending.decodes() && conv.epilogue.output.strides.x == 1 && width % 8 != 0 ? 1.3 : 1;
      const double cost = (rows + 0.3 * loaded) * narrowness * scatter * tiling.tiles.count();
      if (!best || cost < least) best = tiling, least = cost;
    }
  }
  return best;
}

void SharedLayout::add_tables(TiledConv& conv) {
  conv.rows_at = add(conv.rows * sizeof(Spot));
  conv.tiles_at = add(conv.tiles_from(0) * sizeof(TileEntry));
  conv.scales_at = add(conv.table_bytes());
}

}  // namespace anyfer::cuda
