#include "import/compositions.hpp"

namespace anyfer {

Name clamp_between(NetworkBuilder& net, const Name& x, float low, float high) {
  return net.add("Clip", {x, number_like(net, low, x), number_like(net, high, x)});
}

Name squared_difference(NetworkBuilder& net, const Name& a, const Name& b) {
  const Name difference = net.apply("Sub", a, b);
  return net.apply("Mul", difference, difference);
}

Name floor_divide(NetworkBuilder& net, const Name& a, const Name& b, DType dtype) {
  if (is_float(dtype)) return net.apply("Floor", net.apply("Div", a, b));
  // Mod takes the divisor's sign, so what is left divides exactly.
  return net.apply("Div", net.apply("Sub", a, net.apply("Mod", a, b)), b);
}

Name number_like(NetworkBuilder& net, float value, const Name& x) { return net.apply("CastLike", net.real(value), x); }

Name transpose_by(NetworkBuilder& net, const Name& x, const Name& order) {
  const Tensor* known = net.find_constant(order);
  if (!known) return net.apply("anyfer.Transpose", x, order);
  return known->count() == 0 ? net.apply("Transpose", x) : net.transpose(x, known->to_ints());
}

Name lengths_of(NetworkBuilder& net, const Name& x, int64_t first, int64_t end) {
  return net.add("Shape", {x}, {{"start", first}, {"end", end}});
}

Name slice_axis(NetworkBuilder& net, const Name& x, int64_t axis, int64_t first, int64_t end, int64_t step) {
  return net.add("Slice", {x, net.ints({first}), net.ints({end}), net.ints({axis}), net.ints({step})});
}

Name concatenate(NetworkBuilder& net, Names parts, int64_t axis) {
  return net.add("Concat", std::move(parts), {{"axis", axis}});
}

Names split_by_sizes(NetworkBuilder& net, const Name& x, int64_t axis, const Name& sizes, int64_t count) {
  const Name given = net.cast(sizes, DType::i64), zero = net.integer(0);
  const Name length = net.apply("Gather", net.apply("Shape", x), net.integer(axis));
  const Name rest = net.apply("Sub", length, net.apply("ReduceSum", net.apply("Max", given, zero)));
  const Name all = net.add("Where", {net.apply("Less", given, zero), rest, given});
  return net.add_with_outputs(count, "Split", {x, all}, {{"axis", axis}});
}

Name pad_symmetrically(NetworkBuilder& net, Name x, const Ints& before, const Ints& after) {
  if (before.size() != after.size() || before.size() > kMaxRank) fail("the paddings are not a pair for each axis");
  for (int64_t axis = 0; axis < std::ssize(before); ++axis) {
    if (before[axis] < 0 || after[axis] < 0) fail("a symmetric padding is negative");
    Names parts{x};
    if (before[axis] > 0) parts.insert(parts.begin(), slice_axis(net, x, axis, before[axis] - 1, INT64_MIN, -1));
    if (after[axis] > 0) parts.push_back(slice_axis(net, x, axis, -1, -1 - after[axis], -1));
    x = concatenate(net, parts, axis);
  }
  return x;
}

Name gather_in_batches(NetworkBuilder& net, const Name& x, const Name& indices, int64_t axis, int64_t batch_axes) {
  if (batch_axes == 0) return net.add("Gather", {x, indices}, {{"axis", axis}});
  if (axis != batch_axes || axis < 0) fail("batch_dims = {} with axis = {} is not supported", batch_axes, axis);
  return net.add("GatherND", {x, net.apply("Unsqueeze", indices, net.ints({-1}))}, {{"batch_dims", batch_axes}});
}

Name multiply_matrices(NetworkBuilder& net, const Name& a, const Name& b, bool turns_a, bool turns_b) {
  return net.apply("MatMul", turns_a ? net.turned(a) : a, turns_b ? net.turned(b) : b);
}

Name decode_centred_boxes(NetworkBuilder& net, const Name& offsets, const Name& anchors,
                          const std::vector<float>& scales) {
  const Name steps =
      net.apply("Div", slice_axis(net, offsets, -1, 0, 4), net.constant(Tensor::from_floats({4}, scales)));
  const Name sizes = slice_axis(net, anchors, -1, 2, 4);
  const Name centres =
      net.apply("Add", net.apply("Mul", slice_axis(net, steps, -1, 0, 2), sizes), slice_axis(net, anchors, -1, 0, 2));
  const Name halves =
      net.apply("Mul", net.apply("Exp", slice_axis(net, steps, -1, 2, 4)), net.apply("Mul", sizes, net.real(0.5F)));
  return concatenate(net, {net.apply("Sub", centres, halves), net.apply("Add", centres, halves)}, -1);
}

DetectionLists select_detections(NetworkBuilder& net, const Name& boxes, const Name& scores, Attributes attributes) {
  const Names outputs = net.add_with_outputs(4, "anyfer.SelectDetections", {boxes, scores}, std::move(attributes));
  return {outputs[0], outputs[1], outputs[2], outputs[3]};
}

}  // namespace anyfer
