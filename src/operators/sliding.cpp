#include "operators/sliding.hpp"

#include "operators/compose.hpp"

namespace anyfer {
namespace {

constexpr int64_t kMaxWindow = 32767;

Ints per_axis(Call& call, const std::string& name, size_t count, int64_t lowest) {
  Ints values = call.ints(name);
  if (values.empty()) values.assign(count, lowest);
  if (values.size() != count) fail("{} has {} values, where {} are needed", name, values.size(), count);
  for (const int64_t value : values) in_range(value, lowest, kMaxWindow, name);
  return values;
}

}  // namespace

Windows read_explicit_windows(Call& call, const Ints& sizes) {
  const size_t count = sizes.size();
  const Ints strides = per_axis(call, "strides", count, 1), dilations = per_axis(call, "dilations", count, 1);
  const Ints pads = per_axis(call, "pads", 2 * count, 0);
  Windows windows;
  for (size_t i = 0; i < count; ++i) {
    const int64_t size = in_range(sizes[i], 1, kMaxWindow, "the kernel's size");
    windows.push_back({size, strides[i], dilations[i], pads[i], pads[count + i]});
  }
  return windows;
}

std::string_view read_auto_pad(Call& call) {
  const std::string_view mode = call.choice("auto_pad", {"NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER"});
  return mode.empty() ? "NOTSET" : mode;
}

Windows read_windows(Call& call, const Value& x, const Ints& sizes) {
  if (sizes.empty() || sizes.size() + 2 != x.rank()) {
    fail("a kernel of {} does not suit the input {}", to_string(sizes), to_string(x.type()));
  }
  Windows windows = read_explicit_windows(call, sizes);
  const std::string_view mode = read_auto_pad(call);
  for (size_t i = 0; i < windows.size() && mode != "NOTSET"; ++i) {
    Window& window = windows[i];
    const int64_t length = x.shape()[2 + i];
    const int64_t needed = (ceil_div(length, window.stride) - 1) * window.stride + window.extent() - length;
    const int64_t total = mode == "VALID" ? 0 : std::max<int64_t>(needed, 0);
    window.pad_begin = mode == "SAME_UPPER" ? total / 2 : total - total / 2;
    window.pad_end = total - window.pad_begin;
  }
  return windows;
}

Value tap_of(const Value& padded, int axis, const Window& window, int64_t tap) {
  const int64_t outputs = window.output_length(padded.shape()[axis] - window.pad_begin - window.pad_end);
  return slice(padded, axis, tap * window.dilation, outputs, window.stride);
}

Value patches(const Value& x, const Windows& windows, const Value& fill) {
  Value result = unsqueeze(x, 2);
  for (int i = std::ssize(windows) - 1; i >= 0; --i) {  // Each axis becomes the outermost of the taps so far.
    const Window& window = windows[i];
    const Value padded = pad_axis(result, 3 + i, window.pad_begin, window.pad_end, fill);
    std::vector<Value> taps(in_range(window.size, 1, kMaxRepeats, "the kernel's size"));
    for (int64_t tap = 0; tap < window.size; ++tap) taps[tap] = tap_of(padded, 3 + i, window, tap);
    result = concat(taps, 2);
  }
  return result;
}

}  // namespace anyfer
