#include "backends/cuda/offers/conv/integers.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "backends/cuda/params/conv_tiling.hpp"
#include "backends/operands.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

Rounding rounding_if(const std::optional<Quantisation>& bytes) { return bytes ? rounding_of(*bytes) : Rounding(); }

/// The rounding that takes the activation's result as it is, if that is a clamp.
Rounding Requantisation::* rounding_of_clamp(const Conv& conv) {
  if (!conv.integer || conv.activation.kind != Activation::Kind::clamp) return nullptr;
  if (conv.integer->activated) return &Requantisation::activated;
  return conv.integer->output && conv.residual != Residual::after_activation ? &Requantisation::output : nullptr;
}

/// For a convolution that rounds its sums.
QuickForm::Kind lookup_kind_of(const Conv& conv, const Requantisation& integer) {
  using enum QuickForm::Kind;
  if (conv.residual == Residual::none) return integer.output.exists() ? looked_up : looked_up_halves;
  return conv.residual == Residual::after_activation && integer.activated.exists() ? looked_up_residual : none;
}

QuickForm::Kind quick_kind_of(const Conv& conv, const Requantisation& integer) {
  using enum QuickForm::Kind;
  const bool adds = conv.residual != Residual::none;
  const bool only_saturates = integer.output.exists() && integer.output.high - integer.output.low == UINT8_MAX;
  const Activation::Kind activation = activation_of(conv).kind;
  const bool adds_bytes_first = conv.residual == Residual::before_activation && integer.residual.exists();
  const bool at_most_clamps = activation == Activation::Kind::none || activation == Activation::Kind::clamp;
  const bool only_clamps = !adds && !integer.sums.exists() && conv.activation.kind == Activation::Kind::clamp;
  if (!integer.output.exists() && at_most_clamps && (adds_bytes_first || only_clamps)) return clamped_halves;
  if (adds && (!only_saturates || !integer.residual.exists() || integer.residual.flip != 0)) return none;
  if (integer.sums.exists() && lookup_kind_of(conv, integer) != none) return lookup_kind_of(conv, integer);

  const bool is_silu = activation == Activation::Kind::silu;
  if ((!is_silu && activation != Activation::Kind::none) || integer.gate.exists() || integer.activated.exists())
    return none;
  if (!integer.output.exists()) return is_silu ? silu_halves : linear_halves;
  if (!only_saturates) return none;
  if (integer.sums.exists()) return is_silu ? none : rounded_residual;
  if (!is_silu) return adds ? linear_residual : linear;
  return !adds ? silu : conv.residual == Residual::after_activation ? silu_residual : none;
}

Borders::Axis border_axis(const Window& window) {
  const auto taps = [&](int64_t pad) {
    return static_cast<int>(std::min(ceil_div(pad, window.dilation), window.size));
  };
  return {Divisor::of(window.dilation), static_cast<int>(window.extent()), taps(window.pad_begin),
          taps(window.pad_end)};
}

bool is_outside(const Borders::Axis& axis, int border, int64_t tap, int64_t taps) {
  return tap < border / (axis.after + 1) || tap >= taps - border % (axis.after + 1);
}

struct SummedFilter {
  std::vector<int16_t> weights;
  double scale;

  SummedFilter(const Conv& conv, int64_t channel)
      : weights(conv.integer_filter(channel)), scale(conv.integer->weight_scales.values<float>()[channel]) {
    if (std::ranges::max(weights) <= INT8_MAX) return;
    for (int16_t& weight : weights) weight = static_cast<int16_t>(-weight);
    scale = -scale;
  }
};

Tensor fill_table(Tensor table, const Conv& conv, int paired_columns, int zero_point, const Borders& borders) {
  const int64_t outputs = conv.output_channels() / conv.groups, taps = conv.y.size * conv.x.size,
                row = table.shape()[1];
  for (int64_t place = 0; place < row; ++place) {
    int64_t output = place % (row / conv.groups);
    if (paired_columns > 0) output += paired_channel(paired_columns, output % paired_columns) - output % paired_columns;
    if (output >= outputs) continue;
    const int64_t channel = place / (row / conv.groups) * outputs + output;
    const SummedFilter filter(conv, channel);
    std::vector<int> shares(taps);  // Of the zero point in a sum, for each tap.
    for (size_t first = 0; first < filter.weights.size(); first += taps) {
      for (int64_t tap = 0; tap < taps; ++tap) shares[tap] += zero_point * filter.weights[first + tap];
    }
    const double unit = filter.scale * conv.integer->input.scale;
    float* column = &table.values<float>()[place];
    column[0] =
        static_cast<float>(conv.bias.values<float>()[channel] - unit * std::reduce(shares.begin(), shares.end()));
    column[row] = static_cast<float>(unit);
    for (int border = 1; border < borders.classes; ++border) {
      int start = 0;
      for (int64_t tap = 0; tap < taps; ++tap) {
        if (is_outside(borders.y, border / borders.x.classes(), tap / conv.x.size, conv.y.size) ||
            is_outside(borders.x, border % borders.x.classes(), tap % conv.x.size, conv.x.size))
          start += shares[tap];
      }
      column[(1 + border) * row] = std::bit_cast<float>(start);
    }
  }
  return table;
}

}  // namespace

Rounding rounding_of(const Quantisation& bytes) {
  const int zero_point = bytes.zero_point - bytes.lowest();
  return {bytes.scale,
          1 / bytes.scale,
          kRounder - static_cast<float>(zero_point),
          kRounder + static_cast<float>(UINT8_MAX - zero_point),
          static_cast<uint32_t>(zero_point),
          Rounding::of_integers(bytes.dtype).flip};
}

Rounding rounding_for_pools(DType dtype) { return rounding_of({1, dtype == DType::i8 ? INT8_MIN : 0, dtype}); }

Requantisation requantisation_of(const Conv& conv) {
  if (!conv.integer) return {};
  const IntegerConv& it = *conv.integer;
  Requantisation integer{.input = rounding_of(it.input),
                         .residual = rounding_if(it.residual),
                         .sums = rounding_if(it.sums),
                         .gate = rounding_if(it.gate),
                         .gated = rounding_if(it.gated),
                         .activated = rounding_if(it.activated),
                         .output = rounding_if(it.output),
                         .channels = static_cast<int>(conv.output_channels())};
  if (const auto member = rounding_of_clamp(conv)) {
    const Rounding whole = integer.*member;
    (integer.*member).low = whole.rounder_plus_steps(conv.activation.alpha);
    (integer.*member).high = whole.rounder_plus_steps(conv.activation.beta);
  }
  return integer;
}

Activation activation_of(const Conv& conv) { return rounding_of_clamp(conv) ? Activation() : conv.activation; }

QuickForm quick_form_of(const Conv& conv, const Epilogue& epilogue) {
  using enum QuickForm::Kind;
  if (!conv.integer || !epilogue.is_vectorised) return {};
  const Requantisation integer = requantisation_of(conv);
  const QuickForm::Kind kind = quick_kind_of(conv, integer);
  if (kind == none || (QuickForm::gives_halves(kind) && kind != looked_up_halves))
    return {kind, kind == silu_halves ? 0.5F : 1};

  const ByteLine output = ByteLine::to(integer.output);
  const double residual_gain = double{integer.residual.scale} * output.gain;
  double table_gain = 0.5, table_offset = 0, gain = output.gain;
  double offset = output.offset - residual_gain * integer.residual.zero_point;
  if (kind == linear || kind == linear_residual) table_gain = gain, table_offset = offset;
  if (integer.sums.exists()) {
    const ByteLine sums = ByteLine::to(integer.sums);
    table_gain = sums.gain, table_offset = sums.offset;
    const double step_gain = double{std::copysign(integer.sums.scale, sums.gain)} * output.gain;
    if (kind == rounded_residual) gain = step_gain / QuickForm::kTiny, offset -= step_gain * sums.offset;
    if (kind == looked_up_residual) gain *= integer.activated.scale;
  }
  const auto narrow = [](double number) { return static_cast<float>(number); };
  return {kind,         narrow(table_gain), narrow(table_offset),
          narrow(gain), narrow(offset),     narrow(residual_gain / QuickForm::kTiny),
          output.flip};
}

Tensor quick_lookup(const Conv& conv) {
  using enum QuickForm::Kind;
  const QuickForm::Kind kind = quick_form_of(conv, {.is_vectorised = true}).kind;
  if (!QuickForm::looks_up(kind)) return {};
  const IntegerConv& integer = *conv.integer;
  const ByteLine line = ByteLine::to(rounding_of(*integer.sums));
  Tensor lookup({DType::u16, {UINT8_MAX + 1}});
  for (int byte = 0; byte <= UINT8_MAX; ++byte) {
    const float steps = std::copysign(1.0F, line.gain) * (static_cast<float>(byte) - line.offset);
    const float x = conv.activated(steps * integer.sums->scale);
    const auto half = static_cast<Half>(kind == looked_up_residual ? std::rint(x / integer.activated->scale) : x);
    lookup.values<uint16_t>()[byte] =
        kind == looked_up ? static_cast<uint8_t>(integer.output->quantise(x)) : std::bit_cast<uint16_t>(half);
  }
  return lookup;
}

bool suits_pairs(const Step& step, const QuickForm& form, int warp_columns) {
  if (!QuickForm::is_paired(form.kind) || warp_columns < 64) return true;
  const auto has_vectors = [](const Operand& image) { return has_runs(image.view, 1, kVectorBytes); };
  return step.output.shape()[1] / step.as<Conv>()->groups % kVectorBytes == 0 && has_vectors(step.output) &&
         std::ranges::all_of(std::span(step.inputs).subspan(1), has_vectors);
}

int64_t border_classes(const Conv& conv) {
  return conv.integer->input.zero_point == 0 ? 1
                                             : int64_t{border_axis(conv.y).classes()} * border_axis(conv.x).classes();
}

Borders borders_of(const Conv& conv) {
  return {border_axis(conv.y), border_axis(conv.x), static_cast<int>(border_classes(conv))};
}

Tensor summed_weights(const Conv& conv) {
  if (!conv.integer) return conv.weights;
  Tensor weights(conv.weights.type());
  auto next = weights.values<float>().begin();
  for (int64_t channel = 0; channel < conv.output_channels(); ++channel)
    next = std::ranges::copy(SummedFilter(conv, channel).weights, next).out;
  return weights;
}

bool has_two_parts(const Conv& conv) {
  return conv.integer && std::ranges::any_of(conv.filter_summaries(), [](const FilterSummary& filter) {
           return std::max(-filter.lowest, filter.highest) > -INT8_MIN;
         });
}

Tensor byte_parts(const Conv& conv) {
  const int64_t count = conv.weights.count(), depth = count / conv.output_channels();
  const bool has_two = has_two_parts(conv);
  Tensor parts({DType::i8, {has_two ? 2 : 1, count}});
  for (int64_t channel = 0; channel < conv.output_channels(); ++channel) {
    const SummedFilter filter(conv, channel);
    int8_t* first = &parts.values<int8_t>()[channel * depth];
    for (int64_t i = 0; i < depth; ++i) first[i] = static_cast<int8_t>(std::max<int16_t>(filter.weights[i], INT8_MIN));
    for (int64_t i = 0; has_two && i < depth; ++i) first[count + i] = static_cast<int8_t>(filter.weights[i] - first[i]);
  }
  return parts;
}

Tensor requantisation_table(const Conv& conv, int tile_columns, int paired_columns, bool sums_bytes,
                            const Borders& borders) {
  const Quantisation& input = conv.integer->input;
  const int zero_point = sums_bytes ? input.zero_point - input.lowest() : 0;
  const int64_t group_columns = round_up(conv.output_channels() / conv.groups, tile_columns);
  const TensorType type{DType::f32, {1 + borders.classes, conv.groups * group_columns}};
  return Tensor::deferred(type,
                          text("requantisation {} {} {} {} {} {} {} {}", conv.groups, paired_columns, input.scale,
                               zero_point, borders.y.before, borders.y.after, borders.x.before, borders.x.after),
                          {conv.weights, conv.bias, conv.integer->weight_scales}, [=](InputTensors) {
                            return fill_table(Tensor(type), conv, paired_columns, zero_point, borders);
                          });
}

}  // namespace anyfer::cuda
