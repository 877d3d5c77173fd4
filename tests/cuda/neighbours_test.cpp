// Which pairs of steps conv_wgmma takes as one, and their index arithmetic.

#include "backends/cuda/offers/conv/neighbours.hpp"

#include <gtest/gtest.h>

#include <set>

#include "backends/cuda/offers/offers.hpp"
#include "graph/builder.hpp"
#include "passes/rebatch.hpp"
#include "passes/regions.hpp"
#include "support/tensors.hpp"

namespace anyfer::cuda {
namespace {

class Neighbours : public ::testing::Test {
 protected:
  static Tensor numbers(Shape shape) { return testing::random_tensor({DType::f32, std::move(shape)}, 1); }
  static Value conv(const Value& x, int64_t size = 1) {
    const Window window{size, 1, 1, size / 2, size / 2};
    return make_node(Conv{numbers({32, 32, size, size}), numbers({32}), window, window}, {x});
  }
  static Value gate_of(const Value& x) {
    const Value means = reshape(reduce(Reduce::Kind::mean, reshape(x, {1, 32, 30}), 2), {1, 32, 1, 1});
    return activate(conv(means), {Activation::Kind::sigmoid});
  }
  static Value relu(const Value& x) { return activate(x, {Activation::Kind::clamp, 0, INFINITY}); }

  /// How the kernels for the pairs in a batch of that block end.
  static std::set<std::string> endings_for(const std::function<Value(const Value&)>& block) {
    Graph graph;
    graph.outputs.push_back({"y", conv(block(conv(add_input(graph, "x", {DType::f32, {1, 32, 6, 5}}), 3)), 3)});
    const Schedule schedule = make_steps(rebatch(graph, 3), Precision::f16);
    std::set<std::string> found;
    for (int first = 0; first < std::ssize(schedule.steps); ++first) {
      const std::optional<Region> pair = pair_from(schedule, find_readers(schedule), first);
      for (const Offer& offer : pair ? offers_for_region(pair->step, kHopper).offers : Offers()) {
        EXPECT_LE(offer.launch.shared_bytes, kHopper.shared_bytes);
        found.insert(offer.launch.function.substr(offer.launch.function.rfind('_') + 1));
      }
    }
    return found;
  }

  static constexpr Limits kHopper{90, 132, 227 << 10, true, 228 << 10, 2048};
};

using Names = std::set<std::string>;

TEST_F(Neighbours, AreKnownByTheirForm) {
  const auto normalised = [](const Value& x) {
    const Value pixels = make_node(Normalise{3, 1e-5F, numbers({32}), numbers({32})}, {transpose(x, {0, 2, 3, 1})});
    return transpose(matmul(pixels, constant(numbers({32, 32}))), {0, 3, 1, 2});
  };
  const Value each = constant(numbers({32, 1, 1}));
  EXPECT_EQ(endings_for(normalised), Names{"normalising"});
  EXPECT_EQ(endings_for([](const Value& x) { return conv(gate_of(x) * x); }), Names{"scaling"});
  EXPECT_EQ(endings_for([&](const Value& x) { return conv(relu(x * each + each)) + x; }), Names{"scaling"});
  EXPECT_EQ(endings_for([](const Value& x) { return relu(conv(x) * gate_of(x) * scalar(2) + x); }), Names{"gated"});
}

TEST_F(Neighbours, OfOtherFormsStayApart) {
  EXPECT_EQ(endings_for([](const Value& x) { return conv(x * constant(numbers({6, 5}))) + x; }), Names{});
  EXPECT_EQ(endings_for([](const Value& x) { return conv(x * gate_of(x) + x); }), Names{});
  EXPECT_EQ(endings_for([](const Value& x) { return relu(conv(x)) * gate_of(x); }), Names{});
  EXPECT_EQ(endings_for([](const Value& x) { return (conv(x) * gate_of(x) + x) * scalar(2); }), Names{});
}

TEST(SwizzledPlace, TurnsARowsVectorsByItsNumber) {
  EXPECT_EQ(NeighbourConv::swizzled_place(13, 2, 4), 13 * 128 + (2 ^ 5) * 16);
  EXPECT_EQ(NeighbourConv::swizzled_place(13, 1, 2), 13 * 64 + (1 ^ 2) * 16);
  EXPECT_EQ(NeighbourConv::swizzled_place(13, 0, 1), 13 * 32 + 16);
}

}  // namespace
}  // namespace anyfer::cuda
