#include "graph/primitives/windows.hpp"

#include <algorithm>
#include <numeric>

#include "core/error.hpp"

namespace anyfer {
namespace {

Shape windowed_shape(const TensorType& image, const Window& y, const Window& x, bool takes_bytes) {
  if (image.rank() != 4 || !(is_float(image.dtype) || (takes_bytes && is_byte(image.dtype))))
    fail("{} is not a batch of float images", to_string(image));
  return {image.shape[0], image.shape[1], y.output_length(image.shape[2]), x.output_length(image.shape[3])};
}

/// Calls visit(tap, value) for each tap of the window at output (row, column) that lies inside one channel's plane.
template <class Visit>
void for_each_tap(const Tensor& image, int64_t plane, const Window& y, const Window& x, int64_t row, int64_t column,
                  const Visit& visit) {
  const int64_t height = image.shape()[2], width = image.shape()[3];
  const float* pixels = image.values<float>().data() + plane * height * width;
  for (int64_t ky = 0; ky < y.size; ++ky) {
    for (int64_t kx = 0; kx < x.size; ++kx) {
      const int64_t iy = y.input_index(row, ky), ix = x.input_index(column, kx);
      if (iy >= 0 && iy < height && ix >= 0 && ix < width) visit(ky * x.size + kx, pixels[iy * width + ix]);
    }
  }
}

/// Fills an image with compute(flat index, batch, channel, row, column).
template <class Compute>
Tensor generate_image(const Shape& shape, const Compute& compute) {
  Tensor result({DType::f32, shape});
  const int64_t plane = shape[2] * shape[3];
  for (int64_t i = 0; i < result.count(); ++i) {
    result.values<float>()[i] =
        compute(i, i / plane / shape[1], i / plane % shape[1], i % plane / shape[3], i % shape[3]);
  }
  return result;
}

Tensor integer_reference(const Conv& conv, InputTensors inputs, const TensorType& output) {
  const IntegerConv& integer = *conv.integer;
  const auto rounded = [](const std::optional<Quantisation>& to, float x) { return to ? to->rounded(x) : x; };
  const Tensor image = inputs[0].converted(DType::f32);
  const Tensor residual =
      integer.residual ? Dequantise{*integer.residual}.reference(inputs.subspan(1), {}) : inputs.back();
  const int64_t group_inputs = conv.weights.shape()[1], group_outputs = conv.output_channels() / conv.groups;
  std::vector<std::vector<int16_t>> filters(conv.output_channels());
  for (size_t channel = 0; channel < filters.size(); ++channel) filters[channel] = conv.integer_filter(channel);

  const Tensor result =
      generate_image(output.shape, [&](int64_t i, int64_t batch, int64_t channel, int64_t row, int64_t column) {
        int64_t sum = 0;
        for (int64_t c = 0; c < group_inputs; ++c) {
          const int16_t* filter = &filters[channel][c * conv.y.size * conv.x.size];
          const int64_t plane = batch * conv.input_channels() + channel / group_outputs * group_inputs + c;
          for_each_tap(image, plane, conv.y, conv.x, row, column, [&](int64_t tap, float byte) {
            sum += (static_cast<int64_t>(byte) - integer.input.zero_point) * filter[tap];
          });
        }
        const double unit = 1.0 * integer.input.scale * integer.weight_scales.values<float>()[channel];
        float x = rounded(integer.sums, static_cast<float>(sum * unit + conv.bias.values<float>()[channel]));
        if (conv.residual == Residual::before_activation) x += residual.values<float>()[i];
        x = conv.activated(x);
        return conv.residual == Residual::after_activation ? x + residual.values<float>()[i] : x;
      });
  return integer.output ? Quantise{*integer.output}.reference({&result, 1}, output) : result;
}

}  // namespace

int64_t Window::output_length(int64_t input_length) const {
  constexpr int64_t kLimit = 32767;  // Keeps the products of these within 32 bits.
  if (std::min({size, stride, dilation}) < 1 || std::min(pad_begin, pad_end) < 0 ||
      std::max({size, stride, dilation, pad_begin, pad_end}) > kLimit) {
    fail("a window of size {}, stride {}, dilation {} and padding {}, {} is outside the range up to {}", size, stride,
         dilation, pad_begin, pad_end, kLimit);
  }
  const int64_t padded = input_length + pad_begin + pad_end;
  if (padded < extent()) fail("a window of {} does not fit in a padded input of {}", extent(), padded);
  return (padded - extent()) / stride + 1;
}

TensorType Conv::infer(InputTypes inputs) const {
  Shape shape = windowed_shape(inputs[0], y, x, integer.has_value());
  const Shape& filter = weights.shape();
  if (filter.size() != 4 || filter[2] != y.size || filter[3] != x.size || weights.count() == 0 || groups < 1 ||
      filter[0] % groups != 0 || bias.shape() != Shape{filter[0]}) {
    fail("weights {} and bias {} do not make a {}x{} convolution in {} groups", to_string(filter),
         to_string(bias.shape()), y.size, x.size, groups);
  }
  if (shape[1] != input_channels()) {
    fail("the input {} has {} channels, but the weights {} with group = {} expect {}", to_string(inputs[0]), shape[1],
         to_string(filter), groups, input_channels());
  }
  shape[1] = output_channels();
  if (inputs.size() != (residual == Residual::none ? 1 : 2) || (inputs.size() == 2 && inputs[1].shape != shape)) {
    fail("the residual does not match the output {}", to_string(shape));
  }
  if (!integer && weights.dtype() != DType::f32) fail("the weights {} are not floats", to_string(weights.type()));
  if (!integer) return {DType::f32, shape};
  if (inputs[0].dtype != integer->input.dtype || integer->weight_scales.shape() != bias.shape() ||
      (integer->residual && inputs.back().dtype != integer->residual->dtype)) {
    fail("the quantisation does not match the input {} and the weights {}", to_string(inputs[0]), to_string(filter));
  }
  return {integer->output ? integer->output->dtype : DType::f32, shape};
}

float Conv::activated(float x) const {
  const IntegerConv& it = *integer;
  const float gated = it.gated ? it.gated->rounded(x) : x;
  const float y = it.gate ? gated * it.gate->rounded(evaluate_float(ScalarOp::sigmoid, x, 0)) : activation(x);
  return it.activated ? it.activated->rounded(y) : y;
}

std::vector<int16_t> Conv::integer_filter(int64_t channel) const {
  std::vector<int16_t> filter(weights.count() / output_channels());
  const float scale = integer->weight_scales.values<float>()[channel];
  if (scale == 0) return filter;
  const float* from = weights.values<float>().data() + channel * filter.size();
  for (size_t i = 0; i < filter.size(); ++i) filter[i] = static_cast<int16_t>(from[i] / scale + 256.5F) - 256;
  return filter;
}

std::vector<FilterSummary> Conv::filter_summaries() const {
  const auto [high, low] = integer->weight_scales.fingerprint();
  const Tensor table = weights.summary(text("filters in steps of {:x} {:x}", high, low), [&] {
    std::vector<FilterSummary> rows;
    for (int64_t channel = 0; channel < output_channels(); ++channel) {
      const std::vector<int16_t> filter = integer_filter(channel);
      const auto [lowest, highest] = std::ranges::minmax(filter);
      rows.push_back({lowest, highest, std::accumulate(filter.begin(), filter.end(), 0)});
    }
    return Tensor::from_bytes({DType::i32, {output_channels(), 3}}, std::as_bytes(std::span(rows)));
  });
  const auto* first = reinterpret_cast<const FilterSummary*>(table.bytes().data());
  return {first, first + output_channels()};
}

bool Conv::has_shifted_filters() const {
  return std::ranges::any_of(filter_summaries(), [](const FilterSummary& filter) { return filter.shift() != 0; });
}

Tensor Conv::reference(InputTensors inputs, const TensorType& output) const {
  if (integer) return integer_reference(*this, inputs, output);
  const int64_t group_inputs = weights.shape()[1], group_outputs = output_channels() / groups;
  return generate_image(output.shape, [&](int64_t i, int64_t batch, int64_t channel, int64_t row, int64_t column) {
    double sum = bias.values<float>()[channel];
    for (int64_t c = 0; c < group_inputs; ++c) {
      const float* filter = weights.values<float>().data() + (channel * group_inputs + c) * y.size * x.size;
      const int64_t plane = batch * input_channels() + channel / group_outputs * group_inputs + c;
      for_each_tap(inputs[0], plane, y, x, row, column, [&](int64_t tap, double value) { sum += value * filter[tap]; });
    }
    if (residual == Residual::before_activation) sum += inputs[1].values<float>()[i];
    const float activated = activation(static_cast<float>(sum));
    return residual == Residual::after_activation ? activated + inputs[1].values<float>()[i] : activated;
  });
}

TensorType Pool::infer(InputTypes inputs) const {
  return {is_byte(inputs[0].dtype) ? inputs[0].dtype : DType::f32, windowed_shape(inputs[0], y, x, kind == Kind::max)};
}

Tensor Pool::reference(InputTensors inputs, const TensorType& output) const {
  const Tensor image = inputs[0].converted(DType::f32);
  return generate_image(output.shape, [&](int64_t, int64_t batch, int64_t channel, int64_t row, int64_t column) {
    double sum = 0, largest = -INFINITY;
    int64_t taps = 0;
    for_each_tap(image, batch * output.shape[1] + channel, y, x, row, column, [&](int64_t, double value) {
      sum += value;
      largest = std::max(largest, value);
      ++taps;
    });
    return static_cast<float>(kind == Kind::max ? largest : sum / std::max<int64_t>(taps, 1));
  });
}

}  // namespace anyfer
