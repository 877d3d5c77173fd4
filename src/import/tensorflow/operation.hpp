#pragma once

// TensorFlow's operations as layers. TFLite's are mostly the same, so its importer goes through these too.

#include <span>

#include "import/network_builder.hpp"

namespace anyfer::tensorflow {

/// One node, as a translation sees it. Each accessor fails on what is missing or has the wrong type.
struct Operation {
  NetworkBuilder& net;
  Names inputs;
  Attributes attributes;     ///< Booleans are integers.
  DType dtype = DType::f32;  ///< Of the first output.

  const Name& input(size_t index) const {
    if (index >= inputs.size() || inputs[index].empty()) fail("input {} is missing", index + 1);
    return inputs[index];
  }
  Name optional_input(size_t index) const { return index < inputs.size() ? inputs[index] : Name(); }

  int64_t integer(const std::string& name, int64_t fallback) const;
  bool flag(const std::string& name, bool fallback = false) const { return integer(name, fallback) != 0; }
  float real(const std::string& name, float fallback) const;
  std::string word(const std::string& name, const char* fallback) const;
  Ints ints(const std::string& name, const Ints& fallback = {}) const;
};

struct Translation {
  std::string_view type;
  Outputs (*translate)(const Operation&) = nullptr;
  std::string_view same_as = {};  ///< Without a function: the layer that takes the same inputs and no attributes.
};

/// Each is a file.
extern const std::span<const Translation> kArithmetic, kWindows, kRearrangements, kDetections;

bool is_supported(std::string_view type);
/// The type must be supported.
Names translate(std::string_view type, const Operation& operation);

}  // namespace anyfer::tensorflow
