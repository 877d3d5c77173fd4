#include "runtime/graph_key.hpp"

#include <unordered_map>

namespace anyfer {
namespace {

/// Each `describe` names all fields of its struct, so one that is added there does not compile until it is added here.
struct KeyWriter {
  std::string key;
  bool is_complete = true;

  void add_all(const auto&... items) { (add(items), ...); }

  template <class T>
  void add(const T& item) {
    if constexpr (std::is_scalar_v<T>) {
      key.append(reinterpret_cast<const char*>(&item), sizeof item);
    } else if constexpr (std::ranges::sized_range<T>) {
      add(std::ranges::size(item));
      for (const auto& each : item) add(each);
    } else {
      describe(item);
    }
  }

#define ANYFER_DESCRIBE(Type, ...)     \
  void describe(const Type& whole) {   \
    const auto& [__VA_ARGS__] = whole; \
    add_all(__VA_ARGS__);              \
  }
  ANYFER_DESCRIBE(TensorType, dtype, shape)
  ANYFER_DESCRIBE(Instruction, op, from, to, operands, literal)
  ANYFER_DESCRIBE(Window, size, stride, dilation, pad_begin, pad_end)
  ANYFER_DESCRIBE(Activation, kind, alpha, beta)
  ANYFER_DESCRIBE(Quantisation, scale, zero_point, dtype)
  ANYFER_DESCRIBE(IntegerConv, input, weight_scales, residual, sums, gate, gated, activated, output)
  ANYFER_DESCRIBE(Interpolate::Filter, positions, weights)
  ANYFER_DESCRIBE(Input, type)
  ANYFER_DESCRIBE(Constant, value)
  ANYFER_DESCRIBE(Reshape, shape)
  ANYFER_DESCRIBE(Transpose, permutation)
  ANYFER_DESCRIBE(Slice, axis, start, length, step)
  ANYFER_DESCRIBE(Broadcast, shape)
  ANYFER_DESCRIBE(Concat, axis)
  ANYFER_DESCRIBE(Pointwise, program)
  ANYFER_DESCRIBE(Conv, weights, bias, y, x, groups, activation, residual, integer)
  ANYFER_DESCRIBE(Pool, kind, y, x)
  ANYFER_DESCRIBE(Reduce, kind, axis)
  ANYFER_DESCRIBE(Softmax, axis)
  ANYFER_DESCRIBE(Expectation, axis, values)
  ANYFER_DESCRIBE(Normalise, axis, epsilon, scale, shift, activation)
  ANYFER_DESCRIBE(Gather, axis)
  ANYFER_DESCRIBE(Scatter, axis, combine)
  ANYFER_DESCRIBE(TopK, axis, count)
  ANYFER_DESCRIBE(Attention, scale)
  ANYFER_DESCRIBE(Interpolate, axis, rows, columns)
  ANYFER_DESCRIBE(GridSample, points, aligns_corners, repeats_border)
  ANYFER_DESCRIBE(Quantise, to)
  ANYFER_DESCRIBE(Dequantise, from)
#undef ANYFER_DESCRIBE

  void describe(const Tensor& tensor) { add_all(tensor.type(), tensor.fingerprint()); }
  template <class T>
  void describe(const std::optional<T>& item) {
    add(item.has_value());
    if (item) add(*item);
  }
  template <class T>
  void describe(const T&) {
    is_complete &= std::is_empty_v<T>;
  }
};

}  // namespace

std::optional<std::string> key_of(const Graph& graph) {
  KeyWriter writer;
  std::unordered_map<const Node*, int> places;
  for (const Value& value : sorted_values(graph)) {
    places.emplace(value.node(), places.size());
    writer.add_all(value->op.index(), value->inputs.size());
    std::visit([&](const auto& op) { writer.add(op); }, value->op);
    for (const Value& input : value->inputs) writer.add(places.at(input.node()));
    if (!value->inputs.empty()) writer.add(std::hash<std::string>()(value->layer.text()));
  }
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    writer.add(ports->size());
    for (const auto& [name, value] : *ports) writer.add_all(name, places.at(value.node()));
  }
  return writer.is_complete ? std::optional(std::move(writer.key)) : std::nullopt;
}

}  // namespace anyfer
