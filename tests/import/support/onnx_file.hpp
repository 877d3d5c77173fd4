#pragma once

// Short ways to write networks, and to save them as ONNX.

#include <string>

#include "graph/network.hpp"

namespace anyfer::onnx::schema {
class Model;
class Node;
}  // namespace anyfer::onnx::schema

namespace anyfer::testing {

using Names = std::vector<std::string>;
using Attributes = std::map<std::string, Attribute>;

constexpr int kTestVersion = 21;

/// It is named after its first output.
Layer layer(const std::string& type, Names inputs, Names outputs, Attributes attributes = {});
Tensor int_tensor(const std::vector<int64_t>& values);
inline Port floats(const std::string& name, const Shape& shape = {}) { return {name, {DType::f32, shape}}; }
inline Attribute branch(Network network) { return std::make_shared<const Network>(std::move(network)); }

void encode(const Layer& layer, onnx::schema::Node& node);
void encode(const Network& network, onnx::schema::Model& model);
/// The content of an ONNX file.
std::string onnx_bytes(const Network& network);

}  // namespace anyfer::testing
