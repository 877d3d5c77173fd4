#include "import/onnx/tensors.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <filesystem>
#include <fstream>

#include "core/error.hpp"
#include "graph/element_codes.hpp"

namespace anyfer::onnx {
namespace {

namespace fs = std::filesystem;

constexpr int kBfloat16 = 16, kExternalLocation = 1;
constexpr size_t kMaxSparseBytes = size_t{256} << 20;

template <class Stored, class Field>
Tensor from_list(const TensorType& type, const Field& values) {
  if (values.size() != type.count())
    fail("{} needs {} values, but has {}", to_string(type), type.count(), values.size());
  Tensor tensor(type);
  std::ranges::transform(values, tensor.values<Stored>().begin(),
                         [](auto value) { return static_cast<Stored>(value); });
  return tensor;
}

Tensor read_listed(const schema::Tensor& tensor, const TensorType& type) {
  // clang-format off
  switch (type.dtype) {
    case DType::f32: return from_list<float>(type, tensor.float_data());
    case DType::f64: return from_list<double>(type, tensor.double_data());
    case DType::i64: return from_list<int64_t>(type, tensor.int64_data());
    case DType::u64: return from_list<uint64_t>(type, tensor.uint64_data());
    case DType::u32: return from_list<uint32_t>(type, tensor.uint64_data());
    case DType::i32: return from_list<int32_t>(type, tensor.int32_data());
    case DType::boolean: return from_list<bool>(type, tensor.int32_data());
    case DType::i8: case DType::u8: return from_list<uint8_t>(type, tensor.int32_data());
    default: return from_list<uint16_t>(type, tensor.int32_data());  // An f16 is listed as its bits.
  }
  // clang-format on
}

#if GOOGLE_PROTOBUF_VERSION >= 4023000
/// A long cord points into the content that was parsed.
Tensor read_raw(absl::Cord data, const TensorType& type, const DataFolder& folder) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(data.Flatten()));
  const uintptr_t offset = std::bit_cast<uintptr_t>(bytes.data()) - std::bit_cast<uintptr_t>(folder.content.data());
  if (folder.weight_files && offset < folder.content.size()) {
    if (const auto left = folder.weight_files->leave_in(folder.model_file, offset, type, bytes)) return *left;
  }
  return Tensor::from_bytes(type, bytes);
}
#else
Tensor read_raw(const std::string& data, const TensorType& type, const DataFolder&) {
  return Tensor::from_bytes(type, std::as_bytes(std::span(data)));
}
#endif

/// Links are followed before the check, so that none leads out. The Hugging Face cache links each file of a snapshot
/// into one folder of blobs; a model from there has to be downloaded to a folder of its own.
fs::path confined_path(const std::string& folder, const std::string& location) {
  if (folder.empty()) fail("its data is in the file {:?}, so the model must be loaded from its path", location);
  std::error_code error;
  const fs::path root = fs::canonical(folder, error);
  fs::path path = fs::weakly_canonical(root / location, error);
  if (error) fail("its data file {:?} cannot be found: {}", location, error.message());
  if (std::ranges::mismatch(root, path).in1 != root.end()) {
    fail("its data file {:?} lies outside the model's folder; copy the file itself there, not a link", location);
  }
  if (!fs::is_regular_file(path, error)) fail("its data file {:?} is missing; put it beside the model", location);
  return path;
}

uint64_t byte_count(const schema::Entry& entry) {
  uint64_t count = 0;
  const char* end = entry.value().data() + entry.value().size();
  const auto [stop, error] = std::from_chars(entry.value().data(), end, count);
  if (error != std::errc{} || stop != end)
    fail("the {} of its data, {:?}, is not a number", entry.key(), entry.value());
  return count;
}

Tensor read_external(const schema::Tensor& tensor, const TensorType& type, const DataFolder& folder) {
  std::string location;
  uint64_t offset = 0, length = type.bytes();
  for (const schema::Entry& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if (entry.key() == "offset") offset = byte_count(entry);
    if (entry.key() == "length") length = byte_count(entry);
  }
  if (length != type.bytes()) fail("{} needs {} bytes, but has {}", to_string(type), type.bytes(), length);
  const fs::path path = confined_path(folder.path, location);
  if (folder.files_read) folder.files_read->insert(path);
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) fail("its data file {:?} cannot be opened", location);
  const uint64_t size = file.tellg();
  if (offset > size || length > size - offset) fail("its data file {:?} is truncated; download it again", location);
  Tensor result(type);
  if (!file.seekg(offset).read(result.values<char>().data(), length))
    fail("its data file {:?} cannot be read", location);
  if (type.dtype == DType::boolean) return Tensor::from_bytes(type, result.bytes());
  if (!folder.weight_files) return result;
  return folder.weight_files->leave_in(path, offset, type, result.bytes()).value_or(result);
}

Tensor widen_bfloat16(const Tensor& bits) {
  Tensor floats({DType::f32, bits.shape()});
  std::ranges::transform(bits.values<uint16_t>(), floats.values<uint32_t>().begin(),
                         [](uint32_t value) { return value << 16; });
  return floats;
}

}  // namespace

Tensor read_tensor(const schema::Tensor& tensor, const DataFolder& folder) {
  const bool is_bfloat16 = tensor.data_type() == kBfloat16;
  const TensorType type{is_bfloat16 ? DType::u16 : element_type(tensor.data_type()),
                        {tensor.dims().begin(), tensor.dims().end()}};
  const Tensor stored = tensor.data_location() == kExternalLocation ? read_external(tensor, type, folder)
                        : tensor.raw_data().empty()                 ? read_listed(tensor, type)
                                                                    : read_raw(tensor.raw_data(), type, folder);
  return is_bfloat16 ? widen_bfloat16(stored) : stored;
}

Tensor read_tensor(const schema::SparseTensor& tensor, const DataFolder& folder) {
  const Tensor values = read_tensor(tensor.values(), folder), indices = read_tensor(tensor.indices(), folder);
  const TensorType type{values.dtype(), {tensor.dims().begin(), tensor.dims().end()}};
  if (type.bytes() > kMaxSparseBytes) fail("sparse {} exceeds {} MiB", to_string(type), kMaxSparseBytes >> 20);
  // Each value has either one flat index or one for each axis.
  const Shape extents = indices.shape().size() == 1 ? Shape{type.count()} : type.shape;
  const std::vector<int64_t> coordinates = indices.to_ints();
  if (coordinates.size() != values.count() * extents.size()) fail("its sparse indices do not match its values");
  Tensor dense(type);
  const int width = size_of(type.dtype);
  for (int64_t i = 0; i < values.count(); ++i) {
    int64_t flat = 0;
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      const int64_t index = coordinates[i * extents.size() + axis];
      if (index < 0 || index >= extents[axis]) fail("the sparse index {} is outside {}", index, to_string(type));
      flat = flat * extents[axis] + index;
    }
    std::ranges::copy(values.bytes().subspan(i * width, width), dense.bytes().begin() + flat * width);
  }
  return dense;
}

}  // namespace anyfer::onnx
