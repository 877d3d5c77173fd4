#include "import/onnx/model.hpp"

#include <algorithm>
#include <climits>
#include <filesystem>
#include <tuple>

#include "core/error.hpp"
#include "core/files.hpp"
#include "graph/element_codes.hpp"
#include "import/layer_order.hpp"
#include "import/onnx/tensors.hpp"

namespace anyfer::onnx {
namespace {

template <class Message>
using List = google::protobuf::RepeatedPtrField<Message>;

constexpr int kMaxNesting = 64;                         ///< Of functions and subgraphs.
constexpr size_t kMaxInlinedBytes = size_t{128} << 20;  ///< Functions that call functions can grow exponentially.

std::string canonical_domain(const std::string& domain) { return domain == "ai.onnx" ? "" : domain; }

/// What the nodes of the model, or of one call of a function, are read against.
struct Frame {
  std::map<std::string, int> versions;           ///< Of operator sets, by domain.
  std::map<std::string, std::string> arguments;  ///< New names: of a function's inputs, or a subgraph's own tensors.
  std::map<std::string, Attribute> attributes;   ///< Of the call.
  const Frame* outer = nullptr;                  ///< For a subgraph: what it sees besides its own names.
  std::string prefix;                            ///< Keeps the names of this call apart from all others.

  void use(const List<schema::OperatorSet>& sets) {
    for (const auto& set : sets)
      versions[canonical_domain(set.domain())] = std::clamp<int64_t>(set.version(), 0, INT_MAX);
  }

  std::string resolve(const std::string& name) const {
    if (const auto argument = arguments.find(name); argument != arguments.end()) return argument->second;
    if (outer) return outer->resolve(name);
    return name.empty() ? name : prefix + name;
  }
};

TensorType read_type(const schema::ValueInfo& info, bool is_input) {
  if (!info.type().has_tensor_type()) fail("it is not declared as a tensor; sequences and maps are not supported");
  const auto& declared = info.type().tensor_type();
  if (is_input && !declared.has_shape()) fail("it has no declared rank; export the model with input shapes");
  TensorType type{element_type(declared.elem_type()), {}};
  for (const auto& dim : declared.shape().dim()) {
    type.shape.push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value() : kUnknownDim);
  }
  return type;
}

class ModelReader {
 public:
  ModelReader(const schema::Model& model, DataFolder folder) : folder_(std::move(folder)) {
    for (const auto& function : model.functions()) {
      functions_[{canonical_domain(function.domain()), function.name(), function.overload()}] = &function;
    }
  }

  /// The ports of a subgraph (depth above 0) get only their names, since files need not declare more.
  Network read_graph(const schema::Graph& graph, const Frame& frame, int depth) {
    Network network;
    const auto add_constant = [&](const std::string& name, const auto& tensor) {
      network.constants[frame.resolve(name)] =
          in_context(text("tensor {:?}", name), [&] { return read_tensor(tensor, folder_); });
    };
    for (const auto& tensor : graph.initializer()) add_constant(tensor.name(), tensor);
    for (const auto& tensor : graph.sparse_initializer()) add_constant(tensor.values().name(), tensor);

    const auto read_port = [&](const schema::ValueInfo& info, bool is_input) {
      return in_context(text("{} {:?}", is_input ? "input" : "output", info.name()), [&] {
        return Port{frame.resolve(info.name()), depth == 0 ? read_type(info, is_input) : TensorType{}};
      });
    };
    for (const auto& input : graph.input()) {
      // Before IR version 4, every initialiser was listed as an input too.
      if (!network.constants.contains(frame.resolve(input.name()))) network.inputs.push_back(read_port(input, true));
    }
    for (const auto& output : graph.output()) network.outputs.push_back(read_port(output, false));
    add_layers(graph.node(), frame, depth, network.layers);
    return network;
  }

 private:
  /// Subgraphs may use the same names as each other, and a Network's are unique.
  Network read_subgraph(const schema::Graph& graph, const Frame& outer, int depth) {
    Frame frame{.versions = outer.versions, .attributes = outer.attributes, .outer = &outer, .prefix = outer.prefix};
    const size_t number = ++calls_;
    const auto rename = [&](const std::string& name) {
      if (!name.empty()) frame.arguments[name] = text("{}#{}", name, number);
    };
    for (const auto& input : graph.input()) rename(input.name());
    for (const auto& tensor : graph.initializer()) rename(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) rename(tensor.values().name());
    for (const auto& node : graph.node()) std::ranges::for_each(node.output(), rename);
    return read_graph(graph, frame, depth);
  }

  void add_layers(const List<schema::Node>& nodes, const Frame& frame, int depth, std::vector<Layer>& layers) {
    if (depth > kMaxNesting) fail("functions or subgraphs are recursive, or nested more than {} deep", kMaxNesting);
    for (const schema::Node& node : nodes) {
      if (!frame.prefix.empty()) {
        const size_t names = 1 + node.input_size() + node.output_size();
        count_inlined(sizeof(Layer) + node.ByteSizeLong() + names * (sizeof(std::string) + frame.prefix.size()));
      }
      Layer layer = read_layer(node, frame, depth);
      const auto function = functions_.find({canonical_domain(node.domain()), node.op_type(), node.overload()});
      if (function == functions_.end()) {
        layers.push_back(std::move(layer));
      } else {
        inline_call(layer, *function->second, frame, depth + 1, layers);
      }
    }
  }

  Layer read_layer(const schema::Node& node, const Frame& frame, int depth) {
    const std::string domain = canonical_domain(node.domain());
    Layer layer{.name = frame.prefix + (node.name().empty() && !node.output().empty() ? node.output(0) : node.name()),
                .type = domain.empty() ? node.op_type() : domain + "." + node.op_type(),
                .version = frame.versions.contains(domain) ? frame.versions.at(domain) : 0};
    for (const std::string& name : node.input()) layer.inputs.push_back(frame.resolve(name));
    for (const std::string& name : node.output()) layer.outputs.push_back(frame.resolve(name));
    for (const schema::Attribute& attribute : node.attribute()) {
      if (attribute.ref_attr_name().empty()) {
        layer.attributes[attribute.name()] = in_context(text("node {:?}: attribute {:?}", layer.name, attribute.name()),
                                                        [&] { return read_attribute(attribute, frame, depth); });
      } else if (frame.attributes.contains(attribute.ref_attr_name())) {
        layer.attributes[attribute.name()] = frame.attributes.at(attribute.ref_attr_name());
      }
    }
    return layer;
  }

  Attribute read_attribute(const schema::Attribute& attribute, const Frame& frame, int depth) {
    // clang-format off
    switch (attribute.type()) {
      case 1: return attribute.f();
      case 2: return attribute.i();
      case 3: return attribute.s();
      case 4: return read_tensor(attribute.t(), folder_);
      case 5: return std::make_shared<const Network>(read_subgraph(attribute.g(), frame, depth + 1));
      case 6: return std::vector<float>(attribute.floats().begin(), attribute.floats().end());
      case 7: return std::vector<int64_t>(attribute.ints().begin(), attribute.ints().end());
      case 8: return std::vector<std::string>(attribute.strings().begin(), attribute.strings().end());
      case 11: return read_tensor(attribute.sparse_tensor(), folder_);
      default: fail("attributes of type {} are not supported", attribute.type());
    }
    // clang-format on
  }

  void inline_call(const Layer& call, const schema::Function& function, const Frame& caller, int depth,
                   std::vector<Layer>& layers) {
    if (call.inputs.size() > function.input_size() || call.outputs.size() > function.output_size()) {
      fail("node {:?} has more inputs or outputs than its function {:?}", call.name, function.name());
    }
    Frame frame{
        .versions = caller.versions, .attributes = call.attributes, .prefix = text("{:.200}#{}/", call.name, ++calls_)};
    frame.use(function.opset_import());
    for (int i = 0; i < function.input_size(); ++i) {
      frame.arguments[function.input(i)] = i < call.inputs.size() ? call.inputs[i] : "";
    }
    for (const schema::Attribute& fallback : function.attribute_proto()) {
      count_inlined(fallback.ByteSizeLong());
      frame.attributes.emplace(fallback.name(), read_attribute(fallback, frame, depth));
    }
    add_layers(function.node(), frame, depth, layers);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      layers.push_back(
          {call.name, "Identity", frame.versions[""], {frame.resolve(function.output(i))}, {call.outputs[i]}});
    }
  }

  void count_inlined(size_t bytes) {
    inlined_bytes_ += bytes;
    if (inlined_bytes_ > kMaxInlinedBytes) fail("its functions expand to more than {} MiB", kMaxInlinedBytes >> 20);
  }

  DataFolder folder_;
  std::map<std::tuple<std::string, std::string, std::string>, const schema::Function*> functions_;
  size_t inlined_bytes_ = 0, calls_ = 0;
};

}  // namespace

std::optional<Network> read_model(std::string_view content, const DataFolder& folder) {
  schema::Model model;
#if GOOGLE_PROTOBUF_VERSION >= 4023000
  if (!model.ParseFromString(absl::MakeCordFromExternal(content, [] {}))) return std::nullopt;
#else  // Debian's, in the aarch64 build, has no cords and copies the weights once more.
  if (!model.ParseFromArray(content.data(), static_cast<int>(content.size()))) return std::nullopt;
#endif
  // The operator sets follow the graph, so a file that was cut between two fields lacks them.
  if (!model.has_graph() || model.opset_import().empty()) return std::nullopt;

  Frame frame;
  frame.use(model.opset_import());
  Network network = ModelReader(model, folder).read_graph(model.graph(), frame, 0);
  if (network.outputs.empty()) fail("the model has no outputs");
  for (const schema::Entry& entry : model.metadata_props()) network.metadata[entry.key()] = entry.value();
  order_layers(network);
  return network;
}

Tensor read_tensor_file(const std::string& path) {
  const std::vector<std::byte> bytes = read_file(path, INT_MAX);
  return in_context(path, [&] {
    schema::Tensor tensor;
    if (!tensor.ParseFromArray(bytes.data(), bytes.size())) fail("this is not an ONNX tensor");
    return read_tensor(tensor, {std::filesystem::absolute(path).parent_path()});
  });
}

}  // namespace anyfer::onnx
