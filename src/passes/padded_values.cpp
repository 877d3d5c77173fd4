#include "passes/padded_values.hpp"

#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "graph/builder.hpp"

namespace anyfer {

int64_t capacity_for(int64_t count) {
  constexpr uint64_t kLeast = 32;
  return count <= 1 ? count : static_cast<int64_t>(std::max(kLeast, std::bit_ceil<uint64_t>(count + 1)));
}

Tensor padded_to(const Tensor& tensor, const Shape& shape) {
  Tensor result = tensor;
  for (int axis = tensor.type().rank(); axis-- > 0;) {
    TensorType type = result.type();
    const int64_t length = std::exchange(type.shape[axis], shape[axis]);
    if (length == shape[axis]) continue;
    Tensor longer(type);
    const size_t item = row_major_strides(type.shape)[axis] * size_of(type.dtype), run = length * item;
    std::byte* to = longer.bytes().data();
    for (std::span<const std::byte> from = result.bytes(); !from.empty(); from = from.subspan(run)) {
      to = std::copy_n(from.data(), run, to);
      for (int64_t i = length; i < shape[axis]; ++i) to = std::copy_n(from.data() + run - item, item, to);
    }
    result = std::move(longer);
  }
  return result;
}

Tensor cropped_to(const Tensor& padded, const Shape& shape) {
  return padded.shape() == shape ? padded : read_view(padded, {shape, row_major_strides(padded.shape())});
}

PaddedValues::PaddedValues(const Graph& exact, const CountPadding& padding, Growth growth)
    : growth_(growth), result_{.counts = padding.counts} {
  for (size_t i = 0; i < exact.inputs.size(); ++i) {
    const auto& [name, value] = exact.inputs[i];
    Value input = make_node(Input{{value.dtype(), padding.input_shapes.at(i)}}, {});
    result_.graph.inputs.push_back({name, input});
    for (int axis = 0; axis < input.rank() && growth != Growth::to_power_of_two; ++axis)
      input = slice(input, axis, 0, std::min(input.shape()[axis], capacity(value.shape()[axis])));
    set(value, input);
  }
}

int64_t PaddedValues::capacity(int64_t count) const {
  if (growth_ == Growth::to_power_of_two) return capacity_for(count);
  const auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(count) / 8);
  // A capacity is above its count, so that all counts which share it are padded alike.
  return growth_ == Growth::none || step <= 1 ? count : round_up(count + 1, step);
}

void PaddedValues::set(const Value& exact, const Value& padded) {
  name_new_nodes(padded, exact->layer);
  padded_[exact.node()] = padded;
  for (int axis = 0; axis < exact.rank(); ++axis) {
    if (padded.shape()[axis] > exact.shape()[axis]) result_.counts.insert(exact.shape()[axis]);
  }
}

Shape PaddedValues::shape_of(const Value& exact) const {
  if (!exact.constant()) return padded_.at(exact.node()).shape();
  Shape shape = exact.shape();
  for (int64_t& length : shape) length = exact.type().count() > 0 ? room_for(length) : length;
  return shape;
}

Value PaddedValues::fit(const Value& exact, const Shape& shape) {
  Value& fitted = fitted_[{exact.node(), shape}];
  if (fitted) return fitted;
  if (exact.constant()) return fitted = fit_constant(exact, shape);
  fitted = padded_.at(exact.node());
  if (fitted.as<Broadcast>() && fitted.shape() != shape) {
    // It stays a Broadcast, so that arithmetic on indices can go before it.
    Value source = fitted->inputs[0];
    for (int axis = 0, shift = fitted.rank() - source.rank(); axis < source.rank(); ++axis)
      source = slice(source, axis, 0, std::min(source.shape()[axis], shape[axis + shift]));
    return fitted = broadcast(source, shape);
  }
  for (int axis = 0; axis < fitted.rank(); ++axis) fitted = slice(fitted, axis, 0, shape[axis]);
  return fitted;
}

Value PaddedValues::fit_constant(const Value& exact, const Shape& shape) {
  const Tensor& elements = *exact.constant();
  if (shape == exact.shape()) {
    // A few integers may have been computed from a count, and so may a float that equals one.
    constexpr int64_t kFew = 8;
    if (elements.count() == 0 || elements.count() > kFew) return exact;
    const auto is_count = [&](float number) {
      return std::ranges::any_of(result_.counts, [&](int64_t count) { return static_cast<float>(count) == number; });
    };
    const bool may_vary = exact.dtype() == DType::i64 || exact.dtype() == DType::i32 ||
                          (exact.dtype() == DType::f32 && std::ranges::any_of(elements.values<float>(), is_count));
    return may_vary ? table(elements) : exact;
  }
  // Results are often scattered into a large block of zeros, which the fingerprint tells without computing it.
  const Value zero = constant(Tensor({exact.dtype(), {}})), zeros = broadcast(zero, exact.shape());
  if (zeros.constant() && zeros.constant()->fingerprint() == elements.fingerprint()) return broadcast(zero, shape);
  return table(padded_to(elements, shape));
}

Value PaddedValues::table(Tensor elements) {
  const Value input = make_node(Input{elements.type()}, {});
  result_.graph.inputs.push_back({text("anyfer.table{}", result_.tables.size()), input});
  result_.tables.push_back(std::move(elements));
  return input;
}

Value PaddedValues::mask(int64_t length, const Shape& shape, int axis) {
  Shape own(shape.size(), 1);
  own[axis] = shape[axis];
  Tensor flags({DType::boolean, own});
  std::ranges::fill(flags.values<bool>().first(length), true);
  return table(std::move(flags));
}

PaddedGraph PaddedValues::finish(std::vector<NamedValue> outputs) {
  result_.graph.outputs = std::move(outputs);
  return std::move(result_);
}

}  // namespace anyfer
