#pragma once

#include "backends/dla/cudla.hpp"
#include "core/view.hpp"
#include "graph/network.hpp"

namespace anyfer::dla {

/// Where a DLA keeps the elements of an input or output. TensorRT's formats differ only in how many channels lie side
/// by side, in a group: 1 for dla_linear, 32 bytes' worth for chw16 and chw32, and a pixel's for dla_hwc4. So element
/// (n, c, h, w) is at byte n * item + c / lanes * group + h * line + (w * lanes + c % lanes) * the element's size.
class Layout {
 public:
  /// Fails on any other format, and unless every element lies within the descriptor's size.
  explicit Layout(const Descriptor& descriptor);

  /// As users see the tensor: [N, C, H, W], and f32 in the place of f16.
  const Port& port() const { return port_; }
  size_t bytes() const { return item_ * port_.type.shape[0]; }

  /// From floats of the port's shape, with these strides. The padding is left as it is.
  void pack(const float* from, const Strides& strides, std::byte* to) const;
  void unpack(const std::byte* from, float* to, const Strides& strides) const;

 private:
  template <class Visit>
  void for_each_row(const Strides& strides, const Visit& visit) const;

  Port port_;
  DType stored_;
  int64_t lanes_ = 1, line_ = 0, group_ = 0, item_ = 0;
};

}  // namespace anyfer::dla
