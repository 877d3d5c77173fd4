// A depthwise layer's results may vary little about a large mean. The batch norm that is folded into the next layer
// then takes the mean out and magnifies the rest, with all that was lost in rounding it to f16. So the mean is
// subtracted before the rounding, as a residual, and the next layer's bias makes up for it.

#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "passes/optimise.hpp"
#include "passes/origins.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

/// Normalised layers give numbers of about 1, so a bias of this size is there to cancel a mean.
constexpr double kLargeBias = 8;

double root_mean_square(std::span<const float> numbers) {
  return std::sqrt(std::inner_product(numbers.begin(), numbers.end(), numbers.begin(), 0.0) / std::ssize(numbers));
}

/// What the layer gives where its taps cancel, which is a guess at its mean. f16 holds these exactly.
Tensor resting_values(const Conv& conv) {
  std::vector<float> values = conv.bias.to_floats();
  for (float& value : values) value = static_cast<Half>(conv.activation(value));
  return Tensor::from_floats({1, conv.output_channels(), 1, 1}, values);
}

/// The bias with which a 1x1 layer gives the same results, once `centres` are subtracted from its input.
Tensor centred_bias(const Conv& conv, const Tensor& centres) {
  const Fingerprint of_bias = conv.bias.fingerprint(), of_centres = centres.fingerprint();
  const std::string question = text("centred {} {} {} {}", of_bias[0], of_bias[1], of_centres[0], of_centres[1]);
  return conv.weights.summary(question, [&] {
    std::vector<float> bias = conv.bias.to_floats();
    const float* filter = conv.weights.values<float>().data();
    for (float& number : bias) {
      number = std::inner_product(filter, filter + centres.count(), centres.values<float>().begin(), double{number});
      filter += centres.count();
    }
    return Tensor::from_floats(conv.bias.shape(), bias);
  });
}

// conv(depthwise(x), b) -> conv(depthwise(x) - c, b + w c)
Value centre_input(const Value& value, const Uses& uses) {
  const auto* reader = value.as<Conv>();
  if (!reader || !reader->is_pixelwise() || reader->groups != 1 || reader->integer) return {};
  const Value& image = value->inputs[0];
  const auto* writer = image.as<Conv>();
  if (!writer || !writer->is_depthwise() || writer->integer || writer->residual != Residual::none ||
      !uses.is_sole(image))
    return {};
  const double bias_size = root_mean_square(reader->bias.values<float>());
  if (!(bias_size > kLargeBias)) return {};
  const Tensor centres = resting_values(*writer);
  Conv second = *reader;
  second.bias = centred_bias(*reader, centres);
  // The guess is good if it explains most of the bias.
  if (!(root_mean_square(second.bias.values<float>()) < bias_size / 3)) return {};

  Conv first = *writer;
  first.residual = Residual::after_activation;
  std::vector<Value> inputs = value->inputs;
  inputs[0] = make_node(first, {image->inputs[0], broadcast(constant(centres) * scalar(-1), image.shape())});
  name_new_nodes(inputs[0], image->layer);
  copy_origin(inputs[0], image);
  return in_place_of(value, make_node(second, inputs));
}

}  // namespace

Graph centre_images(Graph graph) { return rewrite(std::move(graph), {centre_input}); }

}  // namespace anyfer
