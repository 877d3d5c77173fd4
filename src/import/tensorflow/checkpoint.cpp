// The index is a LevelDB table. Its footer points to a block that lists the other blocks, and those hold the entries.

#include "import/tensorflow/checkpoint.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "core/error.hpp"

namespace anyfer::tensorflow {
namespace {

using namespace std::string_view_literals;

constexpr auto kIndex = "variables/variables.index";

[[noreturn]] void fail_as_damaged() { fail("its variables file {} is cut short or damaged", kIndex); }

std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) fail_as_damaged();
  const std::string_view front = bytes.substr(0, count);
  bytes.remove_prefix(count);
  return front;
}

uint64_t take_varint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(bytes, 1)[0]);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return value;
  }
  fail_as_damaged();
}

/// CRC-32C, rotated and offset as LevelDB stores it. Table k carries a byte across k more, so that a step takes eight.
uint32_t checksum_of(std::string_view bytes) {
  static constexpr auto kTables = [] {
    std::array<std::array<uint32_t, 256>, 8> tables{};
    for (uint32_t byte = 0; byte < 256; ++byte) {
      uint32_t sum = byte;
      for (auto& table : tables) {
        for (int bit = 0; bit < 8; ++bit) sum = sum >> 1 ^ (sum & 1) * 0x82f63b78;
        table[byte] = sum;
      }
    }
    return tables;
  }();
  uint32_t sum = ~0U;
  for (uint64_t word = 0; bytes.size() >= sizeof word; bytes.remove_prefix(sizeof word)) {
    std::memcpy(&word, bytes.data(), sizeof word);
    word ^= std::exchange(sum, 0);
    for (int i = 0; i < 8; ++i) sum ^= kTables[7 - i][word >> 8 * i & 0xff];
  }
  for (const char byte : bytes) sum = sum >> 8 ^ kTables[0][(sum ^ byte) & 0xff];
  return std::rotr(~sum, 15) + 0xa282ead8;
}

class Table {
 public:
  explicit Table(std::string_view file) : file_(file), allowance_(64 * file.size()) {}

  std::map<std::string, std::string> entries() {
    constexpr size_t kFooterBytes = 48;
    if (file_.size() < kFooterBytes || !file_.ends_with("\x57\xfb\x80\x8b\x24\x75\x47\xdb"sv)) fail_as_damaged();
    std::string_view footer = file_.substr(file_.size() - kFooterBytes);
    take_varint(footer);  // The place and the size of a block that TensorFlow leaves empty.
    take_varint(footer);
    std::map<std::string, std::string> all;
    for (const auto& [last_key, handle] : read_block(footer)) all.merge(read_block(handle));
    return all;
  }

 private:
  /// Each key is stored as what it adds to a start of the one before. A list of 32-bit offsets and its length follow.
  std::map<std::string, std::string> read_block(std::string_view handle) {
    std::string_view rest = file_;
    take(rest, take_varint(handle));
    std::string_view block = take(rest, take_varint(handle));
    if (take(rest, 1)[0] != 0) fail("its variables file {} is compressed, which is not supported", kIndex);
    uint32_t offsets = 0;
    if (block.size() < sizeof offsets) fail_as_damaged();
    std::memcpy(&offsets, block.end() - sizeof offsets, sizeof offsets);
    block = take(block, block.size() - (uint64_t{offsets} + 1) * sizeof offsets);

    std::map<std::string, std::string> entries;
    for (std::string key; !block.empty();) {
      const uint64_t shared = take_varint(block), added = take_varint(block), size = take_varint(block);
      if (shared > key.size()) fail_as_damaged();
      key.resize(shared);
      key += take(block, added);
      entries[key] = take(block, size);
      if (key.size() + size + 1 > allowance_) fail_as_damaged();
      allowance_ -= key.size() + size + 1;
    }
    return entries;
  }

  std::string_view file_;
  uint64_t allowance_;  ///< Shared starts and repeated blocks could make a small file fill all memory.
};

}  // namespace

Checkpoint::Checkpoint(const Companions& companions)
    : companions_(companions), entries_(Table(companions.require(kIndex, "variables")).entries()) {}

Tensor Checkpoint::read(const std::string& key) {
  if (!entries_.contains(key)) fail("its variables file {} lacks {:?}", kIndex, key);
  schema::BundleHeader header;
  schema::BundleEntry entry;
  if (!header.ParseFromString(entries_[""]) || !entry.ParseFromString(entries_.at(key))) fail_as_damaged();
  if (header.endianness() != 0) fail("big-endian variables are not supported");
  if (!entry.slices().empty()) fail("partitioned variables are not supported");

  const std::string name = text("variables/variables.data-{:05}-of-{:05}", entry.shard(), header.shard_count());
  if (!shards_.contains(name)) shards_[name] = companions_.require(name, "variables");
  const std::string_view shard = shards_.at(name);
  if (entry.offset() < 0 || entry.size() < 0) fail_as_damaged();
  if (entry.offset() > std::ssize(shard) - entry.size()) {
    fail("its variables file {} has {} bytes, but {} are needed at byte {}; it is cut short, or from another model",
         name, shard.size(), entry.size(), entry.offset());
  }
  const std::string_view bytes = shard.substr(entry.offset(), entry.size());
  Tensor value = tensor_from_bytes(entry.dtype(), entry.shape(), bytes);
  if (entry.has_checksum() && entry.checksum() != checksum_of(bytes)) {
    fail("its variables file {} does not match the checksums in {}; it is damaged, or from another save", name, kIndex);
  }
  return value;
}

}  // namespace anyfer::tensorflow
