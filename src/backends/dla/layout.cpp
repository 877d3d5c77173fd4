#include "backends/dla/layout.hpp"

#include <algorithm>
#include <cstring>

#include "core/error.hpp"

namespace anyfer::dla {
namespace {

/// Above the DLA's own limit of 8192, and low enough that no offset overflows.
constexpr uint64_t kLongestAxis = uint64_t{1} << 20, kMostBytes = uint64_t{4} << 30;

/// TensorRT puts an apostrophe after the model's own name.
std::string name_in(const Descriptor& descriptor) {
  std::string name(descriptor.name, strnlen(descriptor.name, sizeof descriptor.name));
  if (name.ends_with('\'')) name.pop_back();
  return name;
}

int64_t lanes_of(const Descriptor& descriptor, int element_bytes) {
  constexpr int kAtomBytes = 32;
  const bool is_half = descriptor.element == Element::f16, is_image = descriptor.format == Format::nhwc;
  if (descriptor.mapping == kPitchLinear) {
    if (descriptor.format == Format::nchw && descriptor.pixel != Pixel::feature) return 1;
    if (descriptor.format == Format::ncxhwx) return kAtomBytes / element_bytes;
    if (is_image && descriptor.c == 1 && descriptor.pixel == (is_half ? Pixel::r16_f : Pixel::r8)) return 1;
    if (is_image && descriptor.c <= 4 && descriptor.pixel == (is_half ? Pixel::abgr16_f : Pixel::abgr8)) return 4;
  }
  fail("its layout is none of chw16, chw32, dla_linear and dla_hwc4 (format {}, pixel format {}, mapping {})",
       static_cast<int>(descriptor.format), static_cast<int>(descriptor.pixel), descriptor.mapping);
}

template <class From, class To>
void copy_row(const From* from, int64_t from_step, To* to, int64_t to_step, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i * to_step] = static_cast<To>(from[i * from_step]);
}

}  // namespace

Layout::Layout(const Descriptor& descriptor)
    : port_{name_in(descriptor)}, stored_(descriptor.element == Element::i8 ? DType::i8 : DType::f16) {
  in_context(text("tensor {:?}", port_.name), [&] {
    if (descriptor.element != Element::i8 && descriptor.element != Element::f16) {
      fail("its elements are neither f16 nor i8 (type {})", static_cast<int>(descriptor.element));
    }
    port_.type = {stored_ == DType::i8 ? DType::i8 : DType::f32, {}};
    for (const uint64_t length : {descriptor.n, descriptor.c, descriptor.h, descriptor.w}) {
      if (length == 0 || length > kLongestAxis) fail("an axis of {} is not from 1 to {}", length, kLongestAxis);
      port_.type.shape.push_back(static_cast<int64_t>(length));
    }
    if (descriptor.size > kMostBytes) fail("it takes more than {} GiB", kMostBytes >> 30);

    // The fourth stride repeats the third in some loadables, so the size tells the distance between items.
    const Shape& shape = port_.type.shape;
    const int element = size_of(stored_);
    lanes_ = lanes_of(descriptor, element);
    line_ = descriptor.strides[1];
    group_ = descriptor.strides[2];
    item_ = static_cast<int64_t>(descriptor.size / descriptor.n);
    const int64_t row = shape[3] * lanes_ * element, surface = (shape[2] - 1) * line_ + row;
    const int64_t groups = (shape[1] + lanes_ - 1) / lanes_;
    const bool overlaps = (shape[2] > 1 && line_ < row) || (groups > 1 && group_ < surface);
    if (overlaps || (groups - 1) * group_ + surface > item_ || (line_ | group_ | item_) % element != 0 ||
        descriptor.size % descriptor.n != 0) {
      fail("{} does not fit its strides of {} and {} in {} bytes", to_string(shape), line_, group_, descriptor.size);
    }
  });
}

/// Calls visit(byte in the DLA's memory, element by `strides`) for the start of each row of each channel. The channels
/// of a row come together, as they share cache lines.
template <class Visit>
void Layout::for_each_row(const Strides& strides, const Visit& visit) const {
  const Shape& shape = port_.type.shape;
  for (int64_t n = 0; n < shape[0]; ++n) {
    for (int64_t h = 0; h < shape[2]; ++h) {
      for (int64_t c = 0; c < shape[1]; ++c) {
        visit(n * item_ + c / lanes_ * group_ + h * line_ + c % lanes_ * size_of(stored_),
              n * strides[0] + c * strides[1] + h * strides[2]);
      }
    }
  }
}

void Layout::pack(const float* from, const Strides& strides, std::byte* to) const {
  const int64_t width = port_.type.shape[3];
  for_each_row(strides, [&](int64_t byte, int64_t element) {
    stored_ == DType::i8 ? copy_row(from + element, strides[3], reinterpret_cast<int8_t*>(to + byte), lanes_, width)
                         : copy_row(from + element, strides[3], reinterpret_cast<Half*>(to + byte), lanes_, width);
  });
}

void Layout::unpack(const std::byte* from, float* to, const Strides& strides) const {
  const int64_t width = port_.type.shape[3];
  for_each_row(strides, [&](int64_t byte, int64_t element) {
    stored_ == DType::i8
        ? copy_row(reinterpret_cast<const int8_t*>(from + byte), lanes_, to + element, strides[3], width)
        : copy_row(reinterpret_cast<const Half*>(from + byte), lanes_, to + element, strides[3], width);
  });
}

}  // namespace anyfer::dla
