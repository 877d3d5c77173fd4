#include "import/openvino/model.hpp"

#include <algorithm>
#include <pugixml.hpp>
#include <ranges>
#include <set>
#include <utility>

#include "import/dependency_order.hpp"
#include "import/openvino/control_flow.hpp"
#include "import/openvino/metadata.hpp"
#include "import/openvino/weights.hpp"

namespace anyfer::openvino {
namespace {

const Operation* find_operation(std::string_view type) {
  for (const std::span<const Operation> family :
       {kArithmetic, kWindows, kRearrangements, kRecurrences, kDetections, kRegions}) {
    const auto found = std::ranges::find(family, type, &Operation::type);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

std::string_view type_of(const pugi::xml_node& layer) { return layer.attribute("type").value(); }

Shape shape_of(const pugi::xml_node& port) {
  Shape shape;
  for (const pugi::xml_node& dim : port.children("dim")) {
    shape.push_back(std::clamp<int64_t>(dim.text().as_llong(kUnknownDim), kUnknownDim, kMaxElements));
  }
  if (shape.size() > kMaxRank) fail("{} has more than {} axes", to_string(shape), kMaxRank);
  return shape;
}

TensorType port_type(const pugi::xml_node& port) {
  std::string precision = port.attribute("precision").as_string("f32");
  for (char& c : precision) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return {element_type_named(precision), shape_of(port)};
}

/// Of a Parameter. OpenVINO goes by the attribute and not by the port, so that is where people edit it. An open length
/// is "?", -1 or a range such as "1..8".
Shape declared_shape(const Node& node) {
  if (!node.has("shape")) return node.output().shape;
  const std::string list = node.word("shape", "");
  if (list.find("...") != std::string::npos) {
    fail("the input's rank is open; convert the model again with a shape, as in `ovc --input [?,3,?,?]`");
  }
  Shape shape;
  for (const auto part : std::views::split(list, ',')) {
    const std::string_view word(part.begin(), part.end());
    const bool is_open = word.find_first_of("?.") != std::string_view::npos;
    for (const int64_t length : is_open ? Ints{kUnknownDim} : parse_ints(word)) {
      shape.push_back(std::min(length, kMaxElements));
    }
  }
  return shape;
}

/// A tensor's names lie between commas, and one inside a name is escaped.
std::set<std::string> names_in(std::string_view list) {
  std::set<std::string> names;
  std::string name;
  for (size_t i = 0; i <= list.size(); ++i) {
    const bool is_escape = list.substr(i).starts_with("\\,");
    if (i < list.size() && list[i] != ',') {
      name += list[is_escape ? ++i : i];
    } else if (!name.empty()) {
      names.insert(std::exchange(name, ""));
    }
  }
  return names;
}

/// A port of a layer, by their ids.
using PortId = std::pair<int64_t, int64_t>;

/// What a model and the bodies of its loops share.
struct Translation {
  int version;
  Weights weights;
  NetworkBuilder net;
};

/// Of the model, or of the body of a loop or a branch.
class GraphReader {
 public:
  GraphReader(const pugi::xml_node& root, Translation& whole) : whole_(whole), net_(whole.net) {
    for (const pugi::xml_node& layer : root.child("layers").children("layer")) {
      const int64_t id = layer.attribute("id").as_llong();
      if (!layers_.emplace(id, layer).second) fail("two layers have the id {}", id);
      if (type_of(layer) == "Parameter") parameters_.push_back(id);
      if (type_of(layer) == "Result") results_.push_back(id);
    }
    for (const pugi::xml_node& edge : root.child("edges").children("edge")) {
      const auto number = [&](const char* name) { return edge.attribute(name).as_llong(); };
      sources_[{number("to-layer"), number("to-port")}] = {number("from-layer"), number("from-port")};
    }
    std::vector<int64_t> roots = parameters_;
    roots.insert(roots.end(), results_.begin(), results_.end());
    order_ = dependency_order(
        roots, [&](int64_t id) { return layers_read_by(id); }, [&](int64_t id) { return name_of_layer(id); });
  }

  Network read() {
    Unsupported unsupported;
    count_unsupported(unsupported, 0);
    unsupported.report();
    for (const int64_t id : order_) in_context(describe(id), [&] { translate(id); });
    return net_.finish();
  }

 private:
  struct Source {
    Name tensor;
    pugi::xml_node port;
  };

  std::string name_of_layer(int64_t id) const { return layers_.at(id).attribute("name").value(); }

  std::string describe(int64_t id) const { return text("node {:?} ({})", name_of_layer(id), type_of(layers_.at(id))); }

  void count_unsupported(Unsupported& unsupported, int depth) const {
    constexpr int kMaxNesting = 16;
    if (depth > kMaxNesting)
      fail("loops and branches that are nested more than {} deep are not supported", kMaxNesting);
    for (const int64_t id : order_) {
      const std::string type(type_of(layers_.at(id)));
      if (type == "Loop" || type == "If" || type == "TensorIterator") {
        for (const char* body : {"body", "then_body", "else_body"}) {
          in_context(describe(id), [&] {
            GraphReader(layers_.at(id).child(body), whole_).count_unsupported(unsupported, depth + 1);
          });
        }
      } else if (type != "Parameter" && type != "Result" && type != "Const" && !find_operation(type)) {
        unsupported.add(type);
      }
    }
  }

  std::vector<PortId> sources_of(int64_t id) const {
    std::vector<PortId> sources;
    for (const pugi::xml_node& port : layers_.at(id).child("input").children("port")) {
      const auto found = sources_.find({id, port.attribute("id").as_llong()});
      if (found == sources_.end() || !layers_.contains(found->second.first)) {
        fail("input {} of node {:?} is not connected", sources.size() + 1, name_of_layer(id));
      }
      sources.push_back(found->second);
    }
    return sources;
  }

  std::vector<int64_t> layers_read_by(int64_t id) const {
    std::vector<int64_t> ids;
    for (const PortId& source : sources_of(id)) ids.push_back(source.first);
    return ids;
  }

  Node read_node(int64_t id) {
    const pugi::xml_node& layer = layers_.at(id);
    const std::string_view set = layer.attribute("version").as_string("opset1");
    const Ints number = set.starts_with("opset") ? parse_ints(set.substr(5)) : Ints();
    Node node{net_, number.empty() ? 1 : static_cast<int>(std::clamp<int64_t>(number[0], 1, INT16_MAX))};
    for (const pugi::xml_attribute& entry : layer.child("data").attributes()) node.data[entry.name()] = entry.value();
    for (const PortId& port : sources_of(id)) {
      const auto found = tensors_.find(port);
      if (found == tensors_.end()) fail("it reads an output of {:?} that is not supported", name_of_layer(port.first));
      // A filter's bits are packed from the lowest on, and those of any other constant from the highest.
      if (found->second.port.attribute("precision").value() == std::string_view("BIN") &&
          type_of(layer) != "BinaryConvolution") {
        fail("one-bit numbers are supported only in a BinaryConvolution");
      }
      node.inputs.push_back(found->second.tensor);
      node.input_shapes.push_back(shape_of(found->second.port));
    }
    for (const pugi::xml_node& port : layer.child("output").children("port")) node.outputs.push_back(port_type(port));
    return node;
  }

  void translate(int64_t id) {
    const pugi::xml_node& layer = layers_.at(id);
    const std::string_view type = type_of(layer);
    const Node node = read_node(id);
    net_.begin_node(name_of_layer(id));
    if (type == "Result") return add_output(id, node);
    const auto write_body = [&](const pugi::xml_node& body, const BodyTensors& parameters) {
      return GraphReader(body, whole_).write_as_body(parameters);
    };
    define(id, type == "Const"            ? Names{net_.constant(whole_.weights.read(node))}
               : type == "Parameter"      ? Names{add_input(id, node)}
               : type == "Loop"           ? write_loop(layer, node, write_body)
               : type == "If"             ? write_if(layer, node, write_body)
               : type == "TensorIterator" ? write_iterator(layer, node, write_body)
                                          : apply(*find_operation(type), node));
  }

  BodyTensors write_as_body(const BodyTensors& parameters) {
    BodyTensors results;
    for (const int64_t id : order_) {
      in_context(describe(id), [&] {
        const std::string_view type = type_of(layers_.at(id));
        const Node node = read_node(id);
        if (type == "Parameter") {
          if (!parameters.contains(id)) fail("the port map gives it no input");
          define(id, {parameters.at(id)});
        } else if (type == "Result") {
          results[id] = node.input(0);
        } else {
          translate(id);
        }
      });
    }
    return results;
  }

  void define(int64_t id, const Names& names) {
    size_t index = 0;
    for (const pugi::xml_node& port : layers_.at(id).child("output").children("port")) {
      if (index < names.size() && !names[index].empty()) {
        tensors_[{id, port.attribute("id").as_llong()}] = {names[index], port};
      }
      ++index;
    }
  }

  Names apply(const Operation& operation, const Node& node) {
    if (node.word("auto_broadcast", "") == "pdpd") node.refuse("auto_broadcast");
    return operation.translate ? operation.translate(node).names : Names{net_.add(operation.same_as, node.inputs)};
  }

  /// Version 10 kept f16 inside: programs of its time gave and took f32.
  TensorType seen_from_outside(TensorType type) const {
    if (whole_.version == 10 && type.dtype == DType::f16) type.dtype = DType::f32;
    return type;
  }

  Name add_input(int64_t id, const Node& node) {
    const std::set<std::string> names =
        names_in(layers_.at(id).child("output").child("port").attribute("names").value());
    const std::string own = name_of_layer(id), name = names.empty() || names.contains(own) ? own : *names.begin();
    const DType dtype =
        node.has("element_type") ? element_type_named(node.word("element_type", "")) : node.output().dtype;
    port_names_.insert(name);
    return net_.add_input(name, seen_from_outside({dtype, declared_shape(node)}));
  }

  /// In version 10, one of several outputs also has its place among them.
  std::string name_after_layer(int64_t id, const pugi::xml_node& port) const {
    const auto ports = port.parent().children("port");
    if (whole_.version > 10 || std::next(ports.begin()) == ports.end()) return name_of_layer(id);
    size_t place = 0;
    for (auto earlier = ports.begin(); *earlier != port; ++earlier) ++place;
    return text("{}.{}", name_of_layer(id), place);
  }

  /// It is called as OpenVINO calls it: by the first of the tensor's names, or else after the layer that makes it.
  void add_output(int64_t id, const Node& node) {
    const Name& tensor = node.input(0);
    const PortId source = sources_of(id)[0];
    const pugi::xml_node port = tensors_.at(source).port;
    std::set<std::string> names = names_in(layers_.at(id).attribute("output_names").value());
    if (names.empty()) names = names_in(port.attribute("names").value());
    std::string name = names.empty() ? name_after_layer(source.first, port) : *names.begin();
    while (!port_names_.insert(name).second) name += text(".{}", id);
    net_.add_output(name, tensor, seen_from_outside(port_type(port)));
  }

  Translation& whole_;
  NetworkBuilder& net_;
  std::map<int64_t, pugi::xml_node> layers_;
  std::vector<int64_t> parameters_, results_, order_;
  std::map<PortId, PortId> sources_;
  std::map<PortId, Source> tensors_;
  std::set<std::string> port_names_;
};

/// What Model API's tools and Ultralytics write under <rt_info><model_info>.
std::map<std::string, std::string> model_info(const pugi::xml_node& root) {
  std::map<std::string, std::string> entries;
  for (const pugi::xml_node& entry : root.child("rt_info").child("model_info").children()) {
    entries[entry.name()] = entry.attribute("value").value();
  }
  return entries;
}

}  // namespace

bool is_model(std::string_view content) {
  std::string head(content.substr(0, 4096));
  std::erase(head, '\0');  // In UTF-16, every other byte is.
  const size_t start = head.find_first_not_of("\xef\xbb\xbf\xff\xfe \t\r\n"), tag = head.find("<net");
  return tag != std::string::npos && head[start] == '<' && std::isspace(static_cast<unsigned char>(head[tag + 4]));
}

Network read_model(std::string_view content, const Companions& companions) {
  pugi::xml_document document;
  if (const pugi::xml_parse_result parsed = document.load_buffer(content.data(), content.size()); !parsed) {
    fail("this OpenVINO IR file is truncated or damaged at byte {}: {}", parsed.offset, parsed.description());
  }
  const pugi::xml_node root = document.child("net");
  const int version = root.attribute("version").as_int();
  if (version < 10) {
    fail(
        "this is version {} of OpenVINO IR, and only 10 and 11 are supported; download the model from Open Model Zoo "
        "2020.1 or later, or convert its original again with `ovc`",
        version);
  }
  if (version > 11) fail("this is version {} of OpenVINO IR, and only 10 and 11 are supported", version);
  Translation whole{version, Weights(companions)};
  Network network = GraphReader(root, whole).read();
  network.metadata.merge(read_metadata(model_info(root), companions));
  return network;
}

}  // namespace anyfer::openvino
