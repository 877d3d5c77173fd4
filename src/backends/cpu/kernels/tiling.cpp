#include "backends/cpu/kernels/tiling.hpp"

#include <cstring>

namespace anyfer::cpu {
namespace {

/// Removes an axis, and gives its stride.
int64_t take_axis(View& view, size_t axis) {
  const int64_t stride = view.strides[axis];
  view.shape.erase(view.shape.begin() + axis);
  view.strides.erase(view.strides.begin() + axis);
  return stride;
}

}  // namespace

int64_t Target::tasks_for(double cycles) const {
  constexpr double kShortestTask = 10'000, kTasksPerThread = 8;
  if (threads == 1) return 1;
  const auto tasks = static_cast<int64_t>(std::clamp(cycles / kShortestTask, 1.0, kTasksPerThread * threads));
  return tasks < threads ? tasks : tasks / threads * threads;
}

std::vector<Panel> panels_of(int64_t channels, int64_t widest, int lanes) {
  const Partition parts(channels, ceil_div(channels, widest), lanes);
  std::vector<Panel> panels(parts.size());
  for (int64_t i = 0; i < parts.size(); ++i) {
    const Span part = parts[i];
    panels[i] = {part.begin, static_cast<int>(part.size()), static_cast<int>(round_up(part.size(), lanes))};
  }
  return panels;
}

int64_t offset_at(const View& view, int64_t position) {
  int64_t offset = 0;
  for (size_t axis = view.shape.size(); position > 0 && axis-- > 0; position /= view.shape[axis]) {
    offset += position % view.shape[axis] * view.strides[axis];
  }
  return offset;
}

MatrixStack::MatrixStack(std::vector<View> views) {
  views = simplify_together(std::move(views));
  if (views[0].shape.size() == 1) {
    for (View& view : views) view = view.broadcast_to({1, view.shape[0]});
  }
  const size_t column_axis = views[0].shape.size() - 1;
  size_t row_axis = column_axis - 1;
  for (const View& view : views) {
    const size_t innermost = view.axis_order().back();
    if (innermost == column_axis || view.strides[column_axis] == 0) continue;
    row_axis = innermost;
    transposes_ = true;
  }
  rows_ = views[0].shape[row_axis];
  columns_ = views[0].shape[column_axis];
  layouts_.reserve(views.size());
  for (View& view : views) {
    const int64_t column_stride = take_axis(view, column_axis), row_stride = take_axis(view, row_axis);
    layouts_.push_back({view, row_stride, column_stride});
  }
  count_ = element_count(views[0].shape);
}

void copy_bytes(Matrix<const uint8_t> from, Matrix<uint8_t> to, const Block& block) {
  const bool has_runs = from.column_stride == 1 && to.column_stride == 1;
  for (int64_t row = 0; row < block.rows; ++row) {
    if (has_runs) std::memcpy(to.at(row, 0), from.at(row, 0), block.columns);
    for (int64_t column = 0; column < block.columns && !has_runs; ++column) *to.at(row, column) = *from.at(row, column);
  }
}

BlockGrid::BlockGrid(std::vector<View> views, const Target& target, double cycles) : stack_(std::move(views)) {
  // A transposing block must use whole cache lines in both directions.
  const int64_t fewest_rows = stack_.transposes() ? std::min<int64_t>(stack_.rows(), 16) : 1;
  block_columns_ = std::min(stack_.columns(), kBlockSize / fewest_rows / kMaxLanes * kMaxLanes);
  block_rows_ = std::min(stack_.rows(), kBlockSize / block_columns_);
  tasks_ = {stack_.count() * ceil_div(stack_.rows(), block_rows_) * ceil_div(stack_.columns(), block_columns_),
            target.tasks_for(cycles)};
}

Block BlockGrid::block_at(int64_t position) const {
  const int64_t across = ceil_div(stack_.columns(), block_columns_), down = ceil_div(stack_.rows(), block_rows_);
  const int64_t row = position / across % down * block_rows_, column = position % across * block_columns_;
  return {position / across / down, row, column, std::min(block_rows_, stack_.rows() - row),
          std::min(block_columns_, stack_.columns() - column)};
}

}  // namespace anyfer::cpu
