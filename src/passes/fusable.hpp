#pragma once

#include "graph/builder.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {

/// A convolution that nothing else reads, seen through reshapes and transposes. An elementwise operation on what is
/// seen can be moved before those, and so into the convolution.
class Fusable {
 public:
  /// `readers` is the number of times that the pattern being fused reads `seen`.
  static std::optional<Fusable> find(const Value& seen, const Uses& uses, int readers = 1) {
    constexpr size_t kMaxViews = 6;
    Fusable found;
    for (Value value = seen; uses.of(value) == readers && found.views_.size() <= kMaxViews; readers = 1) {
      if (value.as<Conv>()) {
        found.conv = *value.as<Conv>();
        found.inputs = value->inputs;
        found.original_ = value;
        return found;
      }
      if (!value.as<Reshape>() && !value.as<Transpose>()) break;
      found.views_.push_back(value);
      value = value->inputs[0];
    }
    return std::nullopt;
  }

  /// Whether the sums are still unchanged, but for a residual.
  bool lacks_activation() const {
    return conv.activation.kind == Activation::Kind::none && !(conv.integer && conv.integer->activated);
  }

  /// Whether rows of its results are seen as columns, as where a layer mixes tokens.
  bool is_seen_transposed() const {
    return !views_.empty() && views_[0].as<Transpose>() && seen().rank() == 3 &&
           seen().shape()[1] == conv.output_channels() && views_.size() > 2;
  }

  /// A value of the seen shape, arranged as the convolution's output.
  Value arranged_as_output(Value value) const {
    for (const Value& view : views_) {
      const auto* turn = view.as<Transpose>();
      value = turn ? transpose(value, turn->inverse().permutation) : reshape(value, view->inputs[0].shape());
    }
    return value;
  }

  /// The constant's number for each output channel, if it varies along no other axis.
  std::optional<std::vector<float>> per_channel(const Tensor& constant) const {
    std::optional<View> view = View::row_major(constant.shape()).broadcast_to(seen().shape());
    for (const Value& step : views_) {
      const auto* turn = step.as<Transpose>();
      view = turn ? turn->inverse().view(*view) : view->reshaped(step->inputs[0].shape());
      if (!view) return std::nullopt;
    }
    for (int axis : {0, 2, 3}) {
      if (view->shape[axis] != 1 && view->strides[axis] != 0) return std::nullopt;
      view->shape[axis] = 1;
    }
    return read_view(constant, *view).to_floats();
  }

  /// The changed convolution, seen as the original was.
  Value finish() const {
    Value value = make_node(conv, inputs);
    name_new_nodes(value, original_->layer);
    for (size_t i = views_.size(); i-- > 0;) value = make_node(views_[i]->op, {value});
    return value;
  }

  Conv conv;
  std::vector<Value> inputs;

 private:
  const Value& seen() const { return views_.empty() ? original_ : views_.front(); }

  Value original_;
  std::vector<Value> views_;  // From the seen value towards the convolution.
};

}  // namespace anyfer
