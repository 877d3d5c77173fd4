#include "vision/image_input.hpp"

#include <algorithm>
#include <charconv>

#include "core/error.hpp"
#include "core/text.hpp"
#include "operators/compose.hpp"

namespace anyfer {
namespace {

constexpr int kDefaultSide = 640;

/// Of DETR as Hugging Face exports it: [N, H, W], with ones where there is no padding.
bool is_pixel_mask(const Port& input) { return input.name == "pixel_mask" && input.type.rank() == 3; }
/// Of RT-DETR's and D-FINE's own exports: [N, 2], the width and height by which they multiply their boxes.
bool is_target_size(const Port& input) { return input.name == "orig_target_sizes" && input.type.rank() == 2; }
/// Of PaddleDetection's exports: [N, 2], the height and width.
bool is_image_shape(const Port& input) { return input.name == "im_shape" && input.type.rank() == 2; }
bool is_pair(const Port& input) { return is_target_size(input) || is_image_shape(input) || is_scale_factor(input); }

/// Ultralytics stores "[height, width]" under "imgsz".
Size exported_size(const std::map<std::string, std::string>& metadata) {
  const std::string sides = metadata.contains("imgsz") ? metadata.at("imgsz") : "";
  const auto side_after = [&](char mark) {
    const size_t start = std::min(sides.find_first_not_of(std::string{mark, ' '}, sides.find(mark)), sides.size());
    int side = 0;
    std::from_chars(sides.data() + start, sides.data() + sides.size(), side);
    return side > 0 ? side : kDefaultSide;
  };
  return {.width = side_after(','), .height = side_after('[')};
}

/// `declared` gives the batch, because an engine that was compiled for one still gets only the images that there are.
Shape filled(Shape shape, const Shape& declared, const Shape& fallback) {
  for (size_t axis = 0; axis < std::min(shape.size(), fallback.size()); ++axis) {
    if (axis == 0) shape[axis] = declared[axis];
    if (shape[axis] == kUnknownDim) shape[axis] = fallback[axis];
  }
  return shape;
}

/// An export with NMS inside unrolls its loop over the images, and leaves those past its own batch empty. Ultralytics
/// states that batch.
int64_t unrolled_batch(const Network& network) {
  const auto stated = network.metadata.find("batch");
  const double batch = stated == network.metadata.end() ? 1 : number_in(stated->second).value_or(1);
  return std::max<int64_t>(std::clamp(batch, 1.0, 1e9), find_image_input(network.inputs).batch);
}

[[noreturn]] void refuse_batch(const Model& model, int64_t batch) {
  fail("{}: its shapes depend on the data, so it takes no batch of {}: the most is its own, {}", model.path(), batch,
       unrolled_batch(model.network()));
}

/// [1, height, width]: 1 where an element starts within the image, which lies in the corner of the input, and else 0.
Value covered(const Value& framing, Size input, int64_t height, int64_t width) {
  const auto along_side = [&](int field, int64_t count, int side) {
    return cast(less(iota(count) * integer(side), cast(slice(framing, 0, field, 1), DType::i64) * integer(count)),
                DType::f32);
  };
  constexpr int kScaledWidth = 2, kScaledHeight = 3;
  return reshape(along_side(kScaledHeight, height, input.height), {1, height, 1}) *
         reshape(along_side(kScaledWidth, width, input.width), {1, 1, width});
}

/// As OpenCV weighs the colours.
Value luma_of(const Value& images, bool is_bgr) {
  const auto channel = [&](int index) { return slice(images, 1, is_bgr ? 2 - index : index, 1); };
  return channel(0) * scalar(0.299F) + channel(1) * scalar(0.587F) + channel(2) * scalar(0.114F);
}

}  // namespace

bool is_scale_factor(const Port& input) { return input.name == "scale_factor" && input.type.rank() == 2; }

ImageInput find_image_input(const std::vector<Port>& inputs) {
  const auto is_image = [](const Port& input) { return !is_pixel_mask(input) && !is_pair(input); };
  if (std::ranges::count_if(inputs, is_image) != 1)
    fail("a detector has one input, but this model has {}", inputs.size());
  const auto image = std::ranges::find_if(inputs, is_image);
  const DType dtype = image->type.dtype;
  const bool has_batch_axis = image->type.rank() != 3 || image->type.shape[0] != Image::kChannels;
  const Shape shape = has_batch_axis ? image->type.shape : joined({1}, image->type.shape);
  const auto has_channels = [&](int axis) {
    return shape.size() == 4 && (shape[axis] == Image::kChannels || shape[axis] == 1);
  };
  const bool is_last = has_channels(3) && !has_channels(1);
  if ((dtype != DType::f32 && dtype != DType::f16 && dtype != DType::u8 && dtype != DType::i8) || shape.size() != 4 ||
      std::ranges::count(shape, 0) > 0 || (!is_last && !has_channels(1) && shape[1] != kUnknownDim)) {
    fail(
        "a detector's input is f32, f16, u8 or i8, and [N, C, H, W] or [N, H, W, C] with 3 channels or 1, but '{}' is "
        "{}",
        image->name, to_string(image->type));
  }
  const Size size{static_cast<int>(shape[is_last ? 2 : 3]), static_cast<int>(shape[is_last ? 1 : 2])};
  ImageInput found{static_cast<size_t>(image - inputs.begin()), is_last, static_cast<int>(shape[0]), size,
                   shape[is_last ? 3 : 1] == 1};
  found.has_batch_axis = has_batch_axis;
  if (const auto mask = std::ranges::find_if(inputs, is_pixel_mask); mask != inputs.end())
    found.mask = mask - inputs.begin();
  return found;
}

PlanOptions options_for_images(const Model& model, PlanOptions options) {
  const std::vector<Port>& inputs = model.network().inputs;
  const ImageInput image = in_context(model.path(), [&] { return find_image_input(inputs); });
  std::vector<Shape> shapes = model.input_shapes({});
  if (image.mask)
    shapes[*image.mask] = inputs[*image.mask].type.shape;  // It follows the image, not an engine's default.
  const auto fill = [&](size_t index, const Shape& fallback) -> const Shape& {
    return options.shapes.try_emplace(inputs[index].name, filled(shapes[index], inputs[index].type.shape, fallback))
        .first->second;
  };
  const auto [width, height] = exported_size(model.network().metadata);
  Port chosen = inputs[image.index];
  Shape usual =
      image.is_channels_last ? Shape{1, height, width, Image::kChannels} : Shape{1, Image::kChannels, height, width};
  if (!image.has_batch_axis) {
    if (options.batch > 1)
      fail("{}: its input has no batch axis, so it takes no batch of {}", model.path(), options.batch);
    options.batch = 0;
    usual.erase(usual.begin());
  }
  chosen.type.shape = fill(image.index, usual);
  const ImageInput sized = in_context(model.path(), [&] { return find_image_input({chosen}); });
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (is_pixel_mask(inputs[index])) fill(index, {sized.batch, sized.size.height, sized.size.width});
    if (is_pair(inputs[index])) fill(index, {sized.batch, 2});
  }
  const int64_t batch = options.batch > 0 ? options.batch : sized.batch;
  const bool has_nms = std::ranges::count(model.network().layers, "NonMaxSuppression", &Layer::type) > 0;
  if (has_nms && batch > unrolled_batch(model.network())) refuse_batch(model, batch);
  return options;
}

void require_batches(const Model& model, const Runner& runner) {
  const int batch = find_image_input(runner.plan().inputs()).batch;
  if (runner.is_segmented() && batch > unrolled_batch(model.network())) refuse_batch(model, batch);
}

std::vector<NamedValue> finish_images(const std::vector<Port>& inputs, const InputConvention& convention,
                                      std::vector<Value> images, std::span<const Value> framings) {
  const ImageInput image = find_image_input(inputs);
  const auto [width, height] = image.size;
  std::vector<Value> masks;
  for (size_t item = 0; convention.is_masked && item < images.size(); ++item) {
    const Shape& shape = inputs[*image.mask].type.shape;
    masks.push_back(covered(framings[item], image.size, shape[1], shape[2]));
    images[item] = images[item] * covered(framings[item], image.size, height, width);
  }
  const DType dtype = inputs[image.index].type.dtype;
  Value batch = concat(images, 0);
  if (image.is_grey) batch = luma_of(batch, convention.is_bgr);
  if (image.is_grey && !is_float(dtype)) batch = pointwise(ScalarOp::round, {batch});
  if (image.is_channels_last) batch = transpose(batch, {0, 2, 3, 1});
  if (!image.has_batch_axis) batch = squeeze(batch, 0);
  std::vector<NamedValue> values{{"input", cast(batch, dtype)}};
  if (!masks.empty()) values.push_back({"mask", cast(concat(masks, 0), inputs[*image.mask].type.dtype)});
  return values;
}

void describe_images(Runner& runner) {
  const std::vector<Port>& inputs = runner.plan().inputs();
  const ImageInput image = find_image_input(inputs);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (index == image.index) continue;
    const TensorType& type = inputs[index].type;
    std::vector<int64_t> values(type.count(), 1);
    const bool has_width_first = is_target_size(inputs[index]);
    for (size_t i = 0; (has_width_first || is_image_shape(inputs[index])) && i < values.size(); ++i) {
      values[i] = (i % 2 == 0) == has_width_first ? image.size.width : image.size.height;
    }
    runner.set_input(index, Tensor::from_ints(type.shape, values).converted(type.dtype));
  }
}

}  // namespace anyfer
