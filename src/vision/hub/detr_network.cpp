// It computes what transformers' DetrForObjectDetection does for an image without padding. Layers are named after the
// checkpoint's modules, so that one in a profile or an error can be traced.

#include <cmath>
#include <numbers>

#include "core/error.hpp"
#include "vision/hub/default_model.hpp"

namespace anyfer {
namespace {

using Name = std::string;
using Ints = std::vector<int64_t>;

constexpr int64_t kSide = 800, kGrid = kSide / 32, kWidth = 256, kHeads = 8, kLayers = 6, kQueries = 100, kLogits = 92;
constexpr int kBlocksPerStage[] = {3, 4, 6, 3};
constexpr int kOperatorSet = 17;
constexpr float kEpsilon = 1e-5F;

/// [cells, width]: each cell's row, then its column, as interleaved sines and cosines.
Tensor sine_positions() {
  std::vector<float> codes;
  for (int64_t cell = 0; cell < kGrid * kGrid; ++cell) {
    for (const int64_t coordinate : {cell / kGrid, cell % kGrid}) {
      for (int pair = 0; pair < kWidth / 4; ++pair) {
        const double angle =
            2 * std::numbers::pi * (coordinate + 1) / (kGrid + 1e-6) / std::pow(10000, 4.0 * pair / kWidth);
        codes.insert(codes.end(), {static_cast<float>(std::sin(angle)), static_cast<float>(std::cos(angle))});
      }
    }
  }
  return Tensor::from_floats({kGrid * kGrid, kWidth}, codes);
}

/// A function takes the name of its module and returns that of its result.
class Builder {
 public:
  explicit Builder(const std::map<std::string, Tensor>& weights) : weights_(weights) {}

  Network build() {
    network_.inputs = {{"pixel_values", {DType::f32, {1, 3, kSide, kSide}}}};
    network_.outputs = {{"logits", {DType::f32, {1, kQueries, kLogits}}},
                        {"pred_boxes", {DType::f32, {1, kQueries, 4}}}};
    const Name features = conv("model.input_projection", resnet("model.backbone.conv_encoder.model", "pixel_values"));
    const Name positions = constant("model.position_embedding", sine_positions());
    Name x = transpose(reshape(features, {1, kWidth, kGrid * kGrid}), {0, 2, 1});
    for (int index = 0; index < kLayers; ++index) {
      const Name layer = text("model.encoder.layers.{}", index);
      x = feed_forward(layer, self_attend(layer, x, positions));
    }
    x = decoder(x, positions);
    node("logits", "Identity", {linear("class_labels_classifier", x)});
    for (int index = 0; index < 2; ++index) x = relu(linear(text("bbox_predictor.layers.{}", index), x));
    node("pred_boxes", "Sigmoid", {linear("bbox_predictor.layers.2", x)});
    return std::move(network_);
  }

 private:
  Name node(const Name& name, const char* type, std::vector<Name> inputs,
            std::map<std::string, Attribute> attributes = {}) {
    network_.layers.push_back({name, type, kOperatorSet, std::move(inputs), {name}, std::move(attributes)});
    return name;
  }

  Name constant(const Name& name, Tensor value) {
    return network_.constants.emplace(name, std::move(value)).first->first;
  }
  Name parameter(const Name& name) { return constant(name, weights_.at(name)); }
  Name relu(const Name& x) { return node(x + "/relu", "Relu", {x}); }
  Name transpose(const Name& x, const Ints& order) {
    return node(x + "/transpose", "Transpose", {x}, {{"perm", order}});
  }
  Name reshape(const Name& x, const Ints& shape) {
    return node(x + "/reshape", "Reshape", {x, constant(x + "/shape", Tensor::from_ints({std::ssize(shape)}, shape))});
  }

  /// A batch normalisation, if one is named, is folded into it.
  Name conv(const Name& name, const Name& x, const Name& norm = "", int64_t stride = 1) {
    const Shape& shape = weights_.at(name + ".weight").shape();
    std::vector<float> weight = weights_.at(name + ".weight").to_floats();
    std::vector<float> bias = weights_.at((norm.empty() ? name : norm) + ".bias").to_floats();
    const size_t per_channel = weight.size() / bias.size();
    for (size_t channel = 0; !norm.empty() && channel < bias.size(); ++channel) {
      const auto of = [&](const char* part) -> double { return weights_.at(norm + part).values<float>()[channel]; };
      const double scale = of(".weight") / std::sqrt(of(".running_var") + kEpsilon);
      for (float& value : std::span(weight).subspan(channel * per_channel, per_channel)) value *= scale;
      bias[channel] -= of(".running_mean") * scale;
    }
    return node(name, "Conv",
                {x, constant(name + ".weight", Tensor::from_floats(shape, weight)),
                 constant(name + ".bias", Tensor::from_floats({shape[0]}, bias))},
                {{"strides", Ints(2, stride)}, {"pads", Ints(4, shape[3] / 2)}});
  }

  Name linear(const Name& name, const Name& x, float scale = 1) {
    const Tensor& stored = weights_.at(name + ".weight");
    const int64_t outputs = stored.shape()[0], inputs = stored.shape()[1];
    std::vector<float> weight(stored.count()), bias = weights_.at(name + ".bias").to_floats();
    for (int64_t i = 0; i < stored.count(); ++i)
      weight[i % inputs * outputs + i / inputs] = scale * stored.values<float>()[i];
    for (float& value : bias) value *= scale;
    const Name product = node(name + "/product", "MatMul",
                              {x, constant(name + ".weight", Tensor::from_floats({inputs, outputs}, weight))});
    return node(name, "Add", {product, constant(name + ".bias", Tensor::from_floats({outputs}, bias))});
  }

  Name layer_norm(const Name& name, const Name& x) {
    return node(name, "LayerNormalization", {x, parameter(name + ".weight"), parameter(name + ".bias")},
                {{"epsilon", kEpsilon}});
  }

  Name bottleneck(const Name& name, Name x, int64_t stride) {
    Name y = relu(conv(name + ".conv1", x, name + ".bn1"));
    y = relu(conv(name + ".conv2", y, name + ".bn2", stride));
    y = conv(name + ".conv3", y, name + ".bn3");
    if (weights_.contains(name + ".downsample.0.weight"))
      x = conv(name + ".downsample.0", x, name + ".downsample.1", stride);
    return relu(node(name, "Add", {y, x}));
  }

  Name resnet(const Name& name, const Name& image) {
    Name x = node(name + ".maxpool", "MaxPool", {relu(conv(name + ".conv1", image, name + ".bn1", 2))},
                  {{"kernel_shape", Ints(2, 3)}, {"strides", Ints(2, 2)}, {"pads", Ints(4, 1)}});
    for (int stage = 0; stage < std::ssize(kBlocksPerStage); ++stage) {
      for (int block = 0; block < kBlocksPerStage[stage]; ++block) {
        x = bottleneck(text("{}.layer{}.{}", name, stage + 1, block), x, stage > 0 && block == 0 ? 2 : 1);
      }
    }
    return x;
  }

  Name attention(const Name& name, const Name& queries, const Name& keys, const Name& values) {
    constexpr int64_t kDepth = kWidth / kHeads;
    const auto split = [&](const Name& x, const Ints& order) {
      return transpose(reshape(x, {1, -1, kHeads, kDepth}), order);
    };
    // Scaling the queries, not the scores, keeps the product small in f16; in the weights it also costs nothing.
    const Name q = split(linear(name + ".q_proj", queries, 1 / std::sqrt(kDepth)), {0, 2, 1, 3});
    const Name k = split(linear(name + ".k_proj", keys), {0, 2, 3, 1});
    const Name v = split(linear(name + ".v_proj", values), {0, 2, 1, 3});
    const Name shares = node(name + "/softmax", "Softmax", {node(name + "/scores", "MatMul", {q, k})});
    const Name mixed = node(name + "/mixed", "MatMul", {shares, v});
    return linear(name + ".out_proj", reshape(transpose(mixed, {0, 2, 1, 3}), {1, -1, kWidth}));
  }

  Name add_and_norm(const Name& name, const Name& x, const Name& update) {
    return layer_norm(name, node(name + "/residual", "Add", {update, x}));
  }

  Name self_attend(const Name& layer, const Name& x, const Name& positions) {
    const Name placed = node(layer + ".self_attn/placed", "Add", {x, positions});
    return add_and_norm(layer + ".self_attn_layer_norm", x, attention(layer + ".self_attn", placed, placed, x));
  }

  Name feed_forward(const Name& layer, const Name& x) {
    return add_and_norm(layer + ".final_layer_norm", x, linear(layer + ".fc2", relu(linear(layer + ".fc1", x))));
  }

  Name decoder(const Name& memory, const Name& memory_positions) {
    const Name positions = parameter("model.query_position_embeddings.weight");
    const Name keys = node("model.decoder/keys", "Add", {memory, memory_positions});
    Name x = constant("model.decoder/start", Tensor({DType::f32, {1, kQueries, kWidth}}));
    for (int index = 0; index < kLayers; ++index) {
      const Name layer = text("model.decoder.layers.{}", index);
      x = self_attend(layer, x, positions);
      const Name queries = node(layer + ".encoder_attn/placed", "Add", {x, positions});
      const Name update = attention(layer + ".encoder_attn", queries, keys, memory);
      const Name mixed = add_and_norm(layer + ".encoder_attn_layer_norm", x, update);
      x = feed_forward(layer, mixed);
    }
    return layer_norm("model.decoder.layernorm", x);
  }

  const std::map<std::string, Tensor>& weights_;
  Network network_;
};

}  // namespace

Network build_detr(const std::map<std::string, Tensor>& weights) { return Builder(weights).build(); }

}  // namespace anyfer
