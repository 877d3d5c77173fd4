#include "vision/image_input.hpp"

#include <algorithm>
#include <charconv>

#include "core/error.hpp"

namespace anyfer {
namespace {

constexpr int kDefaultSide = 640;

/// Of DETR as Hugging Face exports it: [N, H, W], with ones where there is no padding.
bool is_pixel_mask(const Port& input) { return input.name == "pixel_mask" && input.type.rank() == 3; }
/// Of RT-DETR's and D-FINE's own exports: [N, 2], the width and height by which they multiply their boxes.
bool is_target_size(const Port& input) { return input.name == "orig_target_sizes" && input.type.rank() == 2; }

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

}  // namespace

ImageInput find_image_input(const std::vector<Port>& inputs) {
  const auto is_image = [](const Port& input) { return !is_pixel_mask(input) && !is_target_size(input); };
  if (std::ranges::count_if(inputs, is_image) != 1)
    fail("a detector has one input, but this model has {}", inputs.size());
  const auto image = std::ranges::find_if(inputs, is_image);
  const auto& [dtype, shape] = image->type;
  const bool is_last = shape.size() == 4 && shape[3] == Image::kChannels && shape[1] != Image::kChannels;
  if ((dtype != DType::f32 && dtype != DType::f16 && dtype != DType::u8 && dtype != DType::i8) || shape.size() != 4 ||
      std::ranges::count(shape, 0) > 0 || (!is_last && shape[1] != Image::kChannels && shape[1] != kUnknownDim)) {
    fail("a detector's input is f32, f16, u8 or i8, and [N, 3, H, W] or [N, H, W, 3], but '{}' is {}", image->name,
         to_string(image->type));
  }
  const Size size{static_cast<int>(shape[is_last ? 2 : 3]), static_cast<int>(shape[is_last ? 1 : 2])};
  return {static_cast<size_t>(image - inputs.begin()), is_last, static_cast<int>(shape[0]), size};
}

PlanOptions options_for_images(const Model& model, PlanOptions options) {
  const std::vector<Port>& inputs = model.network().inputs;
  const ImageInput image = in_context(model.path(), [&] { return find_image_input(inputs); });
  const std::vector<Shape> shapes = model.input_shapes({});
  const auto fill = [&](size_t index, const Shape& fallback) -> const Shape& {
    return options.shapes.try_emplace(inputs[index].name, filled(shapes[index], inputs[index].type.shape, fallback))
        .first->second;
  };
  const auto [width, height] = exported_size(model.network().metadata);
  Port chosen = inputs[image.index];
  chosen.type.shape = fill(image.index, image.is_channels_last ? Shape{1, height, width, Image::kChannels}
                                                               : Shape{1, Image::kChannels, height, width});
  const ImageInput sized = in_context(model.path(), [&] { return find_image_input({chosen}); });
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (is_pixel_mask(inputs[index])) fill(index, {sized.batch, sized.size.height, sized.size.width});
    if (is_target_size(inputs[index])) fill(index, {sized.batch, 2});
  }
  return options;
}

void describe_images(Runner& runner) {
  const std::vector<Port>& inputs = runner.plan().inputs();
  const ImageInput image = find_image_input(inputs);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (index == image.index) continue;
    const TensorType& type = inputs[index].type;
    std::vector<int64_t> values(type.count(), 1);
    for (size_t i = 0; is_target_size(inputs[index]) && i < values.size(); ++i) {
      values[i] = i % 2 == 0 ? image.size.width : image.size.height;
    }
    runner.set_input(index, Tensor::from_ints(type.shape, values).converted(type.dtype));
  }
}

}  // namespace anyfer
