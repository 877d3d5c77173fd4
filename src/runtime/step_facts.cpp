#include "runtime/step_facts.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "backends/operands.hpp"
#include "core/error.hpp"

namespace anyfer {
namespace {

std::vector<Operand> operands_of(const Step& step) {
  std::vector<Operand> operands = step.inputs;
  for (const Operand* output : step.outputs()) operands.push_back(*output);
  return operands;
}

std::string describe_windows(const Window& y, const Window& x) {
  std::string words = text("{}x{}", y.size, x.size);
  if (y.stride * x.stride > 1) words += text(", stride {}x{}", y.stride, x.stride);
  if (y.dilation * x.dilation > 1) words += text(", dilation {}x{}", y.dilation, x.dilation);
  return words;
}

const char* describe_activation(const Activation& activation) {
  constexpr const char* kWords[] = {"", ", clamp", ", leaky_relu", ", sigmoid", ", silu", ", gelu", ", hard_swish"};
  return kWords[static_cast<int>(activation.kind)];
}

std::string describe_conv(const Conv& conv) {
  const auto residual_if = [&](Residual where) { return conv.residual == where ? ", residual" : ""; };
  return text("conv {}{}{}{}{}", describe_windows(conv.y, conv.x),
              conv.groups > 1 ? text(", {} groups", conv.groups) : "", residual_if(Residual::before_activation),
              describe_activation(conv.activation), residual_if(Residual::after_activation));
}

}  // namespace

std::string describe_operation(const Step& step) {
  if (!step.parts.empty()) {
    std::string chain;
    for (const Step& part : step.parts) chain += (chain.empty() ? "" : " > ") + describe_operation(part);
    return chain;
  }
  if (const auto* conv = step.as<Conv>()) return describe_conv(*conv);
  if (const auto* pool = step.as<Pool>()) {
    return text("{} pool {}", pool->kind == Pool::Kind::max ? "max" : "mean", describe_windows(pool->y, pool->x));
  }
  if (step.as<Pointwise>() && step.as<Pointwise>()->is_copy()) return "copy";
  std::string words(name_of(step.op));
  std::visit(
      [&](const auto& primitive) {
        if constexpr (requires { primitive.axis; }) words += text(" along axis {}", primitive.axis);
      },
      step.op);
  return step.as<Normalise>() ? words + describe_activation(step.as<Normalise>()->activation) : words;
}

std::string describe_problem(const Step& step) {
  std::string words = text("{} {}", describe_operation(step), name_of(step.precision));
  if (const auto* pointwise = step.as<Pointwise>()) {
    for (const Instruction& instruction : pointwise->program) words += text(" {}", static_cast<int>(instruction.op));
  }
  for (const Step& part : step.parts) {
    for (const Piece& piece : part.pieces | std::views::join)
      words += text(" {}{}:{}+{}", piece.is_input ? "input" : "part", piece.index, piece.first_channel, piece.channels);
    words += to_string(part.output.shape());
  }
  constexpr int64_t kWidestVectorBytes = 16;  // Kernels ask no more of an address.
  for (const auto& [dtype, view, storage] : operands_of(step)) {
    words += text(" {}{}{}+{}", name_of(dtype), to_string(view.shape), to_string(view.strides),
                  view.offset * size_of(dtype) % kWidestVectorBytes);
  }
  return words;
}

bool is_product(const Step& step) {
  return step.as<Conv>() || step.as<MatMul>() || step.as<Attention>() || std::ranges::any_of(step.parts, is_product);
}

DType working_type(const Step& step) {
  const auto sums_integers = [](const Step& it) { return it.as<Conv>() && it.as<Conv>()->integer; };
  if (sums_integers(step) || std::ranges::any_of(step.parts, sums_integers)) return DType::i8;
  const std::vector<Operand> operands = operands_of(step);
  const auto has = [&](DType dtype) { return std::ranges::count(operands, dtype, &Operand::dtype) > 0; };
  if (step.precision == Precision::f16 && (is_product(step) || step.as<Loadable>() || has(DType::f16)))
    return DType::f16;
  return has(DType::f32) || has(DType::f16) || has(DType::f64) ? DType::f32 : step.output.dtype;
}

double flops_of(const Step& step) {
  if (!step.parts.empty())
    return std::transform_reduce(step.parts.begin(), step.parts.end(), 0.0, std::plus(), flops_of);
  int64_t elements = element_count(step.output.shape());
  if (const auto* conv = step.as<Conv>()) return 2.0 * elements * conv->weights.count() / conv->output_channels();
  if (step.as<Loadable>()) return 0;  // Unknown.
  if (step.as<MatMul>()) return 2.0 * elements * step.inputs[0].shape().back();
  if (step.as<Attention>()) {
    const Shape &keys = step.inputs[1].shape(), &output = step.output.shape();
    return 2.0 * elements / output.back() * keys.end()[-2] * (keys.back() + output.back());
  }
  for (const Operand& input : step.inputs) elements = std::max(elements, element_count(input.shape()));
  return elements;
}

double bytes_of(const Step& step) {
  double bytes = 0;
  for (const Step& part : step.parts.empty() ? std::span(&step, 1) : std::span(step.parts)) {
    if (part.as<Conv>()) bytes += part.as<Conv>()->weights.count() * size_of(working_type(step));
  }
  for (const Operand& operand : operands_of(step)) bytes += distinct_bytes(operand);
  return bytes;
}

}  // namespace anyfer
