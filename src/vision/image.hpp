#pragma once

#include <cstdint>
#include <vector>

namespace anyfer {

constexpr int64_t kMaxPixels = int64_t{1} << 28;  ///< 268 million: above the 200 of the largest phone cameras.

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size&) const = default;
};

/// Red, green and blue bytes for each pixel, row after row without gaps.
class Image {
 public:
  static constexpr int kChannels = 3;

  /// Black. Fails without pixels and beyond kMaxPixels.
  Image(int64_t width, int64_t height);

  Size size() const { return size_; }
  int width() const { return size_.width; }
  int height() const { return size_.height; }
  int row_bytes() const { return width() * kChannels; }

  uint8_t* pixel(int x, int y) { return bytes_.data() + y * row_bytes() + x * kChannels; }
  const uint8_t* pixel(int x, int y) const { return bytes_.data() + y * row_bytes() + x * kChannels; }
  uint8_t* row(int y) { return pixel(0, y); }
  const uint8_t* row(int y) const { return pixel(0, y); }
  const std::vector<uint8_t>& bytes() const { return bytes_; }

  bool operator==(const Image&) const = default;

 private:
  Size size_;
  std::vector<uint8_t> bytes_;
};

}  // namespace anyfer
