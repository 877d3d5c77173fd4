#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <unordered_map>

#include "import/network_builder.hpp"
#include "import/tensorflow/tensors.hpp"

namespace anyfer::tensorflow {

struct Node;

/// An output of a node.
struct Edge {
  Node* node = nullptr;
  int index = 0;

  Node* operator->() const { return node; }
  bool operator==(const Edge&) const = default;
  /// As TensorFlow writes it, without ":0".
  std::string name() const;
  /// Where the value comes from, before any identities and function calls.
  Edge origin() const;
  /// Its value, if the origin is a Const.
  std::optional<Tensor> constant() const;
  DType dtype() const;
};

struct Node {
  size_t number = 0;  ///< Its place in the graph.
  std::string name, op;
  std::vector<Edge> inputs;  ///< Without control inputs: nothing that we run has effects.
  const schema::Node* definition = &schema::Node::default_instance();
  Attributes added;  ///< By a rewrite. They win over the definition's.

  /// Fails if it is missing.
  Edge input(size_t index) const;
  /// An empty value if it is missing.
  const schema::Value& attribute(std::string_view key) const;
  /// Those that are numbers, strings or lists of integers.
  Attributes attributes() const;
  /// Makes it another operation, under the same name.
  void become(std::string new_op, std::vector<Edge> new_inputs, Attributes new_attributes = {});
};

struct NamedEdge {
  std::string name;
  Edge edge;
};

/// A GraphDef whose function calls are inlined. A call becomes an IdentityN of its function's results, whose nodes are
/// named CALL/NODE. It points into the definition.
class Graph {
 public:
  explicit Graph(const schema::Graph& definition);

  std::deque<Node>& nodes() { return nodes_; }
  /// By "node" or "node:index". Null if there is none.
  Edge find(const std::string& tensor) const;
  Node& add(std::string name, std::string op, std::vector<Edge> inputs, Attributes attributes = {});
  Edge add_constant(Tensor value);

 private:
  struct Scope;
  void add_nodes(const google::protobuf::RepeatedPtrField<schema::Node>& definitions, Scope& scope, int depth);
  void inline_call(Node& call, int depth);

  std::deque<Node> nodes_;
  std::unordered_map<std::string, Node*> by_name_;
  std::unordered_map<std::string, const schema::Function*> functions_;
};

/// The roots and all that they are computed from, nearest first. The inputs of a node for which `is_end` holds are not
/// followed.
std::vector<Node*> ancestors_of(const std::vector<Node*>& roots, const std::function<bool(const Node&)>& is_end = {});

/// Those of `among` that are `roots`, or computed from them.
std::vector<Node*> descendants_of(const std::vector<Node*>& roots, const std::vector<Node*>& among);

/// Whether it is one of those whose loops over a batch are unrolled: a resize or a non-maximum suppression.
inline bool is_mapped_over_images(std::string_view op) {
  return op.starts_with("Resize") || op.starts_with("NonMaxSuppression");
}

}  // namespace anyfer::tensorflow
