#pragma once

#include <optional>
#include <span>

#include "import/openvino/term.hpp"

namespace anyfer::openvino {

/// A <layer> of the XML file, as a translation sees it. Each accessor fails on what is missing or malformed.
struct Node {
  NetworkBuilder& net;
  int version = 1;  ///< Of its operation set.
  std::map<std::string, std::string> data;
  Names inputs;
  std::vector<Shape> input_shapes;  ///< As the file records them. Ranks hold for every run; lengths may be open.
  std::vector<TensorType> outputs;

  const Name& input(size_t index) const;
  Term term(size_t index) const { return {net, input(index)}; }
  Name optional_input(size_t index) const { return index < inputs.size() ? inputs[index] : Name(); }
  const Shape& input_shape(size_t index) const;
  int64_t input_rank(size_t index) const { return std::ssize(input_shape(index)); }
  /// Fails if that length is open.
  int64_t input_length(size_t index, int64_t axis) const;
  const TensorType& output(size_t index = 0) const;

  bool has(const std::string& name) const { return data.contains(name); }
  /// In lower case.
  std::string word(const std::string& name, std::string_view fallback) const;
  bool flag(const std::string& name, bool fallback = false) const;
  int64_t integer(const std::string& name) const;
  int64_t integer(const std::string& name, int64_t fallback) const { return has(name) ? integer(name) : fallback; }
  /// An integer from 1 to `most`.
  int64_t count(const std::string& name, int64_t most, std::optional<int64_t> fallback = {}) const;
  float real(const std::string& name) const;
  float real(const std::string& name, float fallback) const { return has(name) ? real(name) : fallback; }
  Ints ints(const std::string& name) const;  ///< Empty if it is missing, as is the next.
  std::vector<float> reals(const std::string& name) const;

  [[noreturn]] void refuse(const std::string& name) const;
};

/// The numbers between commas, spaces or brackets. Fails on anything else.
Ints parse_ints(std::string_view list);
std::vector<float> parse_reals(std::string_view list);

struct Operation {
  std::string_view type;
  Outputs (*translate)(const Node&) = nullptr;
  std::string_view same_as = {};  ///< Without a function: the layer that takes the same inputs and no attributes.
};

/// Each is a file.
extern const std::span<const Operation> kArithmetic, kWindows, kRearrangements, kRecurrences, kDetections, kRegions;

}  // namespace anyfer::openvino
