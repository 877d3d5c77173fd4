#include "passes/mean_rules.hpp"

#include <algorithm>

#include "graph/builder.hpp"
#include "passes/origins.hpp"
#include "passes/traced_view.hpp"

namespace anyfer {
namespace {

bool is_dense_layer(const Value& value) {
  const auto* conv = value.as<Conv>();
  return conv && conv->is_pixelwise() && conv->groups == 1 && !conv->integer && !value->origin.keeps_f32;
}

bool is_affine_layer(const Value& value) {
  return is_dense_layer(value) && value.as<Conv>()->activation.kind == Activation::Kind::none &&
         value.as<Conv>()->residual == Residual::none;
}

/// `weights` [outputs, depth, ...] times `other` [depth, columns, ...], in the given shape.
Tensor product_of(const Tensor& weights, const Tensor& other, const Shape& shape) {
  return Tensor::deferred({DType::f32, shape}, "product", {weights, other}, [shape](InputTensors sources) {
    Tensor product({DType::f32, shape});
    const int64_t depth = sources[1].shape()[0], columns = sources[1].count() / depth;
    const float *left = sources[0].values<float>().data(), *right = sources[1].values<float>().data();
    for (float *row = product.values<float>().data(), *end = row + product.count(); row < end; row += columns) {
      for (int64_t k = 0; k < depth; ++k) {
        const float factor = *left++;
        for (int64_t column = 0; column < columns; ++column) row[column] += factor * right[k * columns + column];
      }
    }
    return product;
  });
}

}  // namespace

Value split_mean(const Value& value, const Uses&) {
  constexpr int64_t kLongLane = 3000, kFewLanes = 1024, kMostPieces = 64;
  const auto* op = value.as<Reduce>();
  if (!op || (op->kind != Reduce::Kind::mean && op->kind != Reduce::Kind::norm) || value.rank() == kMaxRank ||
      value.type().count() > kFewLanes)
    return {};
  const Value& x = value->inputs[0];
  const int64_t length = x.shape()[op->axis];
  if (length < kLongLane || !TracedView::of(x).root.as<Conv>()) return {};
  int64_t pieces = kMostPieces;
  while (length % pieces != 0) --pieces;
  if (pieces < 4) return {};
  Shape split = x.shape(), means = value.shape();
  split[op->axis] /= pieces;
  split.insert(split.begin() + op->axis, pieces);
  means[op->axis] = pieces;
  return reduce(op->kind, reshape(reduce(op->kind, reshape(x, split), op->axis + 1), means), op->axis);
}

Value take_mean_early(const Value& value, const Uses& uses) {
  const auto* op = value.as<Reduce>();
  if (!op || op->kind != Reduce::Kind::mean || op->axis != value.rank() - 1 || !value->inputs[0].as<Reshape>())
    return {};
  Value wide = value->inputs[0];
  while (wide.as<Reshape>()) wide = wide->inputs[0];
  if (!is_affine_layer(wide)) return {};
  const Value& narrow = wide->inputs[0];
  const int64_t images = narrow.shape()[0], channels = narrow.shape()[1],
                pixels = narrow.shape()[2] * narrow.shape()[3];
  if (value->inputs[0].shape().back() != pixels || pixels == 1 || channels >= wide.shape()[1] ||
      wide.as<Conv>()->has_thin_input())
    return {};
  Value means = reduce(Reduce::Kind::mean, reshape(narrow, {images, channels, pixels}), 2);
  if (Value in_pieces = split_mean(means, uses)) means = std::move(in_pieces);
  return in_place_of(value, reshape(make_node(wide->op, {reshape(means, {images, channels, 1, 1})}), value.shape()));
}

Value compose_layers(const Value& value, const Uses& uses) {
  if (!is_dense_layer(value) || value.shape()[2] * value.shape()[3] != 1) return {};
  Value inner = value->inputs[0];
  while (inner.as<Reshape>() && uses.is_sole(inner)) inner = inner->inputs[0];
  if (!is_affine_layer(inner) || !uses.is_sole(inner) || inner.shape() != value->inputs[0].shape()) return {};
  const Conv &first = *inner.as<Conv>(), &second = *value.as<Conv>();
  // The product is then smaller than either, and quick to work out.
  constexpr int64_t kMostProducts = 1 << 27;
  if (std::max(first.input_channels(), second.output_channels()) >= first.output_channels() ||
      first.weights.count() * second.output_channels() > kMostProducts)
    return {};
  Conv both = second;
  both.weights = product_of(second.weights, first.weights, {second.output_channels(), first.input_channels(), 1, 1});
  both.bias =
      *(constant(product_of(second.weights, first.bias, second.bias.shape())) + constant(second.bias)).constant();
  std::vector<Value> inputs = value->inputs;
  inputs[0] = inner->inputs[0];
  return make_node(both, inputs);
}

}  // namespace anyfer
