#include "core/view.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace anyfer {
namespace {

/// Copies a matrix, whose axes are the last two of the views.
template <class T>
void copy_matrix(const T* source, const View& from, T* target, const View& to) {
  const size_t last = to.shape.size() - 1;
  const int64_t rows = to.shape[last - 1], columns = to.shape[last];
  // A transposition goes through a few columns at a time, whose lines of the source then stay in the cache.
  const int64_t width = std::abs(from.strides[last]) > 1 ? 16 : columns;
  for (int64_t first = 0; first < columns; first += width) {
    const int64_t count = std::min(width, columns - first), read_step = from.strides[last],
                  write_step = to.strides[last];
    for (int64_t row = 0; row < rows; ++row) {
      const T* read = source + row * from.strides[last - 1] + first * read_step;
      T* written = target + row * to.strides[last - 1] + first * write_step;
      if (read_step == 1 && write_step == 1) {
        std::copy_n(read, count, written);
      } else {
        for (int64_t i = 0; i < count; ++i) written[i * write_step] = read[i * read_step];
      }
    }
  }
}

bool is_one_run(const View& view) { return view == View{view.shape, row_major_strides(view.shape), view.offset}; }

/// Every plan folds its weights through this, so it moves whole runs where it can.
void copy_between_views(const Tensor& source, const View& read, Tensor& target, const View& written) {
  const int64_t count = element_count(read.shape), size = size_of(source.dtype());
  if (count == 0) return;
  if (is_one_run(read) && is_one_run(written)) {
    std::ranges::copy(source.bytes().subspan(read.offset * size, count * size), &target.bytes()[written.offset * size]);
    return;
  }
  std::vector<View> views = simplify_together({written, read});
  for (View& view : views) {
    if (view.shape.size() == 1) view = view.broadcast_to({1, view.shape[0]});
  }
  const View &to = views[0], &from = views[1];
  const auto matrices_of = [](const View& view) {
    return View{
        {view.shape.begin(), view.shape.end() - 2}, {view.strides.begin(), view.strides.end() - 2}, view.offset};
  };
  const View outer = matrices_of(to);
  visit_element_type(source.dtype(), [&]<class T>(T) {
    int64_t index = 0;
    for_each_offset(matrices_of(from), [&](int64_t offset) {
      int64_t place = outer.offset, rest = index++;
      for (size_t axis = outer.shape.size(); axis-- > 0; rest /= outer.shape[axis])
        place += rest % outer.shape[axis] * outer.strides[axis];
      copy_matrix(source.values<T>().data() + offset, from, target.values<T>().data() + place, to);
    });
  });
}

}  // namespace

View View::row_major(const Shape& shape) { return {shape, row_major_strides(shape), 0}; }

View View::dense(const Shape& shape, const AxisOrder& order) {
  View view{shape, Strides(shape.size()), 0};
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    view.strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return view;
}

View View::transposed(const AxisOrder& permutation) const {
  View view{{}, {}, offset};
  for (int axis : permutation) {
    view.shape.push_back(shape[axis]);
    view.strides.push_back(strides[axis]);
  }
  return view;
}

View View::sliced(int axis, int64_t start, int64_t length, int64_t step) const {
  View view = *this;
  view.offset += start * strides[axis];
  view.shape[axis] = length;
  if (length > 1) view.strides[axis] *= step;
  return view;
}

View View::broadcast_to(const Shape& target) const {
  View view{target, Strides(target.size(), 0), offset};
  const size_t added = target.size() - shape.size();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) view.strides[added + axis] = strides[axis];
  }
  return view;
}

std::optional<View> View::reshaped(const Shape& target) const {
  View view{target, Strides(target.size(), 0), offset};
  if (element_count(shape) == 0) return view;
  // From the innermost axis outwards, each target axis takes its length out of a run of evenly spaced elements.
  int64_t run_length = 1, run_stride = 1;
  size_t next = shape.size();
  for (size_t axis = target.size(); axis-- > 0;) {
    while (run_length % target[axis] != 0) {
      if (shape[--next] == 1) continue;
      if (run_length == 1) run_stride = strides[next];
      if (strides[next] != run_stride * run_length) return std::nullopt;
      run_length *= shape[next];
    }
    view.strides[axis] = run_stride;
    run_stride *= target[axis];
    run_length /= target[axis];
  }
  return view;
}

AxisOrder View::axis_order() const {
  AxisOrder order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  // An axis that does not move through memory says nothing about the layout, so it goes outermost.
  const auto extent = [&](int axis) {
    return shape[axis] == 1 || strides[axis] == 0 ? INT64_MAX : std::abs(strides[axis]);
  };
  std::ranges::sort(order, [&](int a, int b) { return extent(a) != extent(b) ? extent(a) > extent(b) : a < b; });
  return order;
}

bool View::operator==(const View& other) const {
  if (shape != other.shape || offset != other.offset) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && strides[axis] != other.strides[axis]) return false;
  }
  return true;
}

std::vector<View> simplify_together(std::vector<View> views) {
  std::vector<View> result;
  result.reserve(views.size());
  for (const View& view : views) result.push_back({{1}, {0}, view.offset});
  for (int axis : views[0].axis_order()) {
    const int64_t length = views[0].shape[axis];
    if (length == 1) continue;
    bool merges = true;
    for (size_t i = 0; i < views.size(); ++i) {
      merges &= result[i].shape.back() == 1 || result[i].strides.back() == views[i].strides[axis] * length;
    }
    for (size_t i = 0; i < views.size(); ++i) {
      if (!merges) {
        result[i].shape.push_back(1);
        result[i].strides.push_back(0);
      }
      result[i].shape.back() *= length;
      result[i].strides.back() = views[i].strides[axis];
    }
  }
  return result;
}

Tensor read_view(const Tensor& source, const View& view) {
  Tensor result({source.dtype(), view.shape});
  copy_between_views(source, view, result, View::row_major(view.shape));
  return result;
}

void write_view(Tensor& target, const View& view, const Tensor& values) {
  copy_between_views(values, View::row_major(view.shape), target, view);
}

}  // namespace anyfer
