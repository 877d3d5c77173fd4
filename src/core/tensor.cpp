#include "core/tensor.hpp"

#include <algorithm>
#include <new>

#include "core/error.hpp"
#include "core/scalar.hpp"

namespace anyfer {
namespace {

constexpr std::align_val_t kAlignment{64};

// Without the F16C instructions, each conversion is a library call: too slow for a model's weights.
#ifdef __x86_64__
#define ANYFER_WITH_F16C __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define ANYFER_WITH_F16C
#endif

ANYFER_WITH_F16C void narrow(const float* from, Half* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<Half>(from[i]);
}

ANYFER_WITH_F16C void widen(const Half* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = static_cast<float>(from[i]);
}

template <class To, class From>
To convert_element(From value) {
  if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool> && !std::is_integral_v<From>) {
    return static_cast<To>(truncate_to_int(static_cast<double>(value)));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace

Tensor::Tensor(TensorType type)
    : type_(std::move(type)),
      count_(type_.count()),
      data_(static_cast<std::byte*>(operator new(type_.bytes(), kAlignment)),
            [](std::byte* data) { operator delete(data, kAlignment); }) {
  std::ranges::fill(bytes(), std::byte{0});
}

Tensor Tensor::from_bytes(TensorType type, std::span<const std::byte> bytes) {
  if (bytes.size() != type.bytes()) fail("{} needs {} bytes, but has {}", to_string(type), type.bytes(), bytes.size());
  Tensor tensor(std::move(type));
  std::ranges::copy(bytes, tensor.bytes().begin());
  if (tensor.dtype() == DType::boolean) {
    for (uint8_t& value : tensor.values<uint8_t>()) value = value != 0;
  }
  return tensor;
}

Tensor Tensor::from_floats(Shape shape, const std::vector<float>& values) {
  return from_bytes({DType::f32, std::move(shape)}, std::as_bytes(std::span(values)));
}

Tensor Tensor::from_ints(Shape shape, const std::vector<int64_t>& values) {
  return from_bytes({DType::i64, std::move(shape)}, std::as_bytes(std::span(values)));
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != count_) fail("{} cannot be reshaped to {}", to_string(type_), to_string(shape));
  Tensor result = *this;
  result.type_.shape = std::move(shape);
  return result;
}

Tensor Tensor::converted(DType dtype) const {
  if (dtype == type_.dtype) return *this;
  Tensor result({dtype, shape()});
  if (type_.dtype == DType::f32 && dtype == DType::f16) {
    narrow(values<float>().data(), result.values<Half>().data(), count_);
  } else if (type_.dtype == DType::f16 && dtype == DType::f32) {
    widen(values<Half>().data(), result.values<float>().data(), count_);
  } else {
    visit_element_type(type_.dtype, [&]<class From>(From) {
      visit_element_type(dtype, [&]<class To>(To) {
        std::transform(values<From>().begin(), values<From>().end(), result.values<To>().begin(),
                       convert_element<To, From>);
      });
    });
  }
  return result;
}

std::vector<float> Tensor::to_floats() const {
  const Tensor floats = converted(DType::f32);
  return {floats.values<float>().begin(), floats.values<float>().end()};
}

std::vector<int64_t> Tensor::to_ints() const {
  const Tensor ints = converted(DType::i64);
  return {ints.values<int64_t>().begin(), ints.values<int64_t>().end()};
}

}  // namespace anyfer
