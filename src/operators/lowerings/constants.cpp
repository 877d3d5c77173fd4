#include <algorithm>
#include <bit>
#include <random>

#include "graph/element_codes.hpp"
#include "operators/compose.hpp"
#include "operators/table.hpp"
#include "operators/types.hpp"

namespace anyfer {
namespace {

Results constant_value(Call& call) {
  if (call.has("value_float")) return scalar(call.attribute<float>("value_float"));
  if (call.has("value_floats")) return float_list(call.attribute<std::vector<float>>("value_floats"));
  if (call.has("value_int")) return integer(call.attribute<int64_t>("value_int"));
  if (call.has("value_ints")) return int_list(call.attribute<Ints>("value_ints"));
  if (call.has("value_string") || call.has("value_strings")) fail("the element type string is not supported");
  return checked_constant(call.attribute<Tensor>(call.has("sparse_value") ? "sparse_value" : "value"));
}

Results constant_of_shape(Call& call) {
  const Value fill = call.has("value") ? checked_constant(call.attribute<Tensor>("value")) : scalar(0);
  return broadcast(reshape(fill, {}), call.known_ints(0));
}

Results shape_of(Call& call) {
  const Shape shape = call.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto position = [&](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
  const int64_t start = position(call.integer("start", 0)), end = std::max(start, position(call.integer("end", rank)));
  return int_list({shape.begin() + start, shape.begin() + end});
}

Results range(Call& call) {
  call.ignore({"stash_type"});
  const Value start = call.input(0), step = call.input(2);
  const auto known = [&](size_t index) -> long double {
    if (is_float(start.dtype())) return call.known_float(index);
    return call.known_int(index);
  };
  long double steps = (known(1) - known(0)) / known(2);
  if (!std::isfinite(steps)) fail("the range has no end");
  if (is_float(start.dtype())) steps = static_cast<float>(steps);  // Or 0 to 1 by 0.04F would get a 26th element.
  const Value counter = iota(std::max<int64_t>(truncate_to_int(std::ceil(steps)), 0));
  return cast(counter, start.dtype()) * reshape(step, {}) + reshape(start, {});
}

Results eye_like(Call& call) {
  const Value x = call.input(0);
  if (x.rank() != 2) fail("{} is not a matrix", to_string(x.type()));
  const Value diagonals = iota(x.shape()[1]) - along(iota(x.shape()[0]), 0, 2);
  const DType dtype = call.has("dtype") ? element_type(call.attribute<int64_t>("dtype")) : x.dtype();
  return checked_cast(equal(diagonals, integer(call.integer("k", 0))), dtype);
}

Results cast_to(Call& call) {
  call.ignore({"saturate", "round_mode"});  // Both concern only 8-bit floats.
  return checked_cast(call.input(0), element_type(call.attribute<int64_t>("to")));
}

Results cast_like(Call& call) {
  call.ignore({"saturate", "round_mode"});
  return checked_cast(call.input(0), call.input(1).dtype());
}

Results dropout(Call& call) {
  call.ignore({"ratio", "seed"});
  const Value x = call.input(0), ratio = call.optional_input(1);
  const bool is_training = call.optional_input(2) && call.known_int(2) != 0;
  if (is_training && (!ratio || call.known_float(1) != 0)) fail("training mode is not supported");
  if (!call.wants_output(1)) return x;
  return std::vector{x, broadcast(integer(1, call.version() < 10 ? x.dtype() : DType::boolean), x.shape())};
}

/// The host draws the numbers in each run, as speech synthesisers need them to differ.
Results normal_noise(Call& call) {
  if (call.has("dtype") ? !is_float(element_type(call.attribute<int64_t>("dtype"))) : !is_float(call.input(0).dtype()))
    fail("its numbers must be floats");
  const TensorType type{DType::f32, call.input(0).shape()};
  in_range(type.count(), 0, kMaxTableElements, "the number of elements");
  const float mean = call.real("mean", 0), scale = call.real("scale", 1), seed = call.real("seed", 0);
  call.run_as_loop({}, [=, has_seed = call.has("seed")](InputTensors, const BodyRunner&) {
    std::mt19937 generator(has_seed ? std::bit_cast<uint32_t>(seed) : std::random_device()());
    std::normal_distribution<float> normal;
    Tensor noise(type);
    for (float& number : noise.values<float>()) number = mean + scale * normal(generator);
    return std::vector{noise};
  });
}

Results branch(Call& call) {
  call.ignore({"then_branch", "else_branch"});
  return call.lower_subgraph(call.known_int(0) != 0 ? "then_branch" : "else_branch");
}

constexpr Operator kConstantOperators[] = {
    {"Cast", cast_to},
    {"CastLike", cast_like},
    {"Constant", constant_value},
    {"ConstantOfShape", constant_of_shape, "The shape is known."},
    {"Dropout", dropout, "Not in training mode."},
    {"EyeLike", eye_like},
    {"Identity", [](Call& call) -> Results { return call.input(0); }},
    {"If", branch, "The condition is known."},
    {"RandomNormalLike", normal_noise, "Drawn on the host. With a `seed`, every run has the same numbers."},
    {"Range", range, "All inputs are known."},
    {"Shape", shape_of},
    {"Size", [](Call& call) -> Results { return integer(call.input(0).type().count()); }},
};

}  // namespace

const OperatorFamily kConstants{"Constants, casts and control", kConstantOperators};

}  // namespace anyfer
