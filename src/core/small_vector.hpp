#pragma once

#include <algorithm>
#include <compare>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

namespace anyfer {

/// A std::vector of plain numbers that needs the heap only beyond kInline of them. A model is planned for every new
/// input shape, and allocating its many short lists would take half of that time. It converts to and from a
/// std::vector. Unlike that one's, its elements move when it is moved.
template <class T, size_t kInline>
class SmallVector {
  static_assert(std::is_scalar_v<T>);

 public:
  using value_type = T;
  using size_type = size_t;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() = default;
  explicit SmallVector(size_t count, T value = {}) { resize(count, value); }
  SmallVector(std::initializer_list<T> values) : SmallVector(values.begin(), values.end()) {}
  SmallVector(const std::vector<T>& values) : SmallVector(values.data(), values.data() + values.size()) {}
  template <std::input_iterator Iterator>
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(static_cast<T>(*first));
  }
  SmallVector(const SmallVector& other) : state_(other.state_) {
    if (is_on_heap()) [[unlikely]]
      copy_to_heap(state_.size);
  }
  SmallVector(SmallVector&& other) noexcept : state_(std::exchange(other.state_, {})) {}
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~SmallVector() {
    if (is_on_heap()) [[unlikely]]
      delete[] state_.heap;
  }

  operator std::vector<T>() const { return std::vector<T>(begin(), end()); }

  size_t size() const { return state_.size; }
  bool empty() const { return state_.size == 0; }
  T* data() { return is_on_heap() ? state_.heap : state_.own; }
  const T* data() const { return is_on_heap() ? state_.heap : state_.own; }
  T* begin() { return data(); }
  const T* begin() const { return data(); }
  T* end() { return data() + size(); }
  const T* end() const { return data() + size(); }
  auto rbegin() { return std::reverse_iterator(end()); }
  auto rend() { return std::reverse_iterator(begin()); }
  auto rbegin() const { return std::reverse_iterator(end()); }
  auto rend() const { return std::reverse_iterator(begin()); }
  T& operator[](size_t index) { return data()[index]; }
  const T& operator[](size_t index) const { return data()[index]; }
  const T& at(size_t index) const {
    if (index >= size()) throw std::out_of_range("SmallVector::at");
    return data()[index];
  }
  T& front() { return *begin(); }
  const T& front() const { return *begin(); }
  T& back() { return end()[-1]; }
  const T& back() const { return end()[-1]; }

  void reserve(size_t count) {
    if (count > state_.capacity) [[unlikely]]
      grow(count);
  }
  void resize(size_t count, T value = {}) {
    reserve(count);
    for (size_t i = size(); i < count; ++i) data()[i] = value;
    state_.size = count;
  }
  void assign(size_t count, T value) { *this = SmallVector(count, value); }
  void clear() { state_.size = 0; }
  void push_back(T value) { emplace_back(value); }
  T& emplace_back(T value = {}) {
    reserve(size() + 1);
    return data()[state_.size++] = value;
  }
  void pop_back() { --state_.size; }

  T* insert(const T* place, size_t count, T value) {
    const size_t index = place - begin(), old_size = size();
    resize(old_size + count, value);
    return rotated_to(index, old_size);
  }
  T* insert(const T* place, T value) { return insert(place, 1, value); }
  T* insert(const T* place, std::initializer_list<T> values) { return insert(place, values.begin(), values.end()); }
  template <std::input_iterator Iterator>
  T* insert(const T* place, Iterator first, Iterator last) {
    const size_t index = place - begin(), old_size = size();
    for (const T value : SmallVector(first, last)) push_back(value);  // A copy, as they may be its own.
    return rotated_to(index, old_size);
  }
  T* erase(const T* first, const T* last) {
    T* const place = begin() + (first - begin());
    state_.size = std::copy(last, std::as_const(*this).end(), place) - begin();
    return place;
  }
  T* erase(const T* place) { return erase(place, place + 1); }

  /// As std::erase.
  friend size_t erase(SmallVector& values, T value) {
    const size_t old_size = values.size();
    values.erase(std::remove(values.begin(), values.end(), value), values.end());
    return old_size - values.size();
  }
  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size() != b.size()) return false;
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }
  friend auto operator<=>(const SmallVector& a, const SmallVector& b) {
    return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  struct State {
    size_t size = 0, capacity = kInline;
    union {
      T own[kInline] = {};
      T* heap;
    };
  };

  bool is_on_heap() const { return state_.capacity > kInline; }

  /// Leaves any earlier block of the heap to its owner.
  [[gnu::noinline]] void copy_to_heap(size_t count) {
    const size_t capacity = std::max<size_t>(count, kInline + 1);
    T* const heap = new T[capacity];
    std::copy_n(data(), size(), heap);
    state_.heap = heap;
    state_.capacity = capacity;
  }

  [[gnu::noinline]] void grow(size_t count) {
    const T* const old = is_on_heap() ? state_.heap : nullptr;
    copy_to_heap(std::max(count, 2 * size()));
    delete[] old;
  }

  /// Moves the elements from `first` on to `index`.
  [[gnu::noinline]] T* rotated_to(size_t index, size_t first) {
    std::rotate(begin() + index, begin() + first, end());
    return begin() + index;
  }

  State state_;
};

}  // namespace anyfer
