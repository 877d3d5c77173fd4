#include "arrays.hpp"

#include <algorithm>
#include <cstring>

namespace anyfer::python {
namespace {

struct Element {
  anyfer_dtype dtype;
  const char* name;
  nb::dlpack::dtype dlpack;
};

constexpr nb::dlpack::dtype kHalf{static_cast<uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
constexpr Element kElements[] = {
    {ANYFER_F32, "float32", nb::dtype<float>()},   {ANYFER_F16, "float16", kHalf},
    {ANYFER_F64, "float64", nb::dtype<double>()},  {ANYFER_BOOL, "bool", nb::dtype<bool>()},
    {ANYFER_U8, "uint8", nb::dtype<uint8_t>()},    {ANYFER_I8, "int8", nb::dtype<int8_t>()},
    {ANYFER_U16, "uint16", nb::dtype<uint16_t>()}, {ANYFER_I16, "int16", nb::dtype<int16_t>()},
    {ANYFER_U32, "uint32", nb::dtype<uint32_t>()}, {ANYFER_I32, "int32", nb::dtype<int32_t>()},
    {ANYFER_U64, "uint64", nb::dtype<uint64_t>()}, {ANYFER_I64, "int64", nb::dtype<int64_t>()},
};

template <class Key, class Field>
const Element& element_with(Field Element::* field, const Key& key) {
  const auto* found = std::ranges::find_if(kElements, [&](const Element& element) { return element.*field == key; });
  if (found == std::end(kElements)) throw nb::type_error("a tensor holds float16, float32, float64, integers or bool");
  return *found;
}

template <class Framework>
nb::ndarray<Framework> view(const Type& type, void* data, nb::handle owner, std::optional<int> gpu) {
  const std::vector<size_t> shape(type.shape.begin(), type.shape.end());
  return {data,
          shape.size(),
          shape.data(),
          owner,
          nullptr,
          element_with(&Element::dtype, type.dtype).dlpack,
          gpu ? nb::device::cuda::value : nb::device::cpu::value,
          gpu.value_or(0)};
}

}  // namespace

const char* name_of(anyfer_dtype dtype) { return element_with(&Element::dtype, dtype).name; }

anyfer_dtype dtype_named(const std::string& name) { return element_with(&Element::name, name).dtype; }

Tensor borrow(const ReadArray& array, const Device* device) {
  const Type type{element_with(&Element::dlpack, array.dtype()).dtype,
                  {array.shape_ptr(), array.shape_ptr() + array.ndim()}};
  void* data = const_cast<void*>(array.data());
  const int place = array.device_type();
  if (place == nb::device::cuda::value && device)
    return Tensor::wrap(*device, ANYFER_DEVICE, type, data, array.nbytes());
  if (place != nb::device::cpu::value && place != nb::device::cuda_host::value) {
    throw nb::type_error("the tensor is on a device whose memory cannot be used here; copy it to the host");
  }
  return Tensor::wrap(type, data, array.nbytes());
}

NumpyArray copy_to_numpy(const Type& type, const void* data) {
  size_t bytes = element_with(&Element::dtype, type.dtype).dlpack.bits / 8;
  for (const int64_t side : type.shape) bytes *= side;
  const nb::capsule owner(operator new(bytes), [](void* copy) noexcept { operator delete(copy); });
  if (bytes > 0) std::memcpy(owner.data(), data, bytes);
  return view<nb::numpy>(type, owner.data(), owner, std::nullopt);
}

nb::ndarray<nb::array_api> lend(const Type& type, void* data, nb::handle owner, std::optional<int> gpu) {
  return view<nb::array_api>(type, data, owner, gpu);
}

}  // namespace anyfer::python
