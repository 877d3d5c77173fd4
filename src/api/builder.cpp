#include <algorithm>

#include "api/handles.hpp"
#include "import/layer_order.hpp"
#include "operators/table.hpp"

using namespace anyfer;
using namespace anyfer::api;

struct anyfer_builder {  // NOLINT(readability-identifier-naming)
  int operator_set;
  Network network;
};

namespace {

template <class Edit>
anyfer_status edit(anyfer_builder* builder, const Edit& change) {
  return guarded(ANYFER_FAILED, [&] { change(required(builder, "builder")->network); });
}

std::string name_from(const char* name) {
  if (*required(name, "name") == 0) refuse("the name is empty");
  return name;
}

Tensor copy_of(const anyfer_tensor* tensor) {
  Tensor copy(required(tensor, "tensor")->tensor->type);
  tensor->tensor->read(copy.bytes());
  return copy.dtype() == DType::boolean ? Tensor::from_bytes(copy.type(), copy.bytes()) : copy;
}

template <class T>
std::vector<T> list_from(const void* values, size_t count) {
  return {static_cast<const T*>(values), static_cast<const T*>(values) + count};
}

Attribute attribute_from(anyfer_attribute_kind kind, const void* values, size_t count) {
  if (count > 0) required(values, "values");
  if (kind == ANYFER_FLOATS) return list_from<float>(values, count);
  if (kind == ANYFER_INTS) return list_from<int64_t>(values, count);
  if (kind == ANYFER_STRINGS) {
    std::vector<std::string> words;
    for (const char* word : list_from<const char*>(values, count)) words.emplace_back(required(word, "a string"));
    return words;
  }
  if (kind < ANYFER_FLOAT || kind > ANYFER_TENSOR) refuse("{} is not a kind of attribute", kind);
  if (count != 1) refuse("an attribute that is not a list has one value, not {}", count);
  if (kind == ANYFER_FLOAT) return *static_cast<const float*>(values);
  if (kind == ANYFER_INT) return *static_cast<const int64_t*>(values);
  if (kind == ANYFER_STRING) return std::string(static_cast<const char*>(values));
  return copy_of(static_cast<const anyfer_tensor*>(values));
}

}  // namespace

anyfer_status anyfer_builder_create(int32_t operator_set, anyfer_builder** builder) {
  return create(builder, ANYFER_FAILED, [&] {
    if (operator_set < kOldestVersion || operator_set > kNewestVersion) {
      refuse("operator set {} is not one from {} to {}", operator_set, kOldestVersion, kNewestVersion);
    }
    return new anyfer_builder{operator_set};
  });
}

anyfer_status anyfer_builder_add_input(anyfer_builder* builder, const char* name, anyfer_type type) {
  return edit(builder, [&](Network& network) { network.inputs.push_back({name_from(name), type_from(type, true)}); });
}

anyfer_status anyfer_builder_add_output(anyfer_builder* builder, const char* name, anyfer_type type) {
  return edit(builder, [&](Network& network) {
    Port output{name_from(name), type_from(type, true)};
    if (std::ranges::count(network.outputs, output.name, &Port::name) > 0)
      refuse("{:?} is an output already", output.name);
    network.outputs.push_back(std::move(output));
  });
}

anyfer_status anyfer_builder_add_constant(anyfer_builder* builder, const char* name, const anyfer_tensor* tensor) {
  return edit(builder, [&](Network& network) {
    if (!network.constants.emplace(name_from(name), copy_of(tensor)).second)
      refuse("\"{}\" is a constant already", name);
  });
}

anyfer_status anyfer_builder_add_layer(anyfer_builder* builder, const char* name, const char* type,
                                       const char* const* inputs, const char* const* outputs) {
  return edit(builder, [&](Network& network) {
    Layer layer{name_from(name), required(type, "type"), builder->operator_set, strings_of(inputs),
                strings_of(outputs)};
    if (layer.outputs.empty()) refuse("the layer {:?} has no outputs", layer.name);
    if (layer.type.find('.') != std::string::npos) layer.version = 1;  // Other domains count their own sets.
    network.layers.push_back(std::move(layer));
  });
}

anyfer_status anyfer_builder_set_attribute(anyfer_builder* builder, const char* name, anyfer_attribute_kind kind,
                                           const void* values, size_t count) {
  return edit(builder, [&](Network& network) {
    if (network.layers.empty()) refuse("an attribute needs a layer before it");
    network.layers.back().attributes.insert_or_assign(name_from(name), attribute_from(kind, values, count));
  });
}

anyfer_status anyfer_builder_set_metadata(anyfer_builder* builder, const char* key, const char* value) {
  return edit(builder, [&](Network& network) {
    network.metadata.insert_or_assign(required(key, "key"), required(value, "value"));
  });
}

anyfer_status anyfer_builder_build(const anyfer_builder* builder, anyfer_model** model) {
  return create(model, ANYFER_INVALID_MODEL, [&] {
    const std::string name = "the built model";
    Network network = required(builder, "builder")->network;
    if (network.outputs.empty()) fail("{}: it has no outputs", name);
    in_context(name, [&] { order_layers(network); });
    return new anyfer_model(std::make_shared<Model>(name, std::move(network)));
  });
}

void anyfer_builder_free(anyfer_builder* builder) { delete builder; }
