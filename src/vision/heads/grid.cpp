#include "vision/heads/grid.hpp"

#include <algorithm>

#include "core/shape.hpp"

namespace anyfer {

std::vector<Grid> find_pyramid(Size input, int64_t cell_count) {
  for (const int finest : {8, 4, 16}) {
    std::vector<Grid> pyramid;
    int64_t cells = 0;
    for (int stride = finest; stride <= 128; stride *= 2) {
      const int columns = ceil_div(input.width, stride), rows = ceil_div(input.height, stride);
      pyramid.push_back({stride, columns, rows});
      cells += columns * rows;
      if (cells == cell_count && pyramid.size() > 1) return pyramid;
    }
  }
  return {};
}

Detection best_of_row(const float* row, int class_count) {
  const float* scores = row + kFirstClass;
  const float* best = std::max_element(scores, scores + class_count);
  return {.class_index = static_cast<int>(best - scores), .score = row[kObjectness] * *best};
}

}  // namespace anyfer
