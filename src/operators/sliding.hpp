#pragma once

// Windows that slide over any number of axes: all those after the batch and the channels.

#include "operators/call.hpp"

namespace anyfer {

using Windows = std::vector<Window>;

/// The windows of the given sizes, with the layer's strides, dilations and pads.
Windows read_explicit_windows(Call& call, const Ints& sizes);
/// The layer's auto_pad, with "NOTSET" for explicit padding.
std::string_view read_auto_pad(Call& call);
/// As read_explicit_windows, with auto_pad worked out for `x`.
Windows read_windows(Call& call, const Value& x, const Ints& sizes);

/// For each output position along `axis`, the element under tap `tap`. `padded` includes the window's padding.
Value tap_of(const Value& padded, int axis, const Window& window, int64_t tap);
/// [N, C, spatial...] to [N, C, taps, output positions...], with the scalar `fill` as padding.
Value patches(const Value& x, const Windows& windows, const Value& fill);

}  // namespace anyfer
