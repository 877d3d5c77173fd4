// The necks of detectors enlarge a small image by repeating its pixels, join it to a large one, and mix the channels.
// A 1x1 convolution is a sum over channels, so the small image's share can be computed before it is enlarged, and be
// added as a residual. That saves the copy and half of those products.
//
// A convolution has three axes of pixels, one too few to repeat both rows and columns by strides. So columns are
// repeated by computing each channel several times, and the large images are seen in bands: [small row, channel, row
// of the band, column], which lets a stride of 0 repeat the rows.

#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

constexpr int64_t kMostCopies = 4;     ///< Of the weights.
constexpr int64_t kSeamChannels = 64;  ///< A kernel that joins two images takes so many of either at a time.

struct Enlarged {
  Value small;
  int64_t down, across;  ///< The factors.
};

/// What a nearest-neighbour Resize by whole factors is lowered to.
std::optional<Enlarged> match_enlarged(const Value& value, const Uses& uses) {
  if (!value.as<Reshape>() || !uses.is_sole(value) || !value->inputs[0].as<Broadcast>()) return std::nullopt;
  const Value &repeated = value->inputs[0], &single = repeated->inputs[0];
  const Shape& shape = repeated.shape();
  if (shape.size() != 6 || single.shape() != Shape{shape[0], shape[1], shape[2], 1, shape[4], 1} ||
      value.shape() != Shape{shape[0], shape[1], shape[2] * shape[3], shape[4] * shape[5]}) {
    return std::nullopt;
  }
  return Enlarged{reshape(single, {shape[0], shape[1], shape[2], shape[4]}), shape[3], shape[5]};
}

/// The weights of some input channels, for all outputs `copies` times over.
Tensor weights_of(const Conv& conv, int64_t first, int64_t count, int64_t copies = 1) {
  const Value part = slice(constant(conv.weights), 1, first, count);
  return broadcast(part, {copies, conv.output_channels(), count, 1, 1})
      .constant()
      ->reshaped({copies * conv.output_channels(), count, 1, 1});
}

Value defer(const Value& value, const Uses& uses, Doubling doubling) {
  const auto* conv = value.as<Conv>();
  if (!conv || conv->integer || !conv->is_pixelwise() || conv->groups != 1 || conv->residual != Residual::none)
    return {};
  const Value& joined = value->inputs[0];
  const auto* join = joined.as<Concat>();
  if (!join || join->axis != 1 || joined->inputs.size() != 2 || !uses.is_sole(joined)) return {};
  const int side = match_enlarged(joined->inputs[0], uses) ? 0 : 1;
  const std::optional<Enlarged> enlarged = match_enlarged(joined->inputs[side], uses);
  if (!enlarged) return {};
  const auto& [small, down, across] = *enlarged;
  const Value& large = joined->inputs[1 - side];
  const int64_t small_channels = small.shape()[1], large_channels = large.shape()[1], outputs = conv->output_channels();
  if (down == 1 || across > kMostCopies || outputs > small_channels) return {};
  if (doubling == Doubling::free && down == 2 && across == 2 && joined->inputs[0].shape()[1] % kSeamChannels == 0)
    return {};

  const int64_t images = value.shape()[0], height = value.shape()[2], width = value.shape()[3];
  const int64_t bands = images * height / down;
  const auto in_bands = [&](const Value& image, int64_t rows, int64_t channels) {
    return transpose(reshape(transpose(image, {0, 2, 3, 1}), {bands, rows, width, channels}), {0, 3, 1, 2});
  };
  const Conv early{weights_of(*conv, side == 0 ? 0 : large_channels, small_channels, across),
                   Tensor::from_floats({across * outputs}, std::vector<float>(across * outputs))};
  const Value share = broadcast(in_bands(make_node(early, {small}), 1, outputs), {bands, outputs, down, width});
  Conv late = *conv;
  late.weights = weights_of(*conv, side == 0 ? small_channels : 0, large_channels);
  late.residual = Residual::before_activation;
  const Value result = make_node(late, {in_bands(large, down, large_channels), share});
  return transpose(reshape(transpose(result, {0, 2, 3, 1}), {images, height, width, outputs}), {0, 3, 1, 2});
}

}  // namespace

Graph defer_enlarging(Graph graph, Doubling doubling) {
  return rewrite(std::move(graph),
                 {[=](const Value& value, const Uses& uses) { return defer(value, uses, doubling); }});
}

}  // namespace anyfer
