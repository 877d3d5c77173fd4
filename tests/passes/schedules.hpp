#pragma once

#include "graph/builder.hpp"
#include "passes/schedule.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {

/// Runs each step with its primitive's reference, on the memory that the schedule gives it. Fails the test where a step
/// breaks a promise of graph/step.hpp, or reads what no step that it waits for has written.
std::vector<Tensor> run_schedule(const Schedule& schedule, const Graph& graph, const std::vector<Tensor>& inputs);

/// done[a][b] tells whether step b is sure to have ended when step a starts.
std::vector<std::vector<bool>> done_before(const Schedule& schedule);

std::vector<Tensor> random_inputs(const Graph& graph, unsigned seed);
Conv random_conv(int64_t inputs, int64_t outputs, int64_t size, unsigned seed);

/// A seeded tangle of views, joins, convolutions and the rest. Every port has a first dimension of 1.
Graph random_graph(unsigned seed);

class PassTest : public ::testing::Test {
 protected:
  Value input(Shape shape, DType dtype = DType::f32) { return add_input(graph_, "x", {dtype, std::move(shape)}); }
  /// An input that is channels-last already, and an output that may stay so.
  Value image(int64_t channels) { return transpose(input({1, 6, 5, channels}), {0, 3, 1, 2}); }
  static Value pixels(const Value& image) { return transpose(image, {0, 2, 3, 1}); }

  Value numbers(Shape shape) { return constant(random_tensor({DType::f32, std::move(shape)}, ++seed_)); }
  Value conv(const Value& x, int64_t outputs, int64_t size = 1) {
    return make_node(random_conv(x.shape()[1], outputs, size, ++seed_), {x});
  }

  /// Schedules the outputs, checks the results, and names the steps: "conv+act+residual copy pointwise".
  std::string steps_of(const std::vector<Value>& outputs, Precision precision = Precision::f32);

  Schedule schedule;  ///< The last that steps_of made.

 private:
  Graph graph_;
  unsigned seed_ = 0;
};

}  // namespace anyfer::testing
