#include "support/chains.hpp"

#include <cmath>
#include <numeric>

#include "graph/builder.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

constexpr Activation kSilu{Activation::Kind::silu}, kRelu{Activation::Kind::clamp, 0, INFINITY};

// In a chain of bytes, all that may be joined or added has the first.
constexpr Quantisation kJoined{1.0F / 32, 21}, kInner{1.0F / 64, 18}, kFromZero{1.0F / 64};

Window centred(int64_t size, int64_t stride = 1) { return {size, stride, 1, size / 2, size / 2}; }

Value doubled(const Value& x) {
  const auto [images, channels, height, width] = std::tuple(x.shape()[0], x.shape()[1], x.shape()[2], x.shape()[3]);
  const Value single = reshape(x, {images, channels, height, 1, width, 1});
  return reshape(broadcast(single, {images, channels, height, 2, width, 2}), {images, channels, 2 * height, 2 * width});
}

Value halved(const Value& x) {
  return slice(slice(x, 2, 0, ceil_div(x.shape()[2], 2), 2), 3, 0, ceil_div(x.shape()[3], 2), 2);
}

class Blocks {
 public:
  Blocks(const MakeInput& input, bool is_bytes) : input_(input), is_bytes_(is_bytes) {}

  Value planes(const Shape& shape) { return rounded(input_(shape), {1.0F / 128, 127}); }

  /// Channels-last, as inner layers meet it.
  Value image(const Shape& shape) {
    const Value pixels = input_({shape[0], shape[2], shape[3], shape[1]});
    return transpose(rounded(pointwise(ScalarOp::neg, {pixels}), kJoined), {0, 3, 1, 2});
  }

  /// The weights do not magnify the rounding of the layers before, as the tolerance is for one layer's.
  Conv conv(const Value& x, int64_t outputs, Window window, int64_t groups = 1) {
    const int64_t inputs = x.shape()[1] / groups;
    const float scale = 1.5F / std::sqrt(static_cast<float>(inputs * window.size * window.size));
    Tensor weights = random_tensor({DType::f32, {outputs, inputs, window.size, window.size}}, ++seed_, scale);
    for (float& weight : weights.values<float>())
      weight = is_bytes_ ? std::rint(weight / scale * 127) * scale / 127 : weight;
    return {weights, random_tensor({DType::f32, {outputs}}, ++seed_), window, window, groups};
  }

  Value layer(const Value& x, int64_t outputs, Window window = {}, Activation activation = kSilu, int64_t groups = 1) {
    const Quantisation& to = activation.kind == Activation::Kind::clamp ? kFromZero
                             : window.size > 1                          ? kInner
                                                                        : kJoined;
    return rounded(activate(make_node(conv(x, outputs, window, groups), {x}), activation), to);
  }

  Value adding(const Value& x, const Value& residual, Window window, Activation activation) {
    return rounded(activate(make_node(conv(x, residual.shape()[1], window), {x}), activation) + residual, kJoined);
  }

  Value bottleneck(const Value& x, int64_t between) {
    return adding(layer(x, between, centred(3)), x, centred(3), kSilu);
  }

  /// The last `width` channels go through a bottleneck, and a 1x1 layer mixes its result with all the channels.
  Value mixed_bottleneck(const Shape& shape, int64_t width, int64_t between, int64_t outputs) {
    const Value x = image(shape);
    return layer(concat({x, bottleneck(slice(x, 1, shape[1] - width, width), between)}, 1), outputs);
  }

  Value nested_bottlenecks(const Shape& shape) {
    const int64_t width = shape[1];
    const Value x = image(shape), beside = image(shape), outer = image({shape[0], 4 * width, shape[2], shape[3]});
    const Value inner = layer(concat({bottleneck(bottleneck(x, width), width), beside}, 1), 2 * width);
    return layer(concat({outer, inner}, 1), 4 * width);
  }

  Value stem(const Shape& shape, int64_t width, int64_t outputs) {
    return layer(layer(layer(planes(shape), width, centred(3, 2)), 2 * width, centred(3, 2)), outputs);
  }

  /// It adds `shortcut` where that has the result's shape.
  Value separable(const Value& x, Window window, int64_t outputs, const Value& shortcut, int64_t group_width = 1) {
    const Value filtered = layer(x, x.shape()[1], window, kRelu, x.shape()[1] / group_width);
    const bool adds = shortcut.shape() == Shape{x.shape()[0], outputs, filtered.shape()[2], filtered.shape()[3]};
    return adds ? adding(filtered, shortcut, {}, {}) : layer(filtered, outputs, {}, {});
  }

  Value separable_stem(const Shape& shape, int64_t width, Activation activation) {
    const Value first = layer(planes(shape), width, centred(3, 2), activation);
    return separable(first, centred(3), 16, first);
  }

  Value inverted_residual(const Shape& shape, int64_t width, Window window, int64_t group_width = 1) {
    const Value x = image(shape);
    return separable(layer(x, width, {}, kRelu), window, 24, x, group_width);
  }

  Value pooled(const Value& x, int64_t outputs, Window window, Window pool, Activation activation = kRelu) {
    const Value result = make_node(Pool{Pool::Kind::max, pool, pool}, {layer(x, outputs, window, activation)});
    return is_bytes_ ? result : layer(transpose(result, {0, 1, 3, 2}), 8);  // That makes it f16, and stays outside.
  }

  /// A 1x1 layer of `other` and a new image with so many channels.
  Value joining(const Value& other, int64_t channels, bool is_first, int64_t outputs) {
    const Value x = image({other.shape()[0], channels, other.shape()[2], other.shape()[3]});
    return layer(is_first ? concat({other, x}, 1) : concat({x, other}, 1), outputs);
  }

  /// It keeps the last layer's result inside the network. The tests' tolerance is then two steps of bytes.
  Value finish(const Value& x) const {
    if (!is_bytes_) return pointwise(ScalarOp::neg, {x});
    return dequantise(transpose(quantise(x, last_), {0, 2, 3, 1}), {2.5e-3F, last_.zero_point});
  }

 private:
  Value rounded(const Value& x, const Quantisation& to) {
    last_ = to;
    return is_bytes_ ? dequantise(quantise(x, to), to) : x;
  }

  const MakeInput& input_;
  bool is_bytes_;
  Quantisation last_;
  unsigned seed_ = 100;
};

ChainCase chain(std::string name, size_t layers, Value (*build)(Blocks&)) {
  const bool is_bytes = name.ends_with("in bytes");
  return {std::move(name), layers, [=](const MakeInput& input) {
            Blocks blocks(input, is_bytes);
            return blocks.finish(build(blocks));
          }};
}

}  // namespace

std::vector<ChainCase> chain_cases() {
  return {
      chain("stem", 3, [](Blocks& b) { return b.stem({2, 3, 19, 36}, 16, 24); }),
      chain("wide stem", 3, [](Blocks& b) { return b.stem({1, 3, 18, 20}, 32, 64); }),
      chain("stem and pool", 2,
            [](Blocks& b) {
              return b.pooled(b.planes({1, 3, 21, 28}), 56, centred(7, 2), centred(3, 2),
                              {Activation::Kind::clamp, -1, 0});
            }),
      chain("separable stem", 3,
            [](Blocks& b) { return b.separable_stem({2, 3, 13, 20}, 16, {Activation::Kind::hard_swish}); }),
      chain("wide separable stem", 3, [](Blocks& b) { return b.separable_stem({1, 3, 16, 28}, 32, kRelu); }),
      chain("bottleneck", 2, [](Blocks& b) { return b.bottleneck(b.image({2, 24, 5, 9}), 32); }),
      chain("unpadded and dilated", 2,
            [](Blocks& b) { return b.layer(b.layer(b.image({1, 32, 11, 12}), 32, {3}), 32, {3, 1, 2, 0, 3}); }),
      chain("mixed 16", 3, [](Blocks& b) { return b.mixed_bottleneck({2, 32, 7, 11}, 16, 16, 32); }),
      chain("mixed 16 to 64", 3, [](Blocks& b) { return b.mixed_bottleneck({1, 32, 9, 10}, 16, 8, 56); }),
      chain("mixed 32", 3, [](Blocks& b) { return b.mixed_bottleneck({1, 64, 6, 9}, 32, 32, 64); }),
      chain("mixed 32 of 96", 3, [](Blocks& b) { return b.mixed_bottleneck({1, 96, 7, 7}, 32, 24, 64); }),
      chain("mixed 32 to 128", 3, [](Blocks& b) { return b.mixed_bottleneck({1, 64, 5, 11}, 32, 16, 128); }),
      chain("nested 16", 6, [](Blocks& b) { return b.nested_bottlenecks({1, 16, 7, 9}); }),
      chain("nested 32", 6, [](Blocks& b) { return b.nested_bottlenecks({1, 32, 3, 7}); }),
      chain("inverted 64", 3, [](Blocks& b) { return b.inverted_residual({2, 16, 9, 14}, 64, centred(3, 2)); }),
      chain("inverted 72", 3, [](Blocks& b) { return b.inverted_residual({1, 24, 8, 11}, 72, centred(3)); }),
      chain("inverted 96", 3, [](Blocks& b) { return b.inverted_residual({1, 8, 10, 9}, 96, centred(3, 2), 4); }),
      chain("inverted 144", 3, [](Blocks& b) { return b.inverted_residual({1, 24, 5, 7}, 144, centred(3)); }),
      chain("narrow head", 3,
            [](Blocks& b) {
              return b.layer(b.layer(b.layer(b.image({1, 72, 6, 9}), 16, centred(3)), 16, centred(3)), 8, {}, {});
            }),
      chain("strided and mixed", 2,
            [](Blocks& b) { return b.layer(b.layer(b.image({1, 32, 11, 14}), 64, centred(3, 2)), 64); }),
      chain("mixed linearly", 2,
            [](Blocks& b) { return b.layer(b.layer(b.image({1, 48, 5, 9}), 64, centred(3)), 56, {}, {}); }),
      chain("stem in bytes", 4, [](Blocks& b) { return b.stem({2, 3, 19, 36}, 16, 24); }),
      chain("stem and pool in bytes", 3,
            [](Blocks& b) { return b.pooled(b.planes({1, 3, 21, 28}), 64, centred(7, 2), centred(3, 2)); }),
      chain("bottleneck in bytes", 2, [](Blocks& b) { return b.bottleneck(b.image({2, 32, 5, 9}), 24); }),
      chain("wide bottleneck in bytes", 2, [](Blocks& b) { return b.bottleneck(b.image({1, 64, 5, 6}), 64); }),
      chain("mixed 16 in bytes", 3, [](Blocks& b) { return b.mixed_bottleneck({2, 32, 7, 11}, 16, 16, 32); }),
      chain("mixed 32 in bytes", 3, [](Blocks& b) { return b.mixed_bottleneck({1, 64, 6, 9}, 32, 32, 64); }),
      chain("mixed 32 of 96 in bytes", 3, [](Blocks& b) { return b.mixed_bottleneck({1, 96, 7, 7}, 32, 32, 56); }),
      chain("mixed 64 in bytes", 3, [](Blocks& b) { return b.mixed_bottleneck({1, 128, 3, 5}, 64, 64, 128); }),
      chain("inverted 96 in bytes", 3,
            [](Blocks& b) { return b.inverted_residual({1, 16, 10, 9}, 96, centred(3, 2)); }),
  };
}

std::vector<ChainCase> pooled_stem_cases() {
  return {
      chain("one whole strip", 2,
            [](Blocks& b) { return b.pooled(b.planes({2, 3, 45, 224}), 64, centred(7, 2), centred(3, 2)); }),
      chain("three strips of a pool that rounds up", 2,
            [](Blocks& b) { return b.pooled(b.planes({1, 3, 13, 449}), 24, {3, 2}, {3, 2, 1, 0, 1}, {}); }),
      chain("grey halves", 2,
            [](Blocks& b) {
              return b.pooled(pointwise(ScalarOp::neg, {b.planes({3, 1, 18, 231})}), 40, {6, 2, 1, 2, 3},
                              centred(3, 2));
            }),
      chain("two strips in bytes", 3,
            [](Blocks& b) { return b.pooled(b.planes({2, 3, 10, 226}), 48, centred(7, 2), {3, 2}); }),
  };
}

std::vector<ChainCase> joined_cases() {
  return {
      chain("shortcut", 2, [](Blocks& b) { return b.joining(halved(b.image({3, 88, 13, 9})), 64, false, 248); }),
      chain("shortcut in bytes", 2,
            [](Blocks& b) { return b.joining(halved(b.image({2, 160, 14, 14})), 128, false, 64); }),
      chain("neck", 2, [](Blocks& b) { return b.joining(doubled(b.layer(b.image({1, 8, 5, 7}), 32)), 24, true, 64); }),
      chain("neck in bytes", 2,
            [](Blocks& b) { return b.joining(doubled(b.layer(b.image({3, 16, 5, 6}), 128)), 48, true, 64); }),
      chain("other neck in bytes", 2,
            [](Blocks& b) { return b.joining(doubled(b.layer(b.image({1, 16, 2, 21}), 16)), 64, false, 32); }),
  };
}

std::vector<Value> decoded(const std::vector<Value>& boxes, const std::vector<Value>& scores) {
  constexpr int64_t kBins = 16;
  const int64_t batch = boxes[0].shape()[0], bins = boxes[0].shape()[1], classes = scores[0].shape()[1];
  std::vector<Value> levels;
  for (size_t i = 0; i < boxes.size(); ++i) {
    const int64_t anchors = boxes[i].shape()[2] * boxes[i].shape()[3];
    levels.push_back(reshape(concat({boxes[i], scores[i]}, 1), {batch, bins + classes, anchors}));
  }
  const Value all = concat(levels, 2);
  const Value sides = reshape(slice(all, 1, 0, bins), {batch, bins / kBins, kBins, all.shape()[2]});
  std::vector<float> values(kBins);
  std::iota(values.begin(), values.end(), 0);
  return {make_node(Expectation{1, Tensor::from_floats({kBins}, values)}, {transpose(sides, {0, 2, 1, 3})}),
          pointwise(ScalarOp::sigmoid, {slice(all, 1, bins, classes)})};
}

}  // namespace anyfer::testing
