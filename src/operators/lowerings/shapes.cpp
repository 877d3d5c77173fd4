#include <algorithm>

#include "operators/compose.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

/// An empty batch still tells the size of its items.
int64_t count_without_zeros(Shape shape) {
  erase(shape, 0);
  return element_count(shape);
}

Results reshape_to(Call& call) {
  const Value x = call.input(0);
  const Ints asked = call.known_ints(1);
  Shape shape = asked;
  const bool zero_copies = !call.flag("allowzero");
  for (size_t axis = 0; axis < shape.size() && zero_copies; ++axis) {
    if (shape[axis] == 0) shape[axis] = x.shape()[normalise_axis(axis, x.rank())];
  }
  if (const auto inferred = std::ranges::find(shape, -1); inferred != shape.end()) {
    *inferred = 1;
    const int64_t all = count_without_zeros(x.shape()), others = count_without_zeros(shape);
    if (all % others != 0 && x.type().count() > 0) {
      fail("{} cannot be reshaped to {}", to_string(x.type()), to_string(asked));
    }
    *inferred = (element_count(shape) == 0 ? all : x.type().count()) / others;
  }
  return reshape(x, shape);
}

Results flatten(Call& call) {
  const Value x = call.input(0);
  const int64_t given = call.integer("axis", 1);
  const int axis = given == x.rank() ? x.rank() : normalise_axis(given, x.rank());
  return reshape(x, {count_between(x.shape(), 0, axis), count_between(x.shape(), axis, x.rank())});
}

Results remove_axes(Call& call) {
  const Value x = call.input(0);
  const std::vector<int> axes = normalise_axes(call.moved_ints("axes", 13, 1), x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const int64_t length = x.shape()[axis];
    const bool is_removed = axes.empty() ? length == 1 : std::ranges::count(axes, axis) > 0;
    if (is_removed && length != 1) fail("axis {} of {} does not have length 1", axis, to_string(x.type()));
    if (!is_removed) shape.push_back(length);
  }
  return reshape(x, shape);
}

Results insert_axes(Call& call) {
  Value x = call.input(0);
  const Ints given = call.moved_ints("axes", 13, 1);
  std::vector<int> axes = normalise_axes(given, in_range(x.rank() + given.size(), 0, kMaxRank, "the rank"));
  std::ranges::sort(axes);
  for (const int axis : axes) x = unsqueeze(x, axis);
  return x;
}

Results permute(Call& call) {
  const Value x = call.input(0);
  std::vector<int> permutation = axis_range(0, x.rank());
  std::ranges::reverse(permutation);
  return transpose(x, call.has("perm") ? normalise_axes(call.ints("perm"), x.rank()) : permutation);
}

Results permute_by_input(Call& call) {
  const Value x = call.input(0);
  return transpose(x, normalise_axes(call.known_ints(1), x.rank()));
}

Results expand(Call& call) {
  return broadcast(call.input(0), broadcast_shapes(call.input(0).shape(), call.known_ints(1)));
}

Results tile(Call& call) {
  Value x = call.input(0);
  const Ints repeats = call.known_ints(1);
  if (repeats.size() != x.rank()) fail("the repeats {} do not suit {}", to_string(repeats), to_string(x.type()));
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const Value single = unsqueeze(x, axis);
    Shape shape = single.shape();
    shape[axis] = repeats[axis];
    x = merge_axes(broadcast(single, shape), axis, axis + 2);
  }
  return x;
}

/// The sizes that DepthToSpace and SpaceToDepth share.
struct Blocks {
  int64_t batch, channels, height, width, size;
  bool channels_outermost;  ///< In the depth; otherwise a block's rows and columns come first.
};

Blocks read_blocks(Call& call) {
  const Shape shape = call.input(0).shape();
  if (shape.size() != 4) fail("{} is not a batch of images", to_string(shape));
  const int64_t size = in_range(call.attribute<int64_t>("blocksize"), 1, kMaxRepeats, "blocksize");
  return {shape[0], shape[1], shape[2], shape[3], size, call.choice("mode", {"DCR", "CRD"}) == "CRD"};
}

Results depth_to_space(Call& call) {
  const auto [n, depth, h, w, size, channels_outermost] = read_blocks(call);
  const int64_t c = depth / (size * size);
  const Value blocks = channels_outermost ? reshape(call.input(0), {n, c, size, size, h, w})
                                          : move_axis(reshape(call.input(0), {n, size, size, c, h, w}), 3, 1);
  return reshape(transpose(blocks, {0, 1, 4, 2, 5, 3}), {n, c, h * size, w * size});
}

Results space_to_depth(Call& call) {
  const auto [n, c, h, w, size, channels_outermost] = read_blocks(call);
  const Value blocks = transpose(reshape(call.input(0), {n, c, h / size, size, w / size, size}), {0, 1, 3, 5, 2, 4});
  return merge_axes(channels_outermost ? blocks : move_axis(blocks, 1, 3), 1, 4);
}

/// A block size and two margins for each axis from 1 on, as far as there are any.
struct Tiling {
  Ints sizes, margins;
};

Tiling read_tiling(Call& call) {
  Tiling tiling{call.known_ints(1), call.known_ints(2)};
  if (std::ssize(tiling.sizes) >= call.input(0).rank() || tiling.margins.size() != 2 * tiling.sizes.size()) {
    fail("the blocks {} and the margins {} do not suit {}", to_string(tiling.sizes), to_string(tiling.margins),
         to_string(call.input(0).type()));
  }
  for (const int64_t size : tiling.sizes) in_range(size, 1, kMaxRepeats, "a block's size");
  for (const int64_t margin : tiling.margins) in_range(margin, 0, kMaxElements, "a margin");
  return tiling;
}

/// Pads, then makes each place within a block a batch of its own. The first axis's places end up outermost.
Results space_to_batch(Call& call) {
  const auto [sizes, margins] = read_tiling(call);
  Value x = call.input(0);
  for (int axis = std::ssize(sizes); axis > 0; --axis) {
    x = pad_axis(x, axis, margins[2 * axis - 2], margins[2 * axis - 1], zero_like(x));
    x = split_axis(x, axis, {x.shape()[axis] / sizes[axis - 1], sizes[axis - 1]});
    x = merge_axes(move_axis(x, axis + 1, 0), 0, 2);
  }
  return x;
}

Results batch_to_space(Call& call) {
  const auto [sizes, margins] = read_tiling(call);
  Value x = call.input(0);
  for (int axis = 1; axis <= std::ssize(sizes); ++axis) {
    x = split_axis(x, 0, {sizes[axis - 1], x.shape()[0] / sizes[axis - 1]});
    x = merge_axes(move_axis(x, 0, axis + 1), axis, axis + 2);
    x = pad_axis(x, axis, -margins[2 * axis - 2], -margins[2 * axis - 1], {});
  }
  return x;
}

constexpr Operator kShapeOperators[] = {
    {"DepthToSpace", depth_to_space},
    {"Expand", expand, "The shape is known."},
    {"Flatten", flatten},
    {"Reshape", reshape_to, "The shape is known."},
    {"SpaceToDepth", space_to_depth},
    {"Squeeze", remove_axes, "The axes are known."},
    {"Tile", tile, "The repeats are known."},
    {"Transpose", permute},
    {"Unsqueeze", insert_axes, "The axes are known."},
    {"anyfer.BatchToSpace", batch_to_space, "The blocks and margins are known."},
    {"anyfer.SpaceToBatch", space_to_batch, "The blocks and margins are known."},
    {"anyfer.Transpose", permute_by_input, "The order is known."},
};

}  // namespace

const OperatorFamily kShapes{"Shapes", kShapeOperators};

}  // namespace anyfer
