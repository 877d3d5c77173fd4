#include "passes/traced_view.hpp"

#include "graph/builder.hpp"

namespace anyfer {
namespace {

constexpr size_t kMostViews = 12;

}  // namespace

TracedView TracedView::of(const Value& value) {
  std::vector<Value> chain{value};
  while (is_view(chain.back()->op) && chain.size() <= kMostViews) chain.push_back(chain.back()->inputs[0]);
  for (;; chain.pop_back()) {
    std::optional<View> view = View::row_major(chain.back().shape());
    for (size_t i = chain.size() - 1; view && i-- > 0;) view = view_through(chain[i]->op, *view);
    if (view) return {chain.back(), *view};
  }
}

Value TracedView::as_value() const {
  const Transpose to_memory_order{view.axis_order()};
  const View ordered = view.transposed(to_memory_order.permutation);
  if (ordered != View::row_major(ordered.shape) || element_count(ordered.shape) != root.type().count()) return {};
  return transpose(reshape(root, ordered.shape), to_memory_order.inverse().permutation);
}

std::optional<SoleViews> SoleViews::of(const Value& value, const Uses& uses, int readers) {
  SoleViews found{value};
  for (; uses.of(found.source) == readers && found.views.size() <= kMostViews; readers = 1) {
    if (!is_view(found.source->op)) return found;
    found.views.push_back(found.source);
    found.source = found.views.back()->inputs[0];
  }
  return std::nullopt;
}

Value SoleViews::on(Value other) const {
  for (size_t i = views.size(); i-- > 0;) other = make_node(views[i]->op, {other});
  return other;
}

Value rejoined(const std::vector<Value>& parts, int axis) {
  Value copied = concat(parts, axis);
  TracedView whole = TracedView::of(parts[0]);
  if (parts.size() > 1 && parts[0].shape()[axis] == 1)
    whole.view.strides[axis] = TracedView::of(parts[1]).view.offset - whole.view.offset;
  whole.view.shape = copied.shape();
  int64_t start = 0;
  for (const Value& part : parts) {
    const TracedView traced = TracedView::of(part);
    if (traced.root != whole.root || traced.view != whole.view.sliced(axis, start, part.shape()[axis])) return copied;
    start += part.shape()[axis];
  }
  const Value viewed = whole.as_value();
  return viewed ? viewed : copied;
}

}  // namespace anyfer
