#pragma once

namespace anyfer {

/// The top left and bottom right corners, in pixels.
struct Box {
  float x1 = 0, y1 = 0, x2 = 0, y2 = 0;

  static Box around(float centre_x, float centre_y, float width, float height) {
    return {centre_x - width / 2, centre_y - height / 2, centre_x + width / 2, centre_y + height / 2};
  }

  float area() const { return (x2 - x1) * (y2 - y1); }
};

struct Detection {
  Box box;
  int class_index = 0;
  float score = 0;
};

}  // namespace anyfer
