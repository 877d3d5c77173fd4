#pragma once

// Reads FlatBuffers, checking every offset. A field is known by its slot: its place in the schema's table, from 0.

#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace anyfer::tflite {

/// `size` bytes from `offset` on. Fails unless they are all there.
std::string_view bytes_at(std::string_view buffer, uint64_t offset, uint64_t size);

template <class T>
T number_at(std::string_view buffer, uint64_t offset) {
  T value;
  bytes_at(buffer, offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

class TableList;

/// A table that is left out reads as one without fields.
class Table {
 public:
  Table() = default;
  /// The table to which the offset at `pointer` leads. The root's is at 0.
  explicit Table(std::string_view buffer, uint64_t pointer = 0);

  bool has(int slot) const { return place_of(slot) != 0; }
  template <class T>
  T number(int slot, T fallback = {}) const {
    return has(slot) ? number_at<T>(buffer_, place_of(slot)) : fallback;
  }
  bool flag(int slot) const { return number<uint8_t>(slot) != 0; }
  Table table(int slot) const { return has(slot) ? Table(buffer_, place_of(slot)) : Table(); }
  /// A string, or the memory of a vector.
  std::string_view bytes(int slot, size_t element_size = 1) const;
  TableList tables(int slot) const;

  template <class Stored, class Wanted = int64_t>
  std::vector<Wanted> numbers(int slot) const {
    const std::string_view all = bytes(slot, sizeof(Stored));
    std::vector<Wanted> values(all.size() / sizeof(Stored));
    for (size_t i = 0; i < values.size(); ++i) values[i] = number_at<Stored>(all, i * sizeof(Stored));
    return values;
  }

 private:
  uint64_t place_of(int slot) const;

  std::string_view buffer_, offsets_;
  uint64_t start_ = 0;
};

class TableList {
 public:
  TableList(std::string_view buffer, uint64_t first, size_t size) : buffer_(buffer), first_(first), size_(size) {}

  size_t size() const { return size_; }
  /// Fails outside the list.
  Table at(int64_t index) const;
  /// An empty table outside the list.
  Table find(int64_t index) const { return index >= 0 && std::cmp_less(index, size_) ? at(index) : Table(); }

 private:
  std::string_view buffer_;
  uint64_t first_;
  size_t size_;
};

/// The numbers and booleans of a FlexBuffer whose root is a map, as custom operators store their options.
std::map<std::string, double> read_flexible_numbers(std::string_view buffer);

}  // namespace anyfer::tflite
