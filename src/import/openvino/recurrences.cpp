// Recurrent layers, in which text recognisers end.

#include "import/compositions.hpp"
#include "import/openvino/node.hpp"

namespace anyfer::openvino {
namespace {

/// The inputs are a sequence, the first states, the sequences' lengths, two matrices and the sums of the biases. All
/// but the last three have the batch first. `activations` are the defaults.
Names recurrent_layer(const Node& n, std::string_view type, std::string_view activations, const Names& parameters,
                      Attributes attributes) {
  NetworkBuilder& net = n.net;
  std::string given = n.word("activations", activations);
  std::erase(given, ' ');
  if (given != activations) n.refuse("activations");
  if (n.real("clip", 0) != 0) n.refuse("clip");
  const size_t states = type == "LSTM" ? 2 : 1;
  Names inputs{n.input(0), parameters[0], parameters[1], parameters[2], n.input(1 + states)};
  for (size_t i = 1; i <= states; ++i) inputs.push_back(n.input(i));
  attributes.insert({{"direction", n.word("direction", "forward")}, {"layout", 1}});
  Names results = net.add_with_outputs(1 + states, type, inputs, attributes);
  results[0] = net.transpose(results[0], {0, 2, 1, 3});
  return results;
}

/// Of a tensor [directions, gates * hidden, ...], the listed gates. -1 stands for one of zeros.
Name gates_of(const Node& n, size_t input, int64_t count, const Ints& order) {
  NetworkBuilder& net = n.net;
  const Names gates = net.add_with_outputs(count, "Split", {n.input(input)}, {{"axis", 1}, {"num_outputs", count}});
  Names parts;
  for (const int64_t gate : order) parts.push_back(gate < 0 ? net.apply("Sub", gates[0], gates[0]) : gates[gate]);
  return concatenate(net, parts, 1);
}

/// Its gates are in the order forget, input, cell, output, and ONNX's in the order input, output, forget, cell.
Outputs lstm(const Node& n) {
  const Ints order{1, 3, 0, 2};
  return recurrent_layer(
      n, "LSTM", "sigmoid,tanh,tanh",
      {gates_of(n, 4, 4, order), gates_of(n, 5, 4, order), gates_of(n, 6, 4, {1, 3, 0, 2, -1, -1, -1, -1})}, {});
}

/// If the reset comes last, the hidden gate's two biases cannot be summed, and the recurrent one is a fourth.
Outputs gru(const Node& n) {
  const bool resets_last = n.flag("linear_before_reset");
  const Name biases = gates_of(n, 5, resets_last ? 4 : 3, {0, 1, 2, -1, -1, resets_last ? 3 : -1});
  return recurrent_layer(n, "GRU", "sigmoid,tanh", {n.input(3), n.input(4), biases},
                         {{"linear_before_reset", resets_last}});
}

constexpr Operation kOperations[] = {
    {"GRUSequence", gru},
    {"LSTMSequence", lstm},
};

}  // namespace

const std::span<const Operation> kRecurrences = kOperations;

}  // namespace anyfer::openvino
