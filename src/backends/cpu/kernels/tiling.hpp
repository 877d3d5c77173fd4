#pragma once

// Ways to cut work into pieces.

#include <algorithm>

#include "backends/cpu/kernels/kernels.hpp"

namespace anyfer::cpu {

struct Span {
  int64_t begin, end;

  int64_t size() const { return end - begin; }
  bool contains(int64_t index) const { return index >= begin && index < end; }
};

/// Items 0 to count - 1 in nearly equal parts, which start at multiples of `unit`. No part is empty.
class Partition {
 public:
  Partition() = default;
  Partition(int64_t count, int64_t parts, int64_t unit = 1)
      : count_(count), unit_(unit), units_(ceil_div(count, unit)), parts_(std::clamp<int64_t>(parts, 1, units_)) {}

  int64_t count() const { return count_; }
  int64_t size() const { return parts_; }
  Span operator[](int64_t part) const { return {start(part), std::min(start(part + 1), count_)}; }
  /// No part is longer.
  int64_t longest() const { return ceil_div(units_, parts_) * unit_; }

 private:
  int64_t start(int64_t part) const { return part * units_ / parts_ * unit_; }

  int64_t count_ = 0, unit_ = 1, units_ = 0, parts_ = 0;
};

/// The fewest panels that cover the channels, of nearly equal widths. Only the last has unused lanes.
std::vector<Panel> panels_of(int64_t channels, int64_t widest, int lanes);

/// The offset of the element that comes at `position` in row-major order of the view's shape, less the view's own.
int64_t offset_at(const View& view, int64_t position);

/// Views of one shape as stacks of matrices, for work that may visit their elements in any order. The columns follow
/// the first view's innermost axis. If another view has a different one, the rows follow that.
class MatrixStack {
 public:
  explicit MatrixStack(std::vector<View> views);

  int64_t count() const { return count_; }
  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  bool transposes() const { return transposes_; }
  bool repeats_rows(size_t view) const { return layouts_[view].row_stride == 0; }

  /// One matrix of a view whose element zero is at `data`.
  template <class T>
  Matrix<T> matrix(size_t view, T* data, int64_t index) const {
    const Layout& layout = layouts_[view];
    return {data + offset_at(layout.stack, index), layout.row_stride, layout.column_stride};
  }

 private:
  struct Layout {
    View stack;
    int64_t row_stride, column_stride;
  };

  std::vector<Layout> layouts_;
  int64_t count_, rows_, columns_;
  bool transposes_ = false;
};

/// A rectangle in one matrix of a stack.
struct Block {
  int64_t index, row, column, rows, columns;

  int64_t size() const { return rows * columns; }
};

void copy_bytes(Matrix<const uint8_t> from, Matrix<uint8_t> to, const Block& block);

/// Cuts the elements of views of one shape into blocks that fit in the first-level cache, and those into tasks.
class BlockGrid {
 public:
  static constexpr int64_t kBlockSize = 1024;

  BlockGrid(std::vector<View> views, const Target& target, double cycles);

  int64_t task_count() const { return tasks_.size(); }
  bool repeats_rows(size_t view) const { return stack_.repeats_rows(view); }

  template <class Visit>
  void for_each_block(int64_t task, const Visit& visit) const {
    for (auto [block, end] = tasks_[task]; block < end; ++block) visit(block_at(block));
  }

  /// The block's part of a view whose element zero is at `data`.
  template <class T>
  Matrix<T> part(size_t view, T* data, const Block& block) const {
    return stack_.matrix(view, data, block.index).starting_at(block.row, block.column);
  }

 private:
  Block block_at(int64_t position) const;

  MatrixStack stack_;
  int64_t block_rows_, block_columns_;
  Partition tasks_;
};

}  // namespace anyfer::cpu
