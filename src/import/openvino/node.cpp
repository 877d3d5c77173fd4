#include "import/openvino/node.hpp"

#include <algorithm>
#include <cfloat>
#include <charconv>

namespace anyfer::openvino {
namespace {

template <class T>
std::vector<T> parse_numbers(std::string_view list) {
  constexpr std::string_view kSeparators = ", \t\r\n[]";
  std::vector<T> numbers;
  for (size_t at = 0; (at = list.find_first_not_of(kSeparators, at)) != std::string_view::npos;) {
    const std::string_view word = list.substr(at, list.find_first_of(kSeparators, at) - at);
    const auto [end, error] = std::from_chars(word.begin(), word.end(), numbers.emplace_back());
    if (error != std::errc{} || end != word.end()) fail("{:.40?} is not a number of the right kind", word);
    at += word.size();
  }
  return numbers;
}

template <class T>
T single(const std::vector<T>& numbers, const std::string& name) {
  if (numbers.size() != 1) fail("the attribute {} is not one number", name);
  return numbers[0];
}

}  // namespace

Ints parse_ints(std::string_view list) { return parse_numbers<int64_t>(list); }

std::vector<float> parse_reals(std::string_view list) {
  std::vector<float> numbers;
  for (const double number : parse_numbers<double>(list)) {
    numbers.push_back(static_cast<float>(std::clamp<double>(number, -FLT_MAX, FLT_MAX)));
  }
  return numbers;
}

const Name& Node::input(size_t index) const {
  if (index >= inputs.size()) fail("input {} is missing", index + 1);
  return inputs[index];
}

const Shape& Node::input_shape(size_t index) const {
  input(index);
  return input_shapes[index];
}

int64_t Node::input_length(size_t index, int64_t axis) const {
  const Shape& shape = input_shape(index);
  const int64_t length = shape[normalise_axis(axis, shape.size())];
  if (length < 1) fail("input {} is {}, but the length of axis {} must be fixed", index + 1, to_string(shape), axis);
  return length;
}

const TensorType& Node::output(size_t index) const {
  if (index >= outputs.size()) fail("output {} is missing", index + 1);
  return outputs[index];
}

std::string Node::word(const std::string& name, std::string_view fallback) const {
  std::string value(has(name) ? data.at(name) : fallback);
  for (char& c : value) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return value;
}

bool Node::flag(const std::string& name, bool fallback) const {
  const std::string value = word(name, fallback ? "1" : "0");
  if (value != "0" && value != "1" && value != "false" && value != "true") refuse(name);
  return value == "1" || value == "true";
}

int64_t Node::integer(const std::string& name) const { return single(ints(name), name); }
float Node::real(const std::string& name) const { return single(reals(name), name); }

int64_t Node::count(const std::string& name, int64_t most, std::optional<int64_t> fallback) const {
  const int64_t value = fallback ? integer(name, *fallback) : integer(name);
  if (value < 1 || value > most) fail("{} = {} is not supported; it must be from 1 to {}", name, value, most);
  return value;
}

Ints Node::ints(const std::string& name) const {
  return in_context("the attribute " + name, [&] { return parse_ints(word(name, "")); });
}

std::vector<float> Node::reals(const std::string& name) const {
  return in_context("the attribute " + name, [&] { return parse_reals(word(name, "")); });
}

void Node::refuse(const std::string& name) const { fail("{} = {:.40?} is not supported", name, word(name, "")); }

}  // namespace anyfer::openvino
