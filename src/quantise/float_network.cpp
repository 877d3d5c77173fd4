#include "quantise/float_network.hpp"

#include <algorithm>
#include <ranges>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "import/network_builder.hpp"
#include "operators/scope.hpp"

namespace anyfer {
namespace {

template <class T>
T attribute_of(const Layer& layer, const std::string& name, const T& fallback) {
  const auto found = layer.attributes.find(name);
  const T* value = found == layer.attributes.end() ? nullptr : std::get_if<T>(&found->second);
  return value ? *value : fallback;
}

bool varies(const Value& value) { return value && is_float(value.dtype()) && !value.constant(); }

std::optional<ProductLayer> as_product(const Layer& layer, size_t index, const Scope& scope) {
  if (layer.type != "Conv" && layer.type != "Gemm" && layer.type != "MatMul") return std::nullopt;
  if (!varies(scope.find(layer.outputs[0]))) return std::nullopt;
  const Value x = scope.find(layer.inputs[0]), weights = scope.find(layer.inputs[1]);
  if (!varies(x) || !weights.constant()) return std::nullopt;
  ProductLayer product{
      .index = index, .weights = *weights.constant(), .elements = scope.find(layer.outputs[0]).type().count()};
  if (layer.type == "Conv") {
    if (weights.rank() > 4) return std::nullopt;
    product.groups = attribute_of<int64_t>(layer, "group", 1);
    product.is_pixelwise = product.groups == 1 && weights.type().count() == weights.shape()[0] * weights.shape()[1];
  } else {
    const bool is_plain = attribute_of(layer, "alpha", 1.0F) == 1 && attribute_of(layer, "beta", 1.0F) == 1 &&
                          attribute_of<int64_t>(layer, "transA", 0) == 0;
    if (weights.rank() != 2 || !is_plain) return std::nullopt;
    product.output_axis = attribute_of<int64_t>(layer, "transB", 0) == 0 ? 1 : 0;
    product.channel_axis = x.rank() - 1;
  }
  // One output is a weighted sum, such as the one that ends YOLO's boxes. It gains nothing and needs every digit.
  const int64_t outputs = weights.shape()[product.output_axis];
  if (outputs == 1) return std::nullopt;
  if (layer.type != "MatMul") product.bias = Tensor({DType::f32, {outputs}});
  if (layer.inputs.size() > 2 && !layer.inputs[2].empty()) {
    const Value bias = scope.find(layer.inputs[2]);
    if (!bias.constant() || bias.type().count() != outputs || bias.shape().back() != outputs) return std::nullopt;
    product.bias = bias.constant()->reshaped({outputs});
  }
  const auto is_finite = [](float number) { return std::isfinite(number); };
  const bool are_finite = std::ranges::all_of(product.weights.values<float>(), is_finite) &&
                          std::ranges::all_of(product.bias.values<float>(), is_finite);
  return are_finite ? std::optional(product) : std::nullopt;
}

/// The tensors among which the layer only moves elements, with its inputs first; none if it computes.
std::vector<std::string> moved_by(const Layer& layer, const Scope& scope) {
  constexpr std::string_view kMovers[] = {"Concat", "Flatten", "Identity", "MaxPool",   "Reshape",  "Resize",
                                          "Slice",  "Split",   "Squeeze",  "Transpose", "Unsqueeze"};
  if (std::ranges::count(kMovers, layer.type) == 0 || attribute_of<std::string>(layer, "mode", "nearest") != "nearest")
    return {};
  std::vector<std::string> tensors(layer.inputs.begin(),
                                   layer.type == "Concat" ? layer.inputs.end() : layer.inputs.begin() + 1);
  tensors.insert(tensors.end(), layer.outputs.begin(), layer.outputs.end());
  return std::ranges::all_of(tensors, [&](const std::string& name) { return varies(scope.find(name)); })
             ? tensors
             : std::vector<std::string>();
}

/// Finds the products' neighbours, the last of them, and their sums.
void link_products(FloatNetwork& floats) {
  struct Ancestry {
    std::set<size_t> nearest;  ///< Products.
    int depth = 0, readers = 0;
    std::optional<size_t> maker;
  };
  std::map<std::string, Ancestry> tensors;
  for (const Port& output : floats.network.outputs) ++tensors[output.name].readers;
  for (const Layer& layer : floats.network.layers) {
    for (const std::string& input : layer.inputs) ++tensors[input].readers;
  }
  size_t next = 0;
  for (const Layer& layer : floats.network.layers) {
    Ancestry own;
    for (const std::string& input : layer.inputs) {
      own.nearest.insert(tensors[input].nearest.begin(), tensors[input].nearest.end());
      own.depth = std::max(own.depth, tensors[input].depth);
    }
    if (next < floats.products.size() && &floats.layer_of(floats.products[next]) == &layer) {
      for (const size_t earlier : own.nearest) {
        floats.products[earlier].neighbours.insert(next);
        floats.products[earlier].is_last = false;
      }
      floats.products[next].neighbours = own.nearest;
      own = {.nearest = {next}, .depth = own.depth + 1, .maker = next};
      ++next;
    } else if (layer.type == "Add") {
      const Ancestry &a = tensors[layer.inputs[0]], &b = tensors[layer.inputs[1]];
      if (a.maker && b.maker && a.readers == 1 && b.readers == 1)
        floats.sums.push_back(b.depth > a.depth ? ProductSum{*b.maker, *a.maker} : ProductSum{*a.maker, *b.maker});
    }
    for (const std::string& output : layer.outputs) {
      own.readers = tensors[output].readers;
      if (!output.empty()) tensors[output] = own;
    }
  }
}

/// Goes back from what the products read, through the layers that move elements.
void find_groups(FloatNetwork& floats, const Scope& scope) {
  std::map<std::string, std::string> parents;
  const auto root_of = [&](std::string name) {
    while (parents.try_emplace(name, name).first->second != name) name = parents.at(name);
    return name;
  };
  for (const ProductLayer& product : floats.products) root_of(floats.input_of(product));
  for (const ProductSum& sum : floats.sums) root_of(floats.output_of(floats.products[sum.shortcut]));
  for (const Layer& layer : std::views::reverse(floats.network.layers)) {
    if (std::ranges::none_of(layer.outputs, [&](const auto& name) { return parents.contains(name); })) continue;
    const std::vector<std::string> tensors = moved_by(layer, scope);
    for (const std::string& name : tensors) {
      const std::string root = root_of(tensors[0]);
      parents[root_of(name)] = root;
    }
    if (!tensors.empty()) floats.moved.insert(layer.outputs.begin(), layer.outputs.end());
  }
  std::map<std::string, int> numbers;
  for (const auto& [name, parent] : parents)
    floats.group_of[name] = numbers.try_emplace(root_of(name), numbers.size()).first->second;
  floats.group_count = static_cast<int>(numbers.size());
}

void lower(const Network& network, const std::vector<Shape>& input_shapes, Scope& scope) {
  Graph graph;
  for (size_t i = 0; const Port& port : network.inputs)
    scope.give(port.name, add_input(graph, port.name, {port.type.dtype, input_shapes.at(i++)}));
  scope.enter(network);
}

}  // namespace

FloatNetwork::FloatNetwork(Network modern, const std::vector<Shape>& input_shapes) : network(std::move(modern)) {
  Scope scope;
  lower(network, input_shapes, scope);
  for (size_t index = 0; index < network.layers.size(); ++index) {
    if (const std::optional<ProductLayer> product = as_product(network.layers[index], index, scope))
      products.push_back(*product);
  }
  if (products.empty()) fail("it has no convolution or matrix product with constant weights to quantise");
  link_products(*this);
  find_groups(*this, scope);
}

Network ending_at(Network network, const std::vector<std::string>& tensors) {
  network.outputs.clear();
  for (const std::string& name : tensors) network.outputs.push_back({name, {DType::f32, {}}});
  drop_unneeded(network);
  return network;
}

}  // namespace anyfer
