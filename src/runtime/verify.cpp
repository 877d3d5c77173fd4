#include "runtime/verify.hpp"

#include <algorithm>
#include <cmath>
#include <future>

#include "runtime/execution.hpp"
#include "runtime/step_runner.hpp"

namespace anyfer {
namespace {

/// For what is rounded to f16, or to bytes.
constexpr double kRoundedTolerance = 1e-2;

double relative_error(const Tensor& actual, const Tensor& expected) {
  const Tensor found = actual.converted(DType::f64), wanted = expected.converted(DType::f64);
  double difference = 0, norm = 0;
  for (int64_t i = 0; i < found.count(); ++i) {
    const double a = found.values<double>()[i], b = wanted.values<double>()[i];
    if (std::isfinite(a) && std::isfinite(b)) {
      difference += (a - b) * (a - b);
      norm += b * b;
    } else if (a != b && !(std::isnan(a) && std::isnan(b))) {
      return INFINITY;
    }
  }
  return std::sqrt(norm > 0 ? difference / norm : difference);
}

/// The type in which the reference computes what a device stores as `dtype`.
DType widened(DType dtype) { return is_float(dtype) ? DType::f32 : dtype; }

Tensor joined_channels(std::vector<Tensor> images) {
  if (images.size() == 1) return images[0];
  TensorType type = images[0].type();
  for (const Tensor& image : std::span(images).subspan(1)) type.shape[1] += image.shape()[1];
  return run_reference(Concat{1}, std::move(images), type);
}

Tensor reference_of_part(const Step& step, std::vector<Tensor> inputs) {
  return run_reference(step.op, std::move(inputs), {widened(step.output.dtype), step.output.shape()});
}

Tensor reference_of_pair(const Step& first, const Step& second, const std::vector<Tensor>& inputs) {
  auto next = inputs.begin() + std::ssize(first.inputs);
  const Tensor result = reference_of_part(first, {inputs.begin(), next});
  Tensor storage({result.dtype(), {first.output.view.offset + result.count()}});
  write_view(storage, first.output.view, result);
  std::vector<Tensor> own;
  own.reserve(second.inputs.size());
  for (const Operand& input : second.inputs)
    own.push_back(input.storage == first.output.storage ? read_view(storage, input.view) : *next++);
  return reference_of_part(second, std::move(own));
}

/// One for each of the step's outputs.
std::vector<Tensor> reference_of(const Step& step, std::vector<Tensor> inputs) {
  if (step.parts.empty()) return {reference_of_part(step, std::move(inputs))};
  if (step.parts[0].pieces.empty()) return {reference_of_pair(step.parts[0], step.parts[1], inputs)};
  std::vector<Tensor> results, outputs;
  for (const Step& part : step.parts) {
    std::vector<Tensor> own;
    for (const std::vector<Piece>& pieces : part.pieces) {
      std::vector<Tensor> slices;
      for (const Piece& piece : pieces) {
        const Tensor& whole = (piece.is_input ? inputs : results)[piece.index];
        slices.push_back(
            read_view(whole, View::row_major(whole.shape()).sliced(1, piece.first_channel, piece.channels)));
      }
      const Operand& shaped = part.as<Pointwise>() ? part.output : part.inputs[own.size()];
      own.push_back(joined_channels(std::move(slices)).reshaped(shaped.shape()));
    }
    results.push_back(reference_of_part(part, std::move(own)));
  }
  outputs.reserve(step.output_parts.size());
  for (const int part : step.output_parts) outputs.push_back(results[part]);
  outputs = {joined_channels(std::move(outputs))};
  if (step.has_side_output) outputs.push_back(results[0]);
  return outputs;
}

/// A schedule's storages on the host, with every float as f32.
class HostStorages {
 public:
  HostStorages(const Schedule& schedule, const std::vector<Tensor>& inputs) : schedule_(schedule), inputs_(inputs) {
    for (size_t step = 0; step < schedule.steps.size(); ++step) {
      for (const Operand& input : schedule.steps[step].inputs) last_reader_[input.storage] = step;
    }
  }

  Tensor read(const Operand& operand) { return read_view(storage_of(operand), operand.view); }

  /// The reference's results for the step. Steps come in their order, since what no later one reads is freed.
  std::vector<Tensor> compute(size_t index) {
    const Step& step = schedule_.steps[index];
    std::vector<Tensor> operands;
    operands.reserve(step.inputs.size());
    for (const Operand& input : step.inputs) operands.push_back(read(input));
    for (const Operand& input : step.inputs) {
      if (last_reader_.at(input.storage) == index) tensors_.erase(input.storage);
    }
    return reference_of(step, std::move(operands));
  }

  void store(const Operand& operand, const Tensor& values) {
    write_view(storage_of(operand), operand.view, values.converted(widened(operand.dtype)));
  }

 private:
  Tensor& storage_of(const Operand& operand) {
    if (!tensors_.contains(operand.storage)) tensors_[operand.storage] = initial_contents(operand);
    return tensors_.at(operand.storage);
  }

  Tensor initial_contents(const Operand& operand) const {
    const Storage& storage = schedule_.storages[operand.storage];
    const DType dtype = widened(operand.dtype);
    if (storage.kind == Storage::Kind::input) return inputs_[storage.index].converted(dtype);
    if (storage.kind == Storage::Kind::constant) return schedule_.constants[storage.index].converted(dtype);
    return Tensor({dtype, {static_cast<int64_t>(storage.bytes / size_of(operand.dtype))}});
  }

  const Schedule& schedule_;
  const std::vector<Tensor>& inputs_;
  std::map<int, size_t> last_reader_;
  std::map<int, Tensor> tensors_;
};

/// The bytes that the device's integer convolutions read.
///
/// A number at a tie may be rounded either way, and a few bytes that differ so tip ever more roundings in the layers
/// after them. Two right runs then end several steps apart, and an NMS picks other boxes. So the reference follows the
/// device's roundings: where a convolution's input is as near to the device's as a step must be, it takes the device's.
/// An error in the passes or in a kernel is larger, is not followed, and reaches the outputs.
class DeviceRoundings {
 public:
  DeviceRoundings(const ExecutionPlan& plan, const std::vector<Tensor>& inputs, double tolerance)
      : tolerance_(tolerance) {
    const std::vector<Step>& steps = plan.schedule().steps;
    if (std::ranges::none_of(steps, integer_conv_of)) return;
    StepRunner runner(plan, inputs);
    HostStorages host(plan.schedule(), inputs);
    for (size_t index = 0; index < steps.size(); ++index) {
      const Step& step = steps[index];
      if (const IntegerConv* conv = integer_conv_of(step)) images_.push_back({host.read(step.inputs[0]), conv->input});
      runner.run(index);
      if (is_byte(step.output.dtype)) host.store(step.output, runner.read_output(index));
    }
  }

  /// The passes rename and rearrange layers, so an image is known by its numbers.
  void follow(const Value& value, std::vector<Tensor>& operands) const {
    const auto* conv = value.as<Conv>();
    if (!conv || images_.empty()) return;
    const Tensor own = conv->integer ? Image{operands[0], conv->integer->input}.numbers() : operands[0];
    double least = tolerance_;
    for (const Image& image : images_) {
      if (image.bytes.shape() != own.shape() || (conv->integer && conv->integer->input != image.from)) continue;
      const Tensor numbers = image.numbers();
      if (const double error = relative_error(numbers, own); error <= least) {
        least = error;
        operands[0] = conv->integer ? image.bytes : numbers;
      }
    }
  }

 private:
  struct Image {
    Tensor bytes;
    Quantisation from;

    Tensor numbers() const { return run_reference(Dequantise{from}, {bytes}, {DType::f32, bytes.shape()}); }
  };

  /// Of the step, or of a region's first part.
  static const IntegerConv* integer_conv_of(const Step& step) {
    const auto* conv = (step.parts.empty() ? step : step.parts.front()).as<Conv>();
    return conv && conv->integer ? &*conv->integer : nullptr;
  }

  double tolerance_;
  std::vector<Image> images_;
};

struct Verifier {
  const ExecutionPlan& plan;
  const std::vector<Tensor>& inputs;
  const Tolerances& tolerances;

  Distance distance(const Tensor& actual, const Tensor& expected, bool accumulates, bool rounds = false) const {
    const std::optional<double> tolerance = accumulates ? tolerances.accumulated : tolerances.step;
    const bool is_half = plan.precision() == Precision::f16 || actual.dtype() == DType::f16;
    const double usual = plan.precision() == Precision::bf16 ? 8e-2 : is_half || rounds ? kRoundedTolerance : 1e-4;
    return {relative_error(actual, expected), tolerance.value_or(usual)};
  }

  /// With `accumulates` the reference goes on from its own results, and otherwise from the device's.
  void compare_steps(bool accumulates, Verdict& verdict) const {
    const std::vector<Step>& steps = plan.schedule().steps;
    StepRunner runner(plan, inputs);
    HostStorages host(plan.schedule(), inputs);
    for (size_t step = 0; step < steps.size() && !verdict.departure; ++step) {
      runner.run(step);
      const std::vector<Tensor> expected = host.compute(step);
      // An integer convolution's last digit may take a result that lies between two bytes to the other one.
      const bool rounds = steps[step].as<Conv>() && steps[step].as<Conv>()->integer;
      for (size_t index = 0; index < expected.size(); ++index) {
        const Tensor actual = runner.read_output(step, index);
        host.store(*steps[step].outputs()[index], accumulates ? expected[index] : actual);
        const Distance found = distance(actual, expected[index], accumulates, rounds);
        if (!accumulates) verdict.worst_step_error = std::max(verdict.worst_step_error, found.error);
        if (!found.is_within()) verdict.departure = {step, found, accumulates};
      }
    }
  }
};

}  // namespace

bool Verdict::agrees() const { return !departure && std::ranges::all_of(outputs, &Distance::is_within); }

Verdict verify(const Graph& graph, const std::shared_ptr<const ExecutionPlan>& plan, const std::vector<Tensor>& inputs,
               const Tolerances& tolerances) {
  Execution request(plan);
  for (size_t index = 0; index < inputs.size(); ++index) request.set_input(index, inputs[index]);
  request.submit();
  request.wait();

  // The outputs alone would not do: a detector's coordinates drown any error in its scores.
  const DeviceRoundings roundings(*plan, inputs, tolerances.step.value_or(kRoundedTolerance));
  auto reference = std::async(std::launch::async, [&] {
    return run_reference(graph, inputs, std::bind_front(&DeviceRoundings::follow, &roundings));
  });
  const Verifier verifier{*plan, inputs, tolerances};
  Verdict verdict;
  verifier.compare_steps(false, verdict);
  for (const Tensor& expected : reference.get()) {
    verdict.outputs.push_back(verifier.distance(request.output(verdict.outputs.size()), expected, true));
  }
  if (!verdict.agrees() && !verdict.departure) verifier.compare_steps(true, verdict);
  return verdict;
}

}  // namespace anyfer
