#include "backends/dla/loadable.hpp"

#include <algorithm>
#include <cctype>
#include <filesystem>

#include "backends/dla/dla_device.hpp"
#include "backends/dla/session.hpp"
#include "core/error.hpp"
#include "graph/builder.hpp"

namespace anyfer::dla {
namespace {

constexpr const char* kFile = "anyfer.dla_loadable";

bool has_dla() {
  try {
    return core_count() > 0;
  } catch (const Error&) {
    return false;
  }
}

/// A DLA knows only four axes, and fills up a shorter shape with ones.
Port without_trailing_ones(Port port) {
  while (port.type.rank() > 2 && port.type.shape.back() == 1) port.type.shape.pop_back();
  return port;
}

Network describe(std::span<const std::byte> file) {
  Session session(0);
  session.load(file);
  Network network{.constants = {{kFile, Tensor::from_bytes({DType::u8, {std::ssize(file)}}, file)}}};
  for (const Session::Binding& input : session.inputs()) network.inputs.push_back(input.layout.port());
  for (const Session::Binding& output : session.outputs()) {
    network.outputs.push_back(without_trailing_ones(output.layout.port()));
  }
  return network;
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char c) { return std::isalnum(c) || std::ranges::count("_-+=:,./", c) > 0; };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

std::string trtexec_advice(const std::filesystem::path& path, const Network& network) {
  std::string extension = path.extension();
  std::ranges::transform(extension, extension.begin(), [](unsigned char c) { return std::tolower(c); });
  const bool is_onnx = extension == ".onnx";
  const bool has_open_shapes = std::ranges::any_of(
      network.inputs, [](const Port& input) { return std::ranges::count(input.type.shape, kUnknownDim) > 0; });
  std::filesystem::path onnx = is_onnx ? path : "model.onnx", saved = onnx.filename();
  return text(
      "{}run: trtexec {} --useDLACore=0 --buildDLAStandalone --fp16 --inputIOFormats=fp16:chw16 "
      "--outputIOFormats=fp16:chw16 {}",
      is_onnx && !has_open_shapes ? "" : "export it as ONNX with fixed shapes, and ",
      shell_word("--onnx=" + onnx.string()), shell_word("--saveEngine=" + saved.replace_extension(".dla").string()));
}

}  // namespace

Network import_or_load(std::span<const std::byte> file, const std::function<Network()>& import) {
  try {
    return import();
  } catch (const Error& as_model) {
    if (file.empty() || !has_dla()) throw;
    try {
      return describe(file);
    } catch (const Error& as_loadable) {
      fail("{}; if it is a DLA loadable: {}", as_model.what(), as_loadable.what());
    }
  }
}

bool is_loadable(const Network& network) { return network.layers.empty() && network.constants.contains(kFile); }

Graph graph_of(const Network& loadable, const std::vector<Shape>& input_shapes) {
  Graph graph;
  std::vector<Value> inputs;
  for (const auto& [name, type] : loadable.inputs) {
    if (const Shape& wanted = input_shapes.at(inputs.size()); wanted != type.shape) {
      fail("a DLA loadable's shapes are fixed: \"{}\" is {}, not {}", name, to_string(type.shape), to_string(wanted));
    }
    inputs.push_back(cast(add_input(graph, name, type), DType::f32));
  }
  int64_t count = 0;
  for (const Port& output : loadable.outputs) count += output.type.count();
  const Value joined = make_node(Loadable{loadable.constants.at(kFile), count}, inputs);
  name_new_nodes(joined, "loadable");

  int64_t start = 0;
  for (const auto& [name, type] : loadable.outputs) {
    graph.outputs.push_back({name, cast(reshape(slice(joined, 0, start, type.count()), type.shape), type.dtype)});
    name_new_nodes(graph.outputs.back().value, name);
    start += type.count();
  }
  return graph;
}

void check_pairing(const std::string& path, const Network& network, const DeviceInfo& device,
                   std::optional<Precision> precision) {
  if (!is_loadable(network)) {
    if (!names_a_dla(device.id)) return;
    fail("{}: a DLA runs only loadables from NVIDIA's compiler. To make one, {}", path, trtexec_advice(path, network));
  }
  if (!names_a_dla(device.id)) fail("{}: this is a DLA loadable, which {} cannot run: use dla[:N]", path, device.id);
  if (precision && precision != Precision::f16) {
    fail("{}: a DLA cannot run in {}; a loadable's precision is fixed when it is made", path, name_of(*precision));
  }
}

}  // namespace anyfer::dla
