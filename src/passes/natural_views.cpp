#include "passes/natural_views.hpp"

#include <algorithm>
#include <numeric>

namespace anyfer {
namespace {

/// Follows the largest input of the same rank that is no constant.
View view_like_inputs(const Value& value, const NodeMap<View>& views) {
  const Value* leader = nullptr;
  for (const Value& input : value->inputs) {
    if (input.constant() || input.rank() != value.rank()) continue;
    if (!leader || input.type().count() > leader->type().count()) leader = &input;
  }
  return leader ? View::dense(value.shape(), views.at(leader->node()).axis_order()) : View::row_major(value.shape());
}

/// [..., heads, queries, width] with each query's heads side by side, as the projection after attention reads them.
View with_heads_joined(const Shape& shape) {
  AxisOrder order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  if (order.size() > 2) std::swap(order.end()[-3], order.end()[-2]);
  return View::dense(shape, order);
}

View with_innermost(const Shape& shape, int axis) {
  AxisOrder order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin() + axis, order.begin() + axis + 1, order.end());
  return View::dense(shape, order);
}

}  // namespace

View channels_last(const Shape& shape) { return with_innermost(shape, 1); }

bool is_channels_last(const View& view) {
  return view.is_contiguous_along(1) && std::ranges::all_of(view.strides, [](int64_t stride) { return stride >= 0; });
}

bool needs_channels_last(const Value& value, size_t index) {
  const auto* conv = value.as<Conv>();
  return value.as<Pool>() || (conv && (index > 0 || !conv->has_thin_input()));
}

View view_for_copied_reshape(const View& input, const Shape& shape) {
  // A model that was exported for one image keeps that axis behind the batch's.
  const auto channel_axis = [](const Shape& of) { return of.size() > 4 && of[1] == 1 ? 2 : 1; };
  const int from = channel_axis(input.shape), to = channel_axis(shape);
  const bool keeps_channels = shape.size() > 2 && input.shape.size() > 2 && shape[0] == input.shape[0] &&
                              shape[to] == input.shape[from] && input.is_contiguous_along(from);
  return keeps_channels ? with_innermost(shape, to) : View::row_major(shape);
}

NodeMap<View> find_natural_views(const std::vector<Value>& sorted) {
  NodeMap<View> views(sorted.size());
  for (const Value& value : sorted) {
    View& view = views[value.node()];
    if (is_view(value->op)) {
      const View& input = views.at(value->inputs[0].node());
      const std::optional<View> through = view_through(value->op, input);
      view = through ? *through : view_for_copied_reshape(input, value.shape());
    } else if (value.as<Conv>() || value.as<Pool>()) {
      view = channels_last(value.shape());
    } else if (value.as<Attention>() || value.as<GridSample>()) {
      view = with_heads_joined(value.shape());
    } else if (const auto* moments =
                   value.as<Moments>()) {  // Each of the two is dense by itself, with any copies innermost.
      const View& input = views.at(value->inputs[0].node());
      AxisOrder order = input.axis_order();
      std::ranges::stable_partition(order, [&](int axis) { return input.strides[axis] != 0; });
      std::ranges::stable_partition(order, [&](int axis) { return axis == moments->axis; });
      view = View::dense(value.shape(), order);
    } else {
      const bool looks_up = value.as<Gather>() && value->inputs[0].constant();  // A table's rows stay rows.
      view = value.as<MatMul>() || looks_up ? View::row_major(value.shape()) : view_like_inputs(value, views);
    }
  }
  return views;
}

}  // namespace anyfer
