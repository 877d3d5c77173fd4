#include <algorithm>
#include <random>

#include "schedules.hpp"

namespace anyfer::testing {
namespace {

/// Every value has four axes, so that any of them suits any primitive.
class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    values_.push_back(add_input(graph, "planes", {DType::f32, {1, 6, 2, 3}}));
    values_.push_back(transpose(add_input(graph, "pixels", {DType::f16, {1, 2, 3, 6}}), {0, 3, 1, 2}));
    while (values_.size() < 20) {
      const Value value = pick(2) ? rearranged(recent()) : computed(recent());
      if (value.type().count() <= 150) values_.push_back(value);
    }
    for (const Value& value : {values_.back(), recent(), recent()}) {
      Shape shape = value.shape();
      shape.insert(shape.begin(), 1);
      graph.outputs.push_back({"y", reshape(value, shape)});
    }
  }

  Graph graph;

 private:
  int64_t pick(int64_t count) { return std::uniform_int_distribution<int64_t>(0, count - 1)(random_); }
  Value recent() { return values_.rbegin()[pick(1 + pick(std::min<int64_t>(std::ssize(values_), 6)))]; }
  Value numbers(const Shape& shape) { return constant(random_tensor({DType::f32, shape}, random_())); }

  /// A value of the same shape, which may be `x` itself.
  Value partner(const Value& x) {
    std::vector<Value> alike = values_;
    std::erase_if(alike, [&](const Value& other) { return other.shape() != x.shape(); });
    return alike[pick(std::ssize(alike))];
  }

  Value rearranged(const Value& x) {
    const int64_t axis = pick(2) ? 1 : pick(4), length = x.shape()[axis], cut = pick(length);
    std::vector order{0, 1, 2, 3};
    Shape shape = x.shape();
    switch (pick(8)) {
      case 0:
        std::ranges::shuffle(order, random_);
        return transpose(x, order);
      case 1:
        std::ranges::shuffle(shape, random_);
        return reshape(x, shape);
      case 2:
        return pick(4) ? slice(x, axis, cut, length - cut) : slice(x, axis, cut, cut / 2 + 1, -2);
      case 3:
        return broadcast(slice(x, axis, cut, 1), shape);
      case 4:
        return concat({slice(x, axis, 0, cut), slice(x, axis, cut, length - cut), partner(x)}, axis);
      case 5:
        shape[axis] = 1;
        return concat({x, pick(2) ? constant(Tensor({DType::f32, shape})) : numbers(shape)}, axis);
      default:
        return concat({partner(x), x}, axis);
    }
  }

  Value computed(const Value& x) {
    using enum Activation::Kind;
    const Activation activations[] = {{clamp, 0, INFINITY}, {clamp, -0.5F, 0.5F}, {leaky_relu, 0.1F}, {sigmoid}};
    const int64_t channels = x.shape()[1];
    switch (pick(12)) {
      case 0:
      case 1:
        return activate(x, activations[pick(4)]);
      case 2:
        return x * pointwise(ScalarOp::sigmoid, {x});
      case 3:
        return pick(2) ? x + partner(x) : partner(x) - x;
      case 4:
        return pick(2) ? x * numbers({channels, 1, 1}) : numbers({pick(2) ? 1 : x.shape()[3]}) + x;
      case 5:
        return make_node(Pool{Pool::Kind::max, {2, 1, 1, 0, 1}, {}}, {x});
      case 6:
        return pick(2) ? softmax(x, pick(4)) : reduce(Reduce::Kind::mean, x, pick(4));
      case 7:
        return matmul(softmax(x, 3), pick(2) ? transpose(partner(x), {0, 1, 3, 2}) : numbers({x.shape()[3], 6}));
      case 8:
        return make_node(Gather{2}, {x, constant(random_tensor({DType::i64, {1, 1, 2, 1}}, random_()))});
      default:
        return make_node(random_conv(channels, 6, pick(2) ? 1 : 3, random_()), {x});
    }
  }

  std::mt19937 random_;
  std::vector<Value> values_;
};

}  // namespace

Graph random_graph(unsigned seed) { return RandomGraph(seed).graph; }

}  // namespace anyfer::testing
