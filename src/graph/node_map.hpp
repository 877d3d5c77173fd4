#pragma once

#include <bit>
#include <cstdint>
#include <stdexcept>
#include <vector>

namespace anyfer {

struct Node;

/// A hash table by node, in two flat arrays. Every pass builds some for every plan, so entries are not allocated one by
/// one. References to them stay valid until there are more than `expected`.
template <class T>
class NodeMap {
 public:
  explicit NodeMap(size_t expected) : slots_(std::bit_ceil(2 * expected + 2)) { entries_.reserve(expected); }

  const T* find(const Node* node) const {
    const uint32_t number = slots_[place_of(node)];
    return number == 0 ? nullptr : &entries_[number - 1].value;
  }
  bool contains(const Node* node) const { return find(node) != nullptr; }
  const T& at(const Node* node) const {
    const T* found = find(node);
    if (!found) throw std::out_of_range("NodeMap::at");
    return *found;
  }

  /// Adds an entry if there is none.
  T& operator[](const Node* node) { return numbered(number_of(node)); }

  /// Likewise. Entries are numbered from zero as they are added, and a number finds its entry without a search.
  uint32_t number_of(const Node* node) {
    if (2 * entries_.size() >= slots_.size()) grow();
    uint32_t& number = slots_[place_of(node)];
    if (number == 0) {
      entries_.push_back({node, T()});
      number = entries_.size();
    }
    return number - 1;
  }
  T& numbered(uint32_t number) { return entries_[number].value; }

 private:
  struct Entry {
    const Node* node;
    T value;
  };

  /// The node's slot, or else the free one that it would get.
  size_t place_of(const Node* node) const {
    constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    const size_t mask = slots_.size() - 1;
    size_t place = reinterpret_cast<uintptr_t>(node) * kGoldenRatio >> 32 & mask;
    while (slots_[place] != 0 && entries_[slots_[place] - 1].node != node) place = (place + 1) & mask;
    return place;
  }

  [[gnu::noinline]] void grow() {
    slots_.assign(4 * slots_.size(), 0);
    for (size_t i = 0; i < entries_.size(); ++i) slots_[place_of(entries_[i].node)] = i + 1;
  }

  std::vector<uint32_t> slots_;  ///< An entry's index plus one, or zero. At least half are free.
  std::vector<Entry> entries_;
};

}  // namespace anyfer
