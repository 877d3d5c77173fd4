#pragma once

// Operations that several formats have and ONNX lacks, as a few layers each.

#include "import/network_builder.hpp"

namespace anyfer {

Name clamp_between(NetworkBuilder& net, const Name& x, float low, float high);
Name squared_difference(NetworkBuilder& net, const Name& a, const Name& b);
/// Rounds the quotient down. `dtype` is that of the operands.
Name floor_divide(NetworkBuilder& net, const Name& a, const Name& b, DType dtype);
/// A number in the element type of `x`.
Name number_like(NetworkBuilder& net, float value, const Name& x);

/// By an order of axes that may be computed, as tf.tensordot's is. An empty constant reverses them.
Name transpose_by(NetworkBuilder& net, const Name& x, const Name& order);
/// The lengths of axes first to end - 1.
Name lengths_of(NetworkBuilder& net, const Name& x, int64_t first, int64_t end);
/// Elements first to end - 1 of an axis.
Name slice_axis(NetworkBuilder& net, const Name& x, int64_t axis, int64_t first, int64_t end, int64_t step = 1);
Name concatenate(NetworkBuilder& net, Names parts, int64_t axis);
/// Splits an axis into `count` parts of the listed sizes, of which one may be -1 for the rest.
Names split_by_sizes(NetworkBuilder& net, const Name& x, int64_t axis, const Name& sizes, int64_t count);
/// Pads by reflection about the border, so that the last element is repeated.
Name pad_symmetrically(NetworkBuilder& net, Name x, const Ints& before, const Ints& after);
/// Gathers along `axis`. The first `batch_axes` of the data and the indices correspond.
Name gather_in_batches(NetworkBuilder& net, const Name& x, const Name& indices, int64_t axis, int64_t batch_axes);

Name multiply_matrices(NetworkBuilder& net, const Name& a, const Name& b, bool turns_a, bool turns_b);

/// The boxes [..., 4] of an SSD as corners y1, x1, y2, x2, from offsets and anchors that are both centre y, centre x,
/// height and width. The offsets are first divided by the four `scales`.
Name decode_centred_boxes(NetworkBuilder& net, const Name& offsets, const Name& anchors,
                          const std::vector<float>& scales);

/// The outputs of anyfer.SelectDetections, as TensorFlow's operators give them.
struct DetectionLists {
  Name boxes, scores, classes, count;
};
DetectionLists select_detections(NetworkBuilder& net, const Name& boxes, const Name& scores, Attributes attributes);

}  // namespace anyfer
