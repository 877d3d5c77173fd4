#include "import/tensorflow/rewrites.hpp"

#include <algorithm>
#include <set>

namespace anyfer::tensorflow {
namespace {

/// The node behind an input, if it is that operation.
Node* producer(const Node* node, size_t index, std::string_view op) {
  Node* source = node && index < node->inputs.size() ? node->inputs[index].origin().node : nullptr;
  return source && source->op == op ? source : nullptr;
}

/// In a graph of TensorFlow 1, a loop is a frame, and all that it reads passes an Enter node.
class Frames {
 public:
  explicit Frames(Graph& graph) {
    std::vector<Node*> marks;
    for (Node& node : graph.nodes()) {
      if (is_mapped_over_images(node.op)) marks.push_back(&node);
    }
    for (const Node* node :
         ancestors_of(marks, [](const Node& end) { return end.op == "Enter" || end.op == "Exit"; })) {
      if (node->op == "Enter") names_.insert(node->attribute("frame_name").s());
    }
  }

  bool is_entered_by(const Node* enter) const { return enter && names_.contains(enter->attribute("frame_name").s()); }

 private:
  std::set<std::string> names_;
};

/// The batch of which the node reads an item, or null.
Edge batch_read_by(const Node& node, const Frames& frames) {
  if (node.op == "TensorListGetItem") {
    const Node* list = producer(&node, 0, "TensorListFromTensor");
    return list ? list->input(0) : Edge();
  }
  const Node* enter = node.op == "TensorArrayReadV3" ? producer(&node, 2, "Enter") : nullptr;
  const Node* scatter = frames.is_entered_by(enter) ? producer(enter, 0, "TensorArrayScatterV3") : nullptr;
  return scatter ? scatter->input(2) : Edge();
}

/// The item of which the node makes a batch, or null.
Edge item_stacked_by(const Node& node, const Frames& frames) {
  if (node.op == "TensorListStack") {
    const Node* write = producer(&node, 0, "TensorListSetItem");
    return producer(write, 0, "TensorListReserve") ? write->input(2) : Edge();
  }
  if (node.op != "TensorArrayGatherV3") return {};
  const Node* merge = producer(producer(producer(&node, 2, "Exit"), 0, "Switch"), 0, "Merge");
  const Node* write = producer(producer(merge, 1, "NextIteration"), 0, "TensorArrayWriteV3");
  return write && frames.is_entered_by(producer(merge, 0, "Enter")) ? write->input(2) : Edge();
}

}  // namespace

bool unroll_loops_over_images(Graph& graph) {
  const Frames frames(graph);
  const Edge first_axis = graph.add_constant(Tensor::from_ints({}, {0}));
  bool has_loop = false;
  for (Node& node : graph.nodes()) {
    if (const Edge batch = batch_read_by(node, frames); batch.node) {
      node.become("Squeeze", {batch}, {{"squeeze_dims", Ints{0}}});
      has_loop = true;
    } else if (const Edge item = item_stacked_by(node, frames); item.node) {
      node.become("ExpandDims", {item, first_axis});
    }
  }
  for (Node& node : graph.nodes()) {
    if (node.op == "Enter" && frames.is_entered_by(&node) && node.attribute("is_constant").b()) node.op = "Identity";
  }
  return has_loop;
}

void restore_dilations(Graph& graph) {
  for (size_t i = 0, end = graph.nodes().size(); i < end; ++i) {
    Node& join = graph.nodes()[i];
    if (join.op != "BatchToSpaceND") continue;
    const Node* conv =
        producer(&join, 0, "Conv2D") ? producer(&join, 0, "Conv2D") : producer(&join, 0, "DepthwiseConv2dNative");
    const Node* spread = producer(conv, 0, "SpaceToBatchND");
    const std::optional<Tensor> block = join.input(1).constant(),
                                own = spread ? spread->input(1).constant() : std::nullopt;
    if (!block || !own || block->count() != 2 || block->to_ints() != own->to_ints()) continue;
    const auto is_all_ones = [&](const char* key) {
      return std::ranges::all_of(conv->attribute(key).list().i(), [](int64_t value) { return value == 1; });
    };
    if (conv->attribute("padding").s() != "VALID" || conv->attribute("data_format").s() == "NCHW" ||
        !is_all_ones("strides") || !is_all_ones("dilations") || !conv->added.empty()) {
      continue;
    }
    // What would be cropped from the result is not padded in the first place.
    const Edge margins{&graph.add(join.name, "Sub", {spread->input(2), join.input(2)})};
    const Edge pads{
        &graph.add(join.name, "Pad", {margins, graph.add_constant(Tensor::from_ints({2, 2}, {1, 1, 0, 0}))})};
    const Edge padded{&graph.add(join.name, "Pad", {spread->input(0), pads})};
    join.become(conv->op, {padded, conv->input(1)},
                {{"padding", "VALID"}, {"dilations", Ints{1, block->to_ints()[0], block->to_ints()[1], 1}}});
  }
}

}  // namespace anyfer::tensorflow
