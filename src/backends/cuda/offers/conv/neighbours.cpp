#include "backends/cuda/offers/conv/neighbours.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cuda/offers/operands.hpp"

namespace anyfer::cuda {
namespace {

/// An operand of the shape of `from` in that of `image`, where those two views have the same elements.
std::optional<Operand> seen_as(const Operand& operand, const View& from, const View& image) {
  const Transpose to_memory{image.axis_order()};
  const std::optional<View> ordered =
      operand.view.transposed(from.axis_order()).reshaped(image.transposed(to_memory.permutation).shape);
  if (!ordered || std::ranges::min(ordered->strides) < 0) return {};
  return Operand{operand.dtype, ordered->transposed(to_memory.inverse().permutation), operand.storage};
}

/// A program that is max(a * b * factor + addend, 0), or less than that. The terms are among its inputs.
struct ScaledSum {
  int a = 0, b = 0, addend = -1;
  float factor = 1;
  bool has_floor = false;
};

std::optional<ScaledSum> scaled_sum_of(const Step& step) {
  using enum ScalarOp;
  const std::vector<Instruction>& program = step.as<Pointwise>()->program;
  const int inputs = static_cast<int>(step.inputs.size());
  if (!step.as<Pointwise>()->is_all_float()) return {};
  ScaledSum form;
  int last = -1;  // The slot of the result so far.
  for (int slot = inputs; const Instruction& each : program) {
    if (++slot; each.op == literal) continue;
    const int left = each.operands[0], right = each.operands[1], other = left == last ? right : left;
    if (arity(each.op) != 2 || form.has_floor || (last >= 0 && (left == last) == (right == last))) return {};
    const bool is_literal = other >= inputs && program[other - inputs].op == literal;
    if (last < 0) {
      if (each.op != mul || std::max(left, right) >= inputs) return {};
      form.a = left, form.b = right;
    } else if (each.op == mul && is_literal && form.addend < 0) {
      form.factor *= program[other - inputs].literal;
    } else if (each.op == add && other < inputs && form.addend < 0) {
      form.addend = other;
    } else if (each.op == max && is_literal && program[other - inputs].literal == 0) {
      form.has_floor = true;
    } else {
      return {};
    }
    last = slot - 1;
  }
  return last == inputs + std::ssize(program) - 1 ? std::optional(form) : std::nullopt;
}

/// If it is the same for all pixels of an image, and can be read in vectors.
std::optional<ChannelNumbers> channel_numbers(const std::optional<Operand>& operand) {
  if (!operand || (operand->dtype != DType::f16 && operand->dtype != DType::f32)) return {};
  const View& view = operand->view;
  if (stride_of(view, 2) != 0 || stride_of(view, 3) != 0 || !has_runs(view, 1, kVectorBytes / size_of(operand->dtype)))
    return {};
  return ChannelNumbers{nullptr, stride_of(view, 0), operand->dtype};
}

/// For a pair that scales or is gated.
std::optional<ConvWithNeighbour> with_images(ConvWithNeighbour found) {
  const Shape& shape = found.conv.output.shape();
  found.params.image_pixels = Divisor::of(shape[2] * shape[3]);
  found.params.last_image = static_cast<int>(shape[0]) - 1;
  if (shape[0] > 1 && shape[2] * shape[3] < kFewestScaledPixels) return {};
  return found;
}

/// The convolution, reading one of the first step's inputs.
std::optional<ConvWithNeighbour> opened(NeighbourKind kind, const Step& first, const Step& conv, int input) {
  const std::optional<Operand> image = seen_as(first.inputs[input], first.output.view, conv.inputs[0].view);
  if (!image || !has_channel_vectors(*image) || first.output.dtype != DType::f16) return {};
  ConvWithNeighbour found{.kind = kind, .conv = conv, .image = input};
  found.conv.inputs[0] = *image;
  if (conv.inputs.size() > 1) found.residual = static_cast<int>(first.inputs.size());
  return found;
}

std::optional<ConvWithNeighbour> match_normalising(const Step& first, const Step& conv) {
  const Normalise& op = *first.as<Normalise>();
  if (op.activation.kind != Activation::Kind::none || !first.output.view.is_contiguous_along(op.axis) ||
      op.scale.count() != conv.inputs[0].shape()[1])
    return {};
  std::optional<ConvWithNeighbour> found = opened(NeighbourKind::normalising, first, conv, 0);
  float largest = 1;
  for (const float scale : op.scale.values<float>()) largest = std::max(largest, std::abs(scale));
  if (!found || !std::isfinite(2 * largest)) return {};
  found->params.epsilon = op.epsilon;
  found->params.factor = std::exp2(std::ceil(std::log2(largest)));  // So no weight grows beyond f16.
  return found;
}

std::optional<ConvWithNeighbour> match_scaling(const Step& first, const Step& conv) {
  std::optional<ScaledSum> form = scaled_sum_of(first);
  if (!form || form->factor != 1) return {};
  const auto numbers_of = [&](int input) {
    return channel_numbers(seen_as(first.inputs[input], first.output.view, conv.inputs[0].view));
  };
  if (!numbers_of(form->b)) std::swap(form->a, form->b);
  const auto scale = numbers_of(form->b), shift = form->addend < 0 ? ChannelNumbers() : numbers_of(form->addend);
  std::optional<ConvWithNeighbour> found = opened(NeighbourKind::scaling, first, conv, form->a);
  if (!found || !scale || !shift) return {};
  found->scale = form->b, found->params.scale = *scale;
  found->shift = form->addend, found->params.shift = *shift;
  found->params.has_floor = form->has_floor;
  return with_images(*found);
}

std::optional<ConvWithNeighbour> match_gated(const Step& conv, const Step& last) {
  Conv op = *conv.as<Conv>();
  const std::optional<ScaledSum> form = scaled_sum_of(last);
  const int sums =
      static_cast<int>(std::ranges::find(last.inputs, conv.output.storage, &Operand::storage) - last.inputs.begin());
  if (!form || op.activation.kind != Activation::Kind::none || op.residual != Residual::none ||
      (form->a == sums) == (form->b == sums) || form->addend == sums)
    return {};
  const auto as_image = [&](const Operand& operand) {
    return seen_as(operand, last.inputs[sums].view, conv.output.view);
  };
  const auto among_all = [&](int input) { return input < sums ? input + 1 : input; };
  const int gate = form->a == sums ? form->b : form->a;
  const std::optional<ChannelNumbers> scale = channel_numbers(as_image(last.inputs[gate]));
  const std::optional<Operand> output = as_image(last.output);
  if (!scale || scale->dtype != DType::f16 || !output) return {};

  ConvWithNeighbour found{NeighbourKind::gated, conv, {.factor = form->factor, .scale = *scale}};
  found.scale = among_all(gate);
  found.conv.output = *output;
  if (form->addend >= 0) {
    const std::optional<Operand> residual = as_image(last.inputs[form->addend]);
    if (!residual) return {};
    found.conv.inputs.push_back(*residual);
    found.residual = among_all(form->addend);
    op.residual = Residual::before_activation;
  }
  if (form->has_floor) op.activation = {Activation::Kind::clamp, 0, INFINITY};
  found.conv.op = std::move(op);
  return with_images(std::move(found));
}

}  // namespace

std::optional<ConvWithNeighbour> match_neighbour(const Step& pair) {
  const Step &first = pair.parts[0], &second = pair.parts[1];
  const Conv& conv = *(first.as<Conv>() ? first : second).as<Conv>();
  if (pair.precision != Precision::f16 || conv.groups != 1 || conv.integer) return {};
  std::optional<ConvWithNeighbour> found = first.as<Conv>()        ? match_gated(first, second)
                                           : first.as<Normalise>() ? match_normalising(first, second)
                                                                   : match_scaling(first, second);
  const bool has_halves =
      found && has_channel_vectors(found->conv.output) && std::ranges::all_of(found->conv.inputs, has_channel_vectors);
  return has_halves ? found : std::nullopt;
}

}  // namespace anyfer::cuda
