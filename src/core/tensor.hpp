#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "core/shape.hpp"

namespace anyfer {

using Half = _Float16;

/// Equal for tensors that have the same elements for the same reason, and for no others.
using Fingerprint = std::array<uint64_t, 2>;

/// That of a tensor which holds these bytes.
Fingerprint fingerprint_of(std::span<const std::byte> bytes);

/// A dense row-major array in host memory, aligned to 64 bytes. Copies share their elements.
class Tensor {
 public:
  Tensor() = default;
  explicit Tensor(TensorType type);  ///< Filled with zeros.

  /// Each fails unless the data has exactly the size that the type needs.
  static Tensor from_bytes(TensorType type, std::span<const std::byte> bytes);
  static Tensor from_floats(Shape shape, const std::vector<float>& values);
  static Tensor from_ints(Shape shape, const std::vector<int64_t>& values);

  using Computation = std::function<Tensor(std::span<const Tensor> sources)>;
  /// What `compute` makes of the sources, which it does only when the elements are first read, unless they are few. So
  /// weights that a plan folds cost nothing if an earlier plan has packed them. `recipe` tells apart all computations
  /// that could give other elements from the same sources. Neither those nor the result may be written to.
  static Tensor deferred(TensorType type, std::string recipe, std::vector<Tensor> sources, Computation compute);
  /// If not, there is no need to write a recipe.
  static bool may_defer(const TensorType& type);
  /// Elements with that fingerprint, which `read` fetches from elsewhere. Once they are read through this tensor, they
  /// stay in memory, as any threads may share it.
  static Tensor stored(TensorType type, Fingerprint fingerprint, std::function<Tensor()> read);
  /// For a stored tensor, a deferred one that fetches the elements for itself, and so may forget them. Else a copy.
  Tensor forgettable() const;

  const TensorType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  int64_t count() const { return count_; }

  /// The elements as T, which has the size of the element type.
  template <class T>
  std::span<T> values() {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(count_)};
  }
  template <class T>
  std::span<const T> values() const {
    return {reinterpret_cast<const T*>(data()), static_cast<size_t>(count_)};
  }
  std::span<std::byte> bytes() { return {data(), static_cast<size_t>(count_ * size_of(dtype()))}; }
  std::span<const std::byte> bytes() const { return {data(), static_cast<size_t>(count_ * size_of(dtype()))}; }

  Tensor reshaped(Shape shape) const;   ///< Shares the elements.
  Tensor converted(DType dtype) const;  ///< Shares the elements if the type is the same.
  std::vector<float> to_floats() const;
  std::vector<int64_t> to_ints() const;

  bool shares_elements_with(const Tensor& other) const { return elements_ == other.elements_; }
  /// The elements, which this keeps alive whatever becomes of the tensor.
  std::shared_ptr<std::byte> shared_bytes() const;
  /// It is remembered, so the elements may not change afterwards. It does not compute deferred ones.
  Fingerprint fingerprint() const;
  /// What `compute` finds out about these elements, which must be small beside them. It is remembered with the weights
  /// that they are folded from, so later plans, which fold those again, do not read them. `question` tells apart all
  /// such computations.
  Tensor summary(std::string_view question, const std::function<Tensor()>& compute) const;
  /// Frees the elements of a deferred tensor until they are read again. No span of them may be in use, in any copy.
  void forget_elements() const;

 private:
  struct Elements;
  struct Recipe;

  std::byte* data() const { return data_ || !elements_ ? data_ : computed_data(); }
  std::byte* computed_data() const;

  TensorType type_{DType::f32, {0}};
  int64_t count_ = 0;
  std::byte* data_ = nullptr;  ///< Null if it is deferred.
  std::shared_ptr<Elements> elements_;
};

/// Calls `visitor` with a zero of the C++ type that holds an element of `dtype`.
template <class Visitor>
void visit_element_type(DType dtype, const Visitor& visitor) {
  // clang-format off
  switch (dtype) {
    case DType::f32: return visitor(float{});
    case DType::f16: return visitor(Half{});
    case DType::f64: return visitor(double{});
    case DType::i8: return visitor(int8_t{});
    case DType::u8: return visitor(uint8_t{});
    case DType::i16: return visitor(int16_t{});
    case DType::u16: return visitor(uint16_t{});
    case DType::i32: return visitor(int32_t{});
    case DType::u32: return visitor(uint32_t{});
    case DType::i64: return visitor(int64_t{});
    case DType::u64: return visitor(uint64_t{});
    case DType::boolean: return visitor(bool{});
  }
  // clang-format on
}

}  // namespace anyfer
