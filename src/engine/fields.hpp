#pragma once

// The fields that sections are made of, as docs/engine-format.md gives them.

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"

namespace anyfer {

static_assert(std::endian::native == std::endian::little);

using Bytes = std::span<const std::byte>;

class FieldWriter {
 public:
  void reserve(size_t bytes) { bytes_.reserve(bytes); }
  void raw(Bytes bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

  /// The caller names the type, because it is part of the format.
  template <class Number>
  void number(std::type_identity_t<Number> value) {
    raw(std::as_bytes(std::span(&value, 1)));
  }

  void string(const std::string& value) {
    number<uint32_t>(value.size());
    raw(std::as_bytes(std::span(value)));
  }

  template <class Items, class Write>
  void list(const Items& items, const Write& write) {
    number<uint32_t>(items.size());
    for (const auto& item : items) write(item);
  }

  template <class Numbers, class Number = Numbers::value_type>
  void numbers(const Numbers& values) {
    list(values, [&](Number value) { number<Number>(value); });
  }

  void strings(const std::vector<std::string>& values) {
    list(values, [&](const std::string& value) { string(value); });
  }

  Bytes bytes() const { return bytes_; }
  std::vector<std::byte> take() { return std::move(bytes_); }

 private:
  std::vector<std::byte> bytes_;
};

/// Fails rather than read past the end, and allocates only for what it has read: a count in the file is never trusted.
class FieldReader {
 public:
  explicit FieldReader(Bytes bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  Bytes raw(size_t size) {
    if (size > rest_.size()) fail("a field of {} bytes runs past the end of its section", size);
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  template <class Number>
  Number number() {
    Number value{};
    std::memcpy(&value, raw(sizeof value).data(), sizeof value);
    return value;
  }

  std::string string() {
    const Bytes bytes = raw(number<uint32_t>());
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
  }

  /// Calls `read` once for each item.
  template <class Read>
  void list(const Read& read) {
    for (auto left = number<uint32_t>(); left > 0; --left) read();
  }

  template <class Number>
  std::vector<Number> numbers() {
    std::vector<Number> values;
    list([&] { values.push_back(number<Number>()); });
    return values;
  }

  std::vector<std::string> strings() {
    std::vector<std::string> values;
    list([&] { values.push_back(string()); });
    return values;
  }

 private:
  Bytes rest_;
};

}  // namespace anyfer
