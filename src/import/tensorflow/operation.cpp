#include "import/tensorflow/operation.hpp"

#include <algorithm>

namespace anyfer::tensorflow {
namespace {

template <class T>
T attribute_or(const Attributes& attributes, const std::string& name, T fallback) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return fallback;
  const T* value = std::get_if<T>(&found->second);
  if (!value) fail("the attribute {} has the wrong type", name);
  return *value;
}

const Translation* find_translation(std::string_view type) {
  for (const std::span<const Translation> family : {kArithmetic, kWindows, kRearrangements, kDetections}) {
    const auto found = std::ranges::find(family, type, &Translation::type);
    if (found != family.end()) return &*found;
  }
  return nullptr;
}

}  // namespace

int64_t Operation::integer(const std::string& name, int64_t fallback) const {
  return attribute_or(attributes, name, fallback);
}
float Operation::real(const std::string& name, float fallback) const {
  return attribute_or(attributes, name, fallback);
}
Ints Operation::ints(const std::string& name, const Ints& fallback) const {
  return attribute_or(attributes, name, fallback);
}

std::string Operation::word(const std::string& name, const char* fallback) const {
  return attribute_or<std::string>(attributes, name, fallback);
}

bool is_supported(std::string_view type) { return find_translation(type) != nullptr; }

Names translate(std::string_view type, const Operation& operation) {
  const Translation& found = *find_translation(type);
  return found.translate ? found.translate(operation).names : Names{operation.net.add(found.same_as, operation.inputs)};
}

}  // namespace anyfer::tensorflow
