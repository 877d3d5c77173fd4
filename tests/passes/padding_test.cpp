#include <random>

#include "passes/pad_counts.hpp"
#include "schedules.hpp"

namespace anyfer::testing {
namespace {

/// With NaN, or a wild index, beyond the exact elements.
Tensor with_poison(const Tensor& exact, const Shape& shape) {
  Tensor padded({exact.dtype(), shape});
  std::ranges::fill(padded.bytes(), std::byte{0xFF});
  if (exact.dtype() == DType::i64) std::ranges::fill(padded.values<int64_t>(), 1);
  write_view(padded, {exact.shape(), row_major_strides(shape)}, exact);
  return padded;
}

void expect_same_results(const Graph& graph, const std::vector<Tensor>& inputs, const CountPadding& padding) {
  const PaddedGraph padded = pad_counts(graph, padding);
  std::vector<Tensor> given = inputs;
  for (size_t i = 0; i < inputs.size(); ++i) given[i] = with_poison(inputs[i], padding.input_shapes[i]);
  given.insert(given.end(), padded.tables.begin(), padded.tables.end());
  const std::vector<Tensor> expected = run_reference(graph, inputs),
                            actual = run_schedule(make_schedule(padded.graph, Precision::f32, 1), padded.graph, given);
  for (size_t i = 0; i < expected.size(); ++i) {
    const Shape& shape = expected[i].shape();
    const Tensor found =
        padding.has_dense_outputs ? read_view(actual[i], View::row_major(shape)) : cropped_to(actual[i], shape);
    EXPECT_TRUE(tensors_near(found, expected[i], 1e-5)) << graph.outputs[i].name;
  }
}

TEST(PaddedCounts, ChangeNoResultOfAnyGraph) {
  for (unsigned seed = 0; seed < 200 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const Graph graph = random_graph(seed);
    std::mt19937 random(seed);
    CountPadding padding{.has_dense_outputs = seed % 2 == 0, .affordable_waste = 1e5};
    for (const NamedValue& input : graph.inputs) {
      for (int64_t& length : padding.input_shapes.emplace_back(input.value.shape()))
        length += length > 1 && random() % 3 == 0 ? 1 + random() % 3 : 0;
    }
    expect_same_results(graph, random_inputs(graph, seed), padding);
  }
}

/// What detectors do with the rows that they have chosen.
Graph indexing(int64_t rows, int64_t chosen) {
  Graph graph;
  const Value x = add_input(graph, "x", {DType::f32, {rows, 4}}),
              places = add_input(graph, "places", {DType::i64, {chosen, 1}});
  const Value picked = make_node(Gather{0}, {x, places}), spread = broadcast(places, {chosen, 4});
  graph.outputs = {{"picked", picked},
                   {"placed", make_node(Scatter{0}, {broadcast(scalar(0), {rows, 4}), spread, picked})},
                   {"added", make_node(Scatter{0, ScalarOp::add}, {x, spread, picked})},
                   {"sorted", make_node(TopK{0, rows}, {x})},
                   {"best", make_node(TopK{0, 2}, {x})},
                   {"last", slice(x, 0, rows - 1, 1)},
                   {"reversed", slice(x, 0, rows - 1, rows, -1)},
                   {"joined", reshape(concat({picked, x}, 0), {(chosen + rows) * 4})},
                   {"turned", transpose(picked, {1, 0})},
                   {"products", matmul(transpose(x, {1, 0}), x)}};
  for (const auto kind : {Reduce::Kind::sum, Reduce::Kind::mean, Reduce::Kind::product, Reduce::Kind::max,
                          Reduce::Kind::min, Reduce::Kind::argmax, Reduce::Kind::argmin})
    graph.outputs.push_back({"reduced", reduce(kind, x, 0)});
  return graph;
}

TEST(PaddedCounts, IndicesCountFromTheExactEndAndPaddingIsNeverChosen) {
  for (const int64_t rows : {3, 7, 32, 70}) {
    const std::vector<int64_t> places{0, -1, rows - 1, -rows, rows, rows + 40, -rows - 1, 2, -2};
    for (const double waste : {0.0, 1e9}) {
      SCOPED_TRACE(rows);
      expect_same_results(indexing(rows, 9),
                          {random_tensor({DType::f32, {rows, 4}}, 1), Tensor::from_ints({9, 1}, places)},
                          {{{capacity_for(rows), 4}, {capacity_for(9), 1}}, {rows, 9}, true, waste});
    }
  }
}

TEST(PaddedCounts, HeavyWorkGrowsByAnEighthAtMost) {
  for (const int64_t rows : {5, 17, 65, 129, 1000}) {
    Graph graph;
    graph.outputs = {
        {"y", matmul(add_input(graph, "x", {DType::f32, {rows, 3}}), constant(Tensor({DType::f32, {3, 2}})))}};
    const auto rows_for = [&](double waste) {
      return pad_counts(graph, {{{capacity_for(rows), 3}}, {rows}, true, waste}).graph.outputs[0].value.shape()[0];
    };
    EXPECT_EQ(rows_for(1e9), capacity_for(rows));
    EXPECT_LE(rows_for(0), rows + rows / 8);
  }
}

}  // namespace
}  // namespace anyfer::testing
