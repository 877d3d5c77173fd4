#pragma once

#include "import/cut.hpp"
#include "import/tensorflow/graph.hpp"

namespace anyfer::tensorflow {

struct Input {
  std::string name;
  TensorType type;
};

/// Which tensors of a graph are the network's inputs and outputs.
class Ports {
 public:
  /// `signature` is empty for a frozen graph. Puts a placeholder in the place of each tensor that is cut off.
  Ports(Graph& graph, const schema::Signature& signature, const Cut& cut);

  std::vector<NamedEdge>& outputs() { return outputs_; }
  /// What a placeholder stands for.
  Input input_at(Node& placeholder) const;
  /// Of an output, if the signature gives it.
  Shape declared_shape(const std::string& output) const;

 private:
  Edge find(const std::string& name, const google::protobuf::RepeatedPtrField<schema::Signature::Port>& ports) const;
  void cut_at(const std::string& name);

  Graph& graph_;
  const schema::Signature& signature_;
  const Cut& cut_;
  std::vector<NamedEdge> outputs_;
  std::map<const Node*, Input> cut_inputs_;
};

/// The graph tagged "serve", or else the first.
const schema::MetaGraph& graph_to_serve(const schema::SavedModel& model);
/// "serving_default", or else the only one. With outputs in `cut`, there need be none.
const schema::Signature& signature_to_serve(const schema::MetaGraph& graph, const Cut& cut);

}  // namespace anyfer::tensorflow
