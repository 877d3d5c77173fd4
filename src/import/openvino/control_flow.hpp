#pragma once

#include <functional>
#include <pugixml.hpp>

#include "import/openvino/node.hpp"

namespace anyfer::openvino {

/// Tensors by the id of a Parameter or a Result in a body.
using BodyTensors = std::map<int64_t, Name>;

/// Writes the layers of a body, and returns its Results for those Parameters.
using BodyWriter = std::function<BodyTensors(const pugi::xml_node& body, const BodyTensors& parameters)>;

/// Each writes the outputs of its operation, as ONNX's of the same name.
Names write_loop(const pugi::xml_node& layer, const Node& node, const BodyWriter& write_body);
Names write_if(const pugi::xml_node& layer, const Node& node, const BodyWriter& write_body);
/// A TensorIterator, as a Scan.
Names write_iterator(const pugi::xml_node& layer, const Node& node, const BodyWriter& write_body);

}  // namespace anyfer::openvino
