// Recurrent layers. Text recognisers end in them. They are unrolled over time, which keeps a model one static graph. A
// sequence that is too long for that goes through one unrolled chunk of steps again and again.

#include <algorithm>
#include <numeric>

#include "operators/compose.hpp"
#include "operators/convolve.hpp"
#include "operators/quantise.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

constexpr int64_t kChunkSteps = 64;

/// Of the layer that runs a chunk: the index of its one direction. Its states and outputs have only that direction.
constexpr const char* kOnlyDirection = "anyfer.only_direction";

/// Of a quantised layer whose sequence has been rounded already.
constexpr const char* kHasRoundedInput = "anyfer.has_rounded_input";

/// The hidden state, and for an LSTM then the cell state. Each is [batch, hidden].
using State = std::vector<Value>;

/// A linear layer, whose weights every step shares.
struct Projection {
  Value matrix, bias;  ///< [outputs, depth] and [outputs]
  bool quantises_rows;

  Value operator()(const Value& rows) const {
    // The first state is mostly zeros, and folding their product would cost more than running several steps.
    const auto is_zero = [](float value) { return value == 0; };
    if (rows.constant() && rows.dtype() == DType::f32 && std::ranges::all_of(rows.constant()->values<float>(), is_zero))
      return broadcast(bias, {rows.shape()[0], matrix.shape()[0]});
    if (!quantises_rows) return convolve_rows(rows, matrix, bias);
    const DynamicBytes bytes = quantise_by_range(rows);
    return convolve_rows(bytes.centred() * bytes.scale, matrix, bias);
  }
};

/// The parameters of one direction.
struct Cell {
  Projection from_state;  ///< To [batch, gates * hidden].
  Value peepholes;        ///< [3 * hidden], or null.
  bool resets_last;
  Activation memory_limit;  ///< What an LSTM's cell state goes through.
  /// If not empty: the step to which an LSTM's hidden state is rounded, and its least and greatest multiple.
  std::vector<float> rounding;

  int64_t hidden() const { return from_state.matrix.shape()[1]; }
  Value gate(const Value& all, int64_t index) const { return slice(all, -1, index * hidden(), hidden()); }
};

Value sigmoid(const Value& x) { return unary(ScalarOp::sigmoid, x); }
Value hyperbolic(const Value& x) { return unary(ScalarOp::tanh, x); }

// In each step, `input` is the input's share of the gates' sums.

State plain_step(const Cell& cell, const Value& input, const State& state) {
  return {hyperbolic(input + cell.from_state(state[0]))};
}

State gated_step(const Cell& cell, const Value& input, const State& state) {
  const Value &h = state[0], recalled = cell.from_state(h), sums = input + recalled;
  const Value update = sigmoid(cell.gate(sums, 0)), reset = sigmoid(cell.gate(sums, 1));
  const Value kept = cell.resets_last ? reset * cell.gate(recalled, 2) : cell.gate(cell.from_state(reset * h), 2);
  return {(scalar(1) - update) * hyperbolic(cell.gate(input, 2) + kept) + update * h};
}

State memory_step(const Cell& cell, const Value& input, const State& state) {
  const Value sums = input + cell.from_state(state[0]);
  const auto gate = [&](int64_t index, const Value& memory) {
    const Value sum = cell.gate(sums, index);
    return sigmoid(cell.peepholes ? sum + cell.gate(cell.peepholes, index) * memory : sum);
  };
  const Value memory =
      activate(gate(2, state[1]) * state[1] + gate(0, state[1]) * hyperbolic(cell.gate(sums, 3)), cell.memory_limit);
  const Value h = gate(1, memory) * hyperbolic(memory);
  if (cell.rounding.empty()) return {h, memory};
  const Value step = scalar(cell.rounding[0]), steps = unary(ScalarOp::round, h / step);
  return {activate(steps, {Activation::Kind::clamp, cell.rounding[1], cell.rounding[2]}) * step, memory};
}

struct Recurrence {
  int64_t gates;
  size_t states;
  State (*step)(const Cell&, const Value&, const State&);
  std::vector<std::string> activations;
  /// As ONNX Runtime's quantiser leaves an LSTM: its weights are bytes [directions, depth, gates * hidden], whose
  /// scales and zero points are inputs 9 to 12, and what they multiply is quantised dynamically.
  bool is_quantised = false;
  Activation memory_limit;
  std::vector<float> rounding;
};

/// Input 1 or 2 for one direction, as floats [gates * hidden, depth].
Value read_cell_weights(Call& call, const Recurrence& kind, size_t index, int64_t direction) {
  const auto own = [&](size_t input) { return squeeze(slice(call.input(input), 0, direction, 1), 0); };
  in_range(call.input(index).rank(), 3, 3, "the weights' rank");
  if (!kind.is_quantised) return own(index);
  return transpose(call.apply("DequantizeLinear", {own(index), own(6 + 2 * index), own(7 + 2 * index)}), {1, 0});
}

void check_defaults(Call& call, const Recurrence& kind) {
  if (call.flag("input_forget")) fail("input_forget is not supported");
  if (!call.has("activations")) return;
  size_t index = 0;
  for (const std::string& name : call.attribute<std::vector<std::string>>("activations")) {
    if (name != kind.activations[index++ % kind.activations.size()])
      fail("the activation {:?} is not supported here", name);
  }
}

/// Runs over x [time, batch, features]. Returns each hidden state [time, 1, batch, hidden], then the last states.
std::vector<Value> run_direction(Call& call, const Recurrence& kind, const Value& x, int64_t direction,
                                 bool backwards) {
  const auto own = [&](const Value& both) { return squeeze(slice(both, 0, direction, 1), 0); };
  const Value recurrent = read_cell_weights(call, kind, 2, direction);
  const int64_t steps = in_range(x.shape()[0], 1, kMaxRepeats, "the sequence's length"), batch = x.shape()[1];
  const int64_t hidden = call.integer("hidden_size", recurrent.shape()[1]);
  if (hidden != recurrent.shape()[1])
    fail("hidden_size does not match the weights {}", to_string(call.input(2).type()));
  const int64_t width = kind.gates * hidden;
  const Value biases = call.optional_input(3) ? own(call.input(3)) : broadcast(scalar(0), {2 * width});
  const Cell cell{{recurrent, slice(biases, 0, width, width), kind.is_quantised},
                  call.optional_input(7) ? own(call.input(7)) : Value(),
                  call.flag("linear_before_reset"),
                  kind.memory_limit,
                  kind.rounding};
  const Projection from_input{read_cell_weights(call, kind, 1, direction), slice(biases, 0, 0, width),
                              kind.is_quantised && !call.flag(kHasRoundedInput)};
  const Value inputs = split_axis(from_input(merge_axes(x, 0, 2)), 0, {steps, batch});
  const Value lengths = call.optional_input(4);
  State state;
  for (size_t i = 0; i < kind.states; ++i) {
    const Value initial = call.optional_input(5 + i);
    const int axis = call.flag("layout") ? 1 : 0;
    const int64_t index = call.has(kOnlyDirection) ? 0 : direction;
    state.push_back(broadcast(initial ? squeeze(slice(initial, axis, index, 1), axis) : scalar(0), {batch, hidden}));
  }
  std::vector<Value> history(steps);
  for (int64_t i = 0; i < steps; ++i) {
    const int64_t time = backwards ? steps - 1 - i : i;
    const Value is_running = lengths ? less(integer(time, lengths.dtype()), along(lengths, 0, 2)) : Value();
    const auto unless_ended = [&](const Value& a, const Value& b) { return lengths ? select(is_running, a, b) : a; };
    const State next = kind.step(cell, squeeze(slice(inputs, 0, time, 1), 0), state);
    history[time] = reshape(unless_ended(next[0], scalar(0)), {1, 1, batch, hidden});
    for (size_t j = 0; j < state.size(); ++j) state[j] = unless_ended(next[j], state[j]);
  }
  std::vector<Value> results{concat(history, 0)};
  for (const Value& last : state) results.push_back(unsqueeze(last, 0));
  return results;
}

/// A long sequence, as the host takes it through the chunks. Its inputs are the sequence, those of the lengths and the
/// initial states that the layer has, and what the bodies have captured. Each body takes a chunk, the lengths from its
/// start if there are any, the states, and the captured tensors.
struct Chunks {
  struct Direction {
    Subgraph body;
    bool is_backwards;
  };
  std::vector<Direction> directions;
  bool has_lengths;
  std::vector<bool> has_initial;
  int time_axis;  ///< Of the sequence and the history. The latter's direction follows it, and a state's is that axis.
  int64_t hidden;

  std::vector<Tensor> operator()(InputTensors inputs, const BodyRunner& run_body) const {
    auto next = inputs.begin();
    const Tensor &x = *next++, lengths = has_lengths ? *next++ : Tensor();
    const int64_t steps = x.shape()[time_axis], chunks = ceil_div(steps, kChunkSteps);
    Shape shape{x.shape()[1 - time_axis], hidden};
    shape.insert(shape.begin() + time_axis, std::ssize(directions));
    std::vector<Tensor> initial, outputs(1);
    for (const bool is_given : has_initial) {
      initial.push_back(is_given ? broadcast_tensor(*next++, shape) : Tensor({DType::f32, shape}));
      outputs.emplace_back(TensorType{DType::f32, shape});
    }
    const View states = View::row_major(shape);
    shape.insert(shape.begin() + time_axis, steps);
    outputs[0] = Tensor({DType::f32, shape});

    const size_t first_state = has_lengths ? 2 : 1;
    for (int64_t index = 0; index < std::ssize(directions); ++index) {
      const View own_state = states.sliced(time_axis, index, 1);
      const View own_history = View::row_major(shape).sliced(time_axis + 1, index, 1);
      std::vector<Tensor> arguments(first_state);
      for (const Tensor& state : initial) arguments.push_back(read_view(state, own_state));
      arguments.insert(arguments.end(), next, inputs.end());
      for (int64_t chunk = 0; chunk < chunks; ++chunk) {
        const int64_t start = (directions[index].is_backwards ? chunks - 1 - chunk : chunk) * kChunkSteps;
        const int64_t length = std::min(kChunkSteps, steps - start);
        arguments[0] = read_view(x, View::row_major(x.shape()).sliced(time_axis, start, length));
        if (has_lengths) arguments[1] = lengths_from(start, lengths);
        const std::vector<Tensor> results = run_body(directions[index].body, arguments);
        write_view(outputs[0], own_history.sliced(time_axis, start, length), results[0]);
        std::copy(results.begin() + 1, results.end(), arguments.begin() + first_state);
      }
      for (size_t i = 0; i < initial.size(); ++i) write_view(outputs[1 + i], own_state, arguments[first_state + i]);
    }
    return outputs;
  }

  static Tensor lengths_from(int64_t start, const Tensor& lengths) {
    Ints left = lengths.to_ints();
    for (int64_t& length : left) length = std::clamp(length, start, start + kChunkSteps) - start;
    return Tensor::from_ints(lengths.shape(), left).converted(lengths.dtype());
  }
};

[[noreturn]] void run_in_chunks(Call& call, const Recurrence& kind, const std::vector<bool>& are_backwards,
                                int64_t hidden) {
  Layer layer = call.layer();
  layer.inputs.resize(std::max(layer.inputs.size(), 5 + kind.states));
  layer.outputs.clear();
  Chunks chunks{.has_lengths = !layer.inputs[4].empty(), .time_axis = call.flag("layout") ? 1 : 0, .hidden = hidden};
  Network body;
  std::vector<std::string> inputs;
  const auto add_argument = [&](size_t index) {
    if (!layer.inputs[index].empty()) inputs.push_back(layer.inputs[index]);
    body.inputs.push_back({layer.inputs[index] = text("{}@chunk/input{}", layer.name, index)});
  };
  add_argument(0);
  if (chunks.has_lengths) add_argument(4);
  for (size_t i = 5; i < 5 + kind.states; ++i) {
    const Value initial = call.optional_input(i);
    if (initial && (initial.rank() != 3 || initial.shape()[chunks.time_axis] != std::ssize(are_backwards)))
      fail("the initial state {} does not match the directions", to_string(initial.type()));
    chunks.has_initial.push_back(static_cast<bool>(initial));
    add_argument(i);
  }
  for (size_t i = 0; i <= kind.states; ++i)
    body.outputs.push_back({layer.outputs.emplace_back(text("{}@chunk/output{}", layer.name, i))});
  body.layers = {layer};
  std::ranges::copy(call.capture(body), std::back_inserter(inputs));
  for (const bool is_backwards : are_backwards) {
    body.layers[0].attributes[kOnlyDirection] = std::ssize(chunks.directions);
    chunks.directions.push_back({std::make_shared<const Network>(body), is_backwards});
  }
  call.run_as_loop(std::move(inputs), std::move(chunks));
}

/// Dynamic quantisation takes its range from the whole sequence, so that is rounded before it is cut into chunks.
[[noreturn]] void round_input_first(Call& call) {
  Layer layer = call.layer();
  const std::string stem = std::accumulate(layer.outputs.begin(), layer.outputs.end(), layer.name) + "@rounded";
  const std::vector<std::string> parts{stem + "/bytes", stem + "/scale", stem + "/zero_point"};
  Network network{.layers = {{layer.name, "DynamicQuantizeLinear", kNewestVersion, {layer.inputs[0]}, parts},
                             {layer.name, "DequantizeLinear", kNewestVersion, parts, {stem}}}};
  layer.inputs[0] = stem;
  layer.attributes[kHasRoundedInput] = int64_t{1};
  network.layers.push_back(std::move(layer));
  call.replace_with(std::move(network));
}

Results unroll(Call& call, const Recurrence& kind) {
  check_defaults(call, kind);
  const bool batch_first = call.flag("layout");
  const Value x = transpose(call.float_input(0), batch_first ? std::vector{1, 0, 2} : std::vector{0, 1, 2});
  const std::string_view direction = call.choice("direction", {"forward", "reverse", "bidirectional"});
  std::vector<bool> are_backwards{direction == "reverse"};
  if (direction == "bidirectional") are_backwards.push_back(true);
  const bool is_long = x.shape()[0] > kMaxRepeats && !call.has(kOnlyDirection);
  // One step checks a long sequence's weights and attributes.
  const Value steps = is_long ? slice(x, 0, 0, 1) : x;
  const int64_t last = std::ssize(are_backwards) - 1;
  const int64_t first = in_range(call.integer(kOnlyDirection, 0), 0, last, "the direction");
  std::vector<Value> results = run_direction(call, kind, steps, first, are_backwards[first]);
  const State second = last > 0 && !call.has(kOnlyDirection) ? run_direction(call, kind, steps, 1, true) : State();
  if (is_long && kind.is_quantised && !call.flag(kHasRoundedInput)) round_input_first(call);
  if (is_long) run_in_chunks(call, kind, are_backwards, results[0].shape().back());
  for (size_t i = 0; i < results.size(); ++i) {
    const int direction_axis = i == 0 ? 1 : 0;
    if (!second.empty()) results[i] = concat({results[i], second[i]}, direction_axis);
    if (batch_first) results[i] = move_axis(results[i], direction_axis + 1, 0);
  }
  return results;
}

Results rnn(Call& call) { return unroll(call, {1, 1, plain_step, {"Tanh"}}); }
Results gru(Call& call) { return unroll(call, {3, 1, gated_step, {"Sigmoid", "Tanh"}}); }

Recurrence long_short_term_memory() { return {4, 2, memory_step, {"Sigmoid", "Tanh", "Tanh"}}; }

Results lstm(Call& call) { return unroll(call, long_short_term_memory()); }

Results quantised_lstm(Call& call) {
  Recurrence kind = long_short_term_memory();
  kind.is_quantised = true;
  return unroll(call, kind);
}

/// TFLite's, which bounds its cell state, and in a quantised model rounds its hidden state at every step.
Results clipped_lstm(Call& call) {
  Recurrence kind = long_short_term_memory();
  const float limit = call.real("cell_clip", 0);
  if (limit > 0) kind.memory_limit = {Activation::Kind::clamp, -limit, limit};
  if (call.has("rounding")) {
    kind.rounding = call.attribute<std::vector<float>>("rounding");
    in_range(std::ssize(kind.rounding), 3, 3, "the length of rounding");
  }
  return unroll(call, kind);
}

constexpr std::string_view kLimits = "The default activations, and no `clip`.";

constexpr Operator kRecurrenceOperators[] = {
    {"GRU", gru, kLimits},
    {"LSTM", lstm, kLimits},
    {"RNN", rnn, kLimits},
    {"anyfer.ClippedLSTM", clipped_lstm, kLimits},
    {"com.microsoft.DynamicQuantizeLSTM", quantised_lstm, kLimits},
};

}  // namespace

const OperatorFamily kRecurrences{"Recurrent layers", kRecurrenceOperators};

}  // namespace anyfer
