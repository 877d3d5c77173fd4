#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/primitive.hpp"

namespace anyfer {

struct Node;

/// The output of a node. It keeps alive all that it is computed from, so what no output needs is freed by
/// itself. A node never changes, except in a pass that holds all references to it.
class Value {
 public:
  Value() = default;
  explicit Value(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  explicit operator bool() const { return node_ != nullptr; }
  const Node* operator->() const { return node_.get(); }
  const Node* node() const { return node_.get(); }
  bool operator==(const Value&) const = default;

  const TensorType& type() const;
  DType dtype() const { return type().dtype; }
  const Shape& shape() const { return type().shape; }
  int rank() const { return type().rank(); }

  /// The primitive that makes this value, if it is an Op.
  template <class Op>
  const Op* as() const;
  /// The elements, if they are known before the graph runs.
  const Tensor* constant() const;

  /// How many Values refer to its node, this one included.
  int64_t holders() const { return node_.use_count(); }

 private:
  friend struct Node;
  std::shared_ptr<const Node> node_;
};

/// The name of a layer. Copies share its text.
class LayerName {
 public:
  LayerName() = default;
  LayerName(const std::string& text) : text_(text.empty() ? nullptr : std::make_shared<const std::string>(text)) {}
  LayerName(const char* text) : LayerName(std::string(text)) {}

  bool empty() const { return text_ == nullptr; }
  const std::string& text() const;
  bool operator==(const LayerName& other) const { return text_ == other.text_ || text() == other.text(); }

 private:
  std::shared_ptr<const std::string> text_;
};

/// What a node stands for in the network. The passes keep it up to date: see passes/origins.hpp.
struct Origin {
  /// All that are fused into the node, in their order. Most nodes stand only for their own, and then it is empty.
  std::vector<LayerName> fused;
  bool is_known = false;  ///< Not until a pass meets the node.
  bool keeps_f32 = false;
};

struct Node {
  Primitive op;
  std::vector<Value> inputs;
  TensorType type;
  mutable LayerName layer;  ///< The network's layer that it came from. Set once, by name_new_nodes.
  mutable Origin origin;

  Node(Primitive&& op, std::vector<Value> inputs, TensorType type);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  /// The layers that it computes, once its origin is known.
  std::span<const LayerName> layers() const {
    return origin.fused.empty() ? std::span(&layer, 1) : std::span(origin.fused);
  }
};

struct NamedValue {
  std::string name;
  Value value;
};

/// A network for one set of input shapes, as primitives. Inside it every float is f32: inputs and outputs of another
/// width pass through a cast. How floats are stored on a device is decided later.
struct Graph {
  std::vector<NamedValue> inputs;
  std::vector<NamedValue> outputs;
};

/// The same as a Constant's make_node, but sooner.
Value constant_node(Tensor value);

/// Makes a node. Fails if the inputs do not suit the primitive. Where they are all constant, the result is a constant.
Value make_node(Primitive op, std::vector<Value> inputs);

/// Gives `layer` to the nodes under `root` that have no layer yet.
void name_new_nodes(const Value& root, const LayerName& layer);

/// The graph's inputs and all that its outputs need, each after its own inputs.
std::vector<Value> sorted_values(const Graph& graph);

/// Sees the operands of a value before it is computed, and may replace them.
using OperandHook = std::function<void(const Value&, std::vector<Tensor>& operands)>;

/// Runs the graph with each primitive's reference.
std::vector<Tensor> run_reference(const Graph& graph, const std::vector<Tensor>& inputs, const OperandHook& hook = {});

inline const TensorType& Value::type() const { return node_->type; }

template <class Op>
const Op* Value::as() const {
  return std::get_if<Op>(&node_->op);
}

inline const Tensor* Value::constant() const { return as<Constant>() ? &as<Constant>()->value : nullptr; }

}  // namespace anyfer
