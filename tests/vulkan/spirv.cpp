#include "spirv.hpp"

#include <algorithm>
#include <map>

#include "backends/embedded_code.hpp"
#include "backends/vulkan/embedded_shaders.hpp"
#include "backends/vulkan/pipelines.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

// The numbers are those of the SPIR-V specification.
enum Op : uint32_t {
  kCapability = 17,
  kTypeInt = 21,
  kTypeFloat = 22,
  kTypeVector = 23,
  kTypeArray = 28,
  kTypePointer = 32,
  kConstant = 43,
  kSpecConstant = 50,
  kSpecConstantComposite = 51,
  kSpecConstantOp = 52,
  kFunction = 54,
  kVariable = 59,
  kDecorate = 71,
  kCompositeExtract = 81,
  kIAdd = 128,
  kIMul = 132,
  kSDiv = 135,
};
constexpr uint32_t kHeaderWords = 5, kSpecIdDecoration = 1, kWorkgroupStorage = 4;

using Words = std::span<const uint32_t>;

/// The declarations of a module. An instruction's operands start at index 1.
class Module {
 public:
  explicit Module(std::vector<std::byte> code) : code_(std::move(code)) {
    Words words(reinterpret_cast<const uint32_t*>(code_.data()), code_.size() / 4);
    for (words = words.subspan(kHeaderWords); op_of(words) != kFunction; words = words.subspan(words[0] >> 16)) {
      const uint32_t op = op_of(words);
      if (op == kCapability) capabilities.insert(words[1]);
      if (op == kDecorate && words[2] == kSpecIdDecoration) constant_ids_[words[1]] = words[3];
      if (op >= kTypeInt && op <= kTypePointer) definitions_[words[1]] = words;
      if (op >= kConstant && op <= kSpecConstantOp) definitions_[words[2]] = words;
      if (op == kVariable && words[3] == kWorkgroupStorage) shared_types_.push_back(words[1]);
    }
  }

  int64_t shared_bytes(const std::vector<int>& constants) const {
    int64_t bytes = 0;
    for (const uint32_t type : shared_types_) bytes += bytes_of(type, constants);
    return bytes;
  }

  std::set<uint32_t> capabilities;

 private:
  static uint32_t op_of(Words instruction) { return instruction[0] & 0xFFFF; }

  int64_t bytes_of(uint32_t type, const std::vector<int>& constants) const {
    const Words words = definitions_.at(type);
    switch (op_of(words)) {
      case kTypeInt:
      case kTypeFloat:
        return words[2] / 8;
      case kTypeVector:
        return words[3] * bytes_of(words[2], constants);
      case kTypeArray:
        return value_of(words[3], constants) * bytes_of(words[2], constants);
      case kTypePointer:
        return bytes_of(words[3], constants);
      default:
        fail("shared memory has a type of opcode {}", op_of(words));
    }
  }

  int64_t value_of(uint32_t id, const std::vector<int>& constants) const {
    const Words words = definitions_.at(id);
    if (op_of(words) == kConstant) return words[3];
    if (op_of(words) == kSpecConstant) return constants.at(constant_ids_.at(id));
    if (words[3] == kCompositeExtract) return value_of(definitions_.at(words[4])[3 + words[5]], constants);
    const int64_t a = value_of(words[4], constants), b = value_of(words[5], constants);
    switch (words[3]) {
      case kIAdd:
        return a + b;
      case kIMul:
        return a * b;
      case kSDiv:
        return a / b;
      default:
        fail("the length of a shared array has an operation of opcode {}", words[3]);
    }
  }

  std::vector<std::byte> code_;  ///< What the definitions point into.
  std::map<uint32_t, Words> definitions_;
  std::map<uint32_t, uint32_t> constant_ids_;
  std::vector<uint32_t> shared_types_;
};

}  // namespace

Needs needs_of(const Launch& launch, const Limits& limits) {
  static const auto modules = [] {
    std::map<std::tuple<std::string, bool, bool>, Module> all;
    for (const auto& [name, needs_f16, is_least, packed] : embedded_shaders())
      all.emplace(std::tuple(name, needs_f16, is_least), unpack_code(packed));
    return all;
  }();
  const Module& module = modules.at({launch.shader, limits.has_f16, limits.is_least});
  return {module.capabilities, module.shared_bytes(constants_of(launch))};
}

}  // namespace anyfer::vulkan
