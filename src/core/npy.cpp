#include "core/npy.hpp"

#include <miniz.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <numeric>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/view.hpp"

namespace anyfer {
namespace {

static_assert(std::endian::native == std::endian::little);

// A file is the magic, two bytes of version, the header's length (two bytes in version 1, then four), a header such as
// {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } and the elements.
constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxFileBytes = size_t{16} << 30;
/// In the order of DType.
constexpr std::string_view kTypeCodes[] = {"f4", "f2", "f8", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "b1"};

/// Removes the header and all before it from `file`, and returns the header.
std::string_view take_header(std::string_view& file) {
  if (file.starts_with("PK")) fail("this is a zip archive such as .npz; save each input with numpy.save");
  if (!file.starts_with(kMagic)) fail("not a NumPy .npy file");
  if (file.size() < 12) fail("the file is truncated");
  const int version = static_cast<uint8_t>(file[kMagic.size()]);
  if (version < 1 || version > 3) fail("version {} of the .npy format is not supported", version);
  const size_t start = version == 1 ? 10 : 12;
  size_t length = 0;
  for (size_t i = start; i-- > 8;) length = length << 8 | static_cast<uint8_t>(file[i]);
  if (length > file.size() - start) fail("the file is truncated");
  const std::string_view header = file.substr(start, length);
  file.remove_prefix(start + length);
  return header;
}

/// The rest of the header, from the value of `key` on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == std::string_view::npos) fail("the header has no '{}'", key);
  return header.substr(start);
}

/// From '<f4' to <f4, in which the first character is the byte order.
std::string_view parse_description(std::string_view value) {
  if (value[0] == '[') fail("structured arrays are not supported");
  const size_t end = value.find(value[0], 1);
  if (end == std::string_view::npos || end < 2) fail("the header's element type is malformed");
  return value.substr(1, end - 1);
}

DType dtype_of(std::string_view description) {
  const auto* code = std::ranges::find(kTypeCodes, description.substr(1));
  if (code == std::end(kTypeCodes)) fail("the element type '{}' is not supported", description);
  return static_cast<DType>(code - kTypeCodes);
}

Shape parse_shape(std::string_view value) {
  if (value[0] != '(' || value.find(')') == std::string_view::npos) fail("the header's shape is malformed");
  Shape shape;
  for (size_t at = 1; value[at = value.find_first_not_of(", ", at)] != ')';) {
    if (shape.size() == kMaxRank) fail("the array exceeds the limit of {} dimensions", kMaxRank);
    const auto [end, error] = std::from_chars(value.data() + at, value.data() + value.size(), shape.emplace_back());
    if (error != std::errc{}) fail("the header's shape is malformed");
    at = end - value.data();
  }
  return shape;
}

void swap_byte_order(Tensor& tensor) {
  const std::span<std::byte> bytes = tensor.bytes();
  const size_t size = size_of(tensor.dtype());
  for (size_t at = 0; at < bytes.size(); at += size) std::ranges::reverse(bytes.subspan(at, size));
}

Tensor from_column_major(const Tensor& tensor) {
  std::vector<int> order(tensor.shape().size());
  std::iota(order.rbegin(), order.rend(), 0);
  return read_view(tensor, View::dense(tensor.shape(), order));
}

Tensor decode_npy(std::string_view file) {
  const std::string_view header = take_header(file);
  const std::string_view description = parse_description(value_of(header, "descr"));
  const TensorType type{dtype_of(description), parse_shape(value_of(header, "shape"))};
  if (file.size() < type.bytes()) fail("the file is truncated");
  Tensor tensor = Tensor::from_bytes(type, std::as_bytes(std::span(file)));
  if (description[0] == '>') swap_byte_order(tensor);
  return value_of(header, "fortran_order").starts_with("True") ? from_column_major(tensor) : tensor;
}

/// A zip archive that grows in memory.
class ZipWriter {
 public:
  ZipWriter() {
    zip_.m_pIO_opaque = &bytes_;
    zip_.m_pWrite = [](void* opaque, mz_uint64 offset, const void* data, size_t size) {
      auto& bytes = *static_cast<std::vector<std::byte>*>(opaque);
      bytes.resize(std::max<size_t>(bytes.size(), offset + size));
      std::copy_n(static_cast<const std::byte*>(data), size, bytes.data() + offset);
      return size;
    };
    check(mz_zip_writer_init(&zip_, 0));
  }
  ZipWriter(const ZipWriter&) = delete;
  ZipWriter& operator=(const ZipWriter&) = delete;
  ~ZipWriter() { mz_zip_writer_end(&zip_); }

  void add(std::string name, std::span<const std::byte> contents) {
    if (name.starts_with('/')) {
      name[0] = '_';
      slashed_entries_.push_back(zip_.m_total_files);
    }
    check(mz_zip_writer_add_mem(&zip_, name.c_str(), contents.data(), contents.size(), MZ_NO_COMPRESSION));
  }

  std::span<const std::byte> finish() {
    check(mz_zip_writer_finalize_archive(&zip_));
    restore_slashes();
    return bytes_;
  }

 private:
  void check(bool succeeded) const {
    if (!succeeded) fail("cannot make the archive: {}", mz_zip_get_error_string(zip_.m_last_error));
  }

  /// PyTorch gives tensors names such as "/head/Concat_output_0". NumPy reads them, but miniz refuses to write a
  /// leading slash, so it is put back afterwards, in both records that hold an entry's name.
  void restore_slashes() {
    constexpr size_t kNameInLocalHeader = 30, kNameInDirectory = 46;
    mz_zip_archive reader{};
    check(mz_zip_reader_init_mem(&reader, bytes_.data(), bytes_.size(), 0));
    for (const mz_uint index : slashed_entries_) {
      mz_zip_archive_file_stat entry{};
      mz_zip_reader_file_stat(&reader, index, &entry);
      bytes_[entry.m_local_header_ofs + kNameInLocalHeader] = std::byte{'/'};
      bytes_[reader.m_central_directory_file_ofs + entry.m_central_dir_ofs + kNameInDirectory] = std::byte{'/'};
    }
    mz_zip_reader_end(&reader);
  }

  mz_zip_archive zip_{};
  std::vector<std::byte> bytes_;
  std::vector<mz_uint> slashed_entries_;
};

}  // namespace

Tensor read_npy(const std::string& path) {
  const std::vector<std::byte> file = read_file(path, kMaxFileBytes);
  return in_context(path, [&] { return decode_npy({reinterpret_cast<const char*>(file.data()), file.size()}); });
}

std::vector<std::byte> encode_npy(const Tensor& tensor) {
  std::string dims;
  for (const int64_t dim : tensor.shape()) dims += text("{}, ", dim);
  const char byte_order = size_of(tensor.dtype()) == 1 ? '|' : '<';
  std::string header = text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}", byte_order,
                            kTypeCodes[static_cast<int>(tensor.dtype())], dims);
  // Spaces and a newline bring the elements to a multiple of 64 bytes.
  constexpr int64_t kPreambleSize = 10;
  const int64_t length = round_up(kPreambleSize + std::ssize(header) + 1, 64) - kPreambleSize;
  header.resize(length - 1, ' ');
  const std::string version_and_length{1, 0, static_cast<char>(length), static_cast<char>(length >> 8)};
  const std::string start = text("{}{}{}\n", kMagic, version_and_length, header);

  std::vector<std::byte> file(start.size() + tensor.bytes().size());
  std::ranges::copy(tensor.bytes(), std::ranges::copy(std::as_bytes(std::span(start)), file.begin()).out);
  return file;
}

void write_npz(const std::string& path, const std::vector<std::pair<std::string, Tensor>>& tensors) {
  ZipWriter zip;
  write_file(path, in_context(path, [&] {
               for (const auto& [name, tensor] : tensors) zip.add(name + ".npy", encode_npy(tensor));
               return zip.finish();
             }));
}

}  // namespace anyfer
