#include "import/openvino/weights.hpp"

#include <algorithm>

#include "import/packed_numbers.hpp"

namespace anyfer::openvino {
namespace {

struct ElementType {
  std::string_view name, port_name;
  DType dtype;
  int bits;
};

constexpr ElementType kTypes[] = {
    {"f32", "fp32", DType::f32, 32},
    {"f16", "fp16", DType::f16, 16},
    {"f64", "fp64", DType::f64, 64},
    {"bf16", "bf16", DType::f32, 16},
    {"i8", "i8", DType::i8, 8},
    {"u8", "u8", DType::u8, 8},
    {"i16", "i16", DType::i16, 16},
    {"u16", "u16", DType::u16, 16},
    {"i32", "i32", DType::i32, 32},
    {"u32", "u32", DType::u32, 32},
    {"i64", "i64", DType::i64, 64},
    {"u64", "u64", DType::i64, 64},
    {"boolean", "bool", DType::boolean, 8},
    {"u1", "bin", DType::u8, 1},
    {"u4", "u4", DType::u8, 4},
    {"i4", "i4", DType::i8, 4},
};

const ElementType& find_type(std::string_view name) {
  const auto* found = std::ranges::find_if(
      kTypes, [&](const ElementType& type) { return name == type.name || name == type.port_name; });
  if (found == std::end(kTypes)) fail("the element type {:.40?} is not supported", name);
  return *found;
}

}  // namespace

DType element_type_named(std::string_view name) { return find_type(name).dtype; }

Tensor Weights::read(const Node& node) {
  const std::string file = companions_.stem + ".bin";
  if (!bytes_) bytes_ = companions_.require(file, "weights");
  const ElementType& element =
      node.has("element_type") ? find_type(node.word("element_type", "")) : find_type(name_of(node.output().dtype));
  const TensorType type{element.dtype, node.has("shape") ? Shape(node.ints("shape")) : node.output().shape};
  const int64_t offset = node.integer("offset"), size = ceil_div(type.count() * element.bits, 8);
  if (offset < 0 || node.integer("size") < size) fail("its offset or size does not suit {}", to_string(type));
  if (size > 0 && offset > std::ssize(*bytes_) - size) {
    fail("its weights file {} has {} bytes, but {} are needed at byte {}; it is cut short, or from another model", file,
         bytes_->size(), size, offset);
  }
  // Constants may share their bytes, so a small file could ask for any amount.
  read_bytes_ += type.bytes();
  if (read_bytes_ > (size_t{256} << 20) + 16 * bytes_->size()) fail("the constants are far larger than {}", file);
  return unpack_numbers(type, element.bits,
                        size == 0 ? std::string_view() : std::string_view(*bytes_).substr(offset, size));
}

}  // namespace anyfer::openvino
