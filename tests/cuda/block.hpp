#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "backends/cuda/offers/offers.hpp"
#include "graph/builder.hpp"
#include "passes/regions.hpp"
#include "support/chains.hpp"
#include "support/tensors.hpp"

namespace anyfer::cuda {

constexpr Limits kSmallHopper{90, 7, 227 << 10, true, 228 << 10, 2048};

/// A schedule's storages, each as floats.
using Storages = std::vector<Tensor>;

/// The longest region of a case, with random inputs and the output that its steps give one by one.
struct Block {
  Step region;
  Storages inputs;
  Tensor expected;

  explicit Block(const testing::ChainCase& block) {
    Graph graph;
    const Value output = block.build([&](const Shape& shape) { return add_input(graph, "x", {DType::f32, shape}); });
    graph.outputs.push_back({"y", output});
    const Schedule schedule = make_steps(graph, Precision::f16);
    for (int first = 0; first < std::ssize(schedule.steps); ++first) {
      for (const Region& found : regions_from(schedule, find_readers(schedule), first, kLongestRegion)) {
        const Step& last = found.step.parts.back();
        if (found.members.size() > region.parts.size() && (last.as<Conv>() || last.as<Pool>())) region = found.step;
      }
    }
    for (const Storage& storage : schedule.storages)
      inputs.push_back(testing::random_tensor({DType::f32, {static_cast<int64_t>(storage.bytes)}}, inputs.size()));
    for (const Operand& input : region.inputs) {
      if (input.dtype != DType::u8) continue;
      Tensor& bytes = inputs[input.storage] = testing::random_tensor(inputs[input.storage].type(), input.storage, 100);
      for (float& byte : bytes.values<float>()) byte = std::rint(std::abs(byte));
    }
    Storages storages = fresh_storages();
    for (const Step& part : region.parts) {
      std::vector<Tensor> operands;
      operands.reserve(part.inputs.size());
      const auto widened = [](DType dtype) { return is_float(dtype) ? DType::f32 : dtype; };
      for (const Operand& input : part.inputs)
        operands.push_back(read_view(storages[input.storage], input.view).converted(widened(input.dtype)));
      if (part.as<Pointwise>()) operands[0] = operands[0].reshaped(part.output.shape());
      write_view(
          storages[part.output.storage], part.output.view,
          run_reference(part.op, operands, {widened(part.output.dtype), part.output.shape()}).converted(DType::f32));
    }
    expected = output_in(storages);
  }

  Storages fresh_storages() const {
    Storages copies;
    for (const Tensor& storage : inputs) copies.push_back(Tensor::from_bytes(storage.type(), storage.bytes()));
    return copies;
  }
  Tensor output_in(const Storages& storages) const {
    return read_view(storages[region.output.storage], region.output.view);
  }

  /// A number at a tie may be rounded to either byte.
  ::testing::AssertionResult is_matched_by(const Storages& storages) const {
    const auto scaled = [&](const Tensor& output) {
      return *(constant(output) * scalar(is_byte(region.output.dtype) ? 2e-3F : 1)).constant();
    };
    return testing::tensors_near(scaled(output_in(storages)), scaled(expected), 3e-3);
  }
};

}  // namespace anyfer::cuda
