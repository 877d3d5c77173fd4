#pragma once

// Also compiled into GPU kernels.

#include "core/dtype.hpp"

namespace anyfer {

/// What makes a stored image upright: it is mirrored along its own axes, and then transposed.
struct Turn {
  bool mirrors_x = false, mirrors_y = false, transposes = false;

  /// For EXIF's orientations, 1 to 8.
  static Turn of(int orientation) {
    return {orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8,
            orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7, orientation >= 5};
  }

  /// Where a pixel of the stored image comes among those of the upright one, counted row after row.
  ANYFER_HOST_DEVICE int place(int x, int y, int stored_width, int stored_height) const {
    if (mirrors_x) x = stored_width - 1 - x;
    if (mirrors_y) y = stored_height - 1 - y;
    return transposes ? x * stored_height + y : y * stored_width + x;
  }
};

}  // namespace anyfer
