#include "import/tflite/flatbuffer.hpp"

#include "core/error.hpp"

namespace anyfer::tflite {
namespace {

[[noreturn]] void fail_as_damaged() { fail("this TFLite file is truncated or damaged; download or export it again"); }

uint64_t followed(std::string_view buffer, uint64_t pointer) { return pointer + number_at<uint32_t>(buffer, pointer); }

uint64_t unsigned_at(std::string_view buffer, uint64_t offset, uint64_t width) {
  uint64_t value = 0;
  if (width == 0 || width > sizeof value) fail_as_damaged();
  std::memcpy(&value, bytes_at(buffer, offset, width).data(), width);
  return value;
}

/// A FlexBuffer's offsets point backwards. One that leaves the buffer wraps around, and fails when it is read.
uint64_t followed_back(std::string_view buffer, uint64_t pointer, uint64_t width) {
  return pointer - unsigned_at(buffer, pointer, width);
}

}  // namespace

std::string_view bytes_at(std::string_view buffer, uint64_t offset, uint64_t size) {
  if (offset > buffer.size() || size > buffer.size() - offset) fail_as_damaged();
  return buffer.substr(offset, size);
}

// A table starts with the distance back to its list of offsets, which starts with two sizes.
Table::Table(std::string_view buffer, uint64_t pointer) : buffer_(buffer), start_(followed(buffer, pointer)) {
  const uint64_t list = start_ - number_at<int32_t>(buffer, start_);
  offsets_ = bytes_at(buffer, list, number_at<uint16_t>(buffer, list));
}

uint64_t Table::place_of(int slot) const {
  const size_t entry = 4 + 2 * slot;
  const uint16_t offset = entry + 2 <= offsets_.size() ? number_at<uint16_t>(offsets_, entry) : 0;
  return offset == 0 ? 0 : start_ + offset;
}

std::string_view Table::bytes(int slot, size_t element_size) const {
  if (!has(slot)) return {};
  const uint64_t vector = followed(buffer_, place_of(slot));
  return bytes_at(buffer_, vector + 4, number_at<uint32_t>(buffer_, vector) * element_size);
}

TableList Table::tables(int slot) const {
  const std::string_view pointers = bytes(slot, 4);
  return {buffer_, pointers.empty() ? 0 : static_cast<uint64_t>(pointers.data() - buffer_.data()), pointers.size() / 4};
}

Table TableList::at(int64_t index) const {
  if (index < 0 || std::cmp_greater_equal(index, size_)) fail_as_damaged();
  return Table(buffer_, first_ + 4 * index);
}

// The last two bytes are the root's type and width. Before a map's values stand the place and width of its keys, and
// its size; after them come their types.
std::map<std::string, double> read_flexible_numbers(std::string_view buffer) {
  enum Type : uint8_t { kSigned = 1, kUnsigned = 2, kFloat = 3, kMap = 9, kBoolean = 26 };
  const uint64_t root_width = number_at<uint8_t>(buffer, buffer.size() - 1),
                 root_type = number_at<uint8_t>(buffer, buffer.size() - 2);
  if (root_type >> 2 != kMap) fail("its options are not a map");
  const uint64_t width = 1 << (root_type & 3),
                 values = followed_back(buffer, buffer.size() - 2 - root_width, root_width);
  const uint64_t size = unsigned_at(buffer, values - width, width),
                 key_width = unsigned_at(buffer, values - 2 * width, width);
  const uint64_t keys = followed_back(buffer, values - 3 * width, width);

  std::map<std::string, double> numbers;
  for (uint64_t i = 0; i < size; ++i) {
    const uint64_t start = followed_back(buffer, keys + i * key_width, key_width), place = values + i * width;
    const std::string_view text = bytes_at(buffer, start, std::min<uint64_t>(buffer.size() - start, 64));
    const std::string key(text.substr(0, text.find('\0')));
    const uint64_t bits = unsigned_at(buffer, place, width), unused = 64 - 8 * width;
    const int type = number_at<uint8_t>(buffer, values + size * width + i) >> 2;
    if (type == kUnsigned || type == kBoolean) numbers[key] = bits;
    if (type == kSigned) numbers[key] = static_cast<int64_t>(bits << unused) >> unused;
    if (type == kFloat) numbers[key] = width == 8 ? number_at<double>(buffer, place) : number_at<float>(buffer, place);
  }
  return numbers;
}

}  // namespace anyfer::tflite
