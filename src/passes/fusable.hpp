#pragma once

#include "graph/builder.hpp"
#include "passes/traced_view.hpp"

namespace anyfer {

/// A convolution that nothing else reads, seen through reshapes and transposes. An elementwise operation on what is
/// seen can be moved before those, and so into the convolution.
class Fusable {
 public:
  /// `readers` is the number of times that the pattern being fused reads `seen`.
  static std::optional<Fusable> find(const Value& seen, const Uses& uses, int readers = 1) {
    std::optional<SoleViews> chain = SoleViews::of(seen, uses, readers);
    const auto keeps_all = [](const Value& view) { return view.as<Reshape>() || view.as<Transpose>(); };
    if (!chain || !chain->source.as<Conv>() || !std::ranges::all_of(chain->views, keeps_all)) return std::nullopt;
    return Fusable(std::move(*chain));
  }

  /// Whether the sums are still unchanged, but for a residual.
  bool lacks_activation() const {
    return conv.activation.kind == Activation::Kind::none && !(conv.integer && conv.integer->activated);
  }

  /// Whether rows of its results are seen as columns, as where a layer mixes tokens.
  bool is_seen_transposed() const {
    return !chain_.views.empty() && chain_.views[0].as<Transpose>() && seen().rank() == 3 &&
           seen().shape()[1] == conv.output_channels() && chain_.views.size() > 2;
  }

  /// A value of the seen shape, arranged as the convolution's output.
  Value arranged_as_output(Value value) const {
    for (const Value& view : chain_.views) {
      const auto* turn = view.as<Transpose>();
      value = turn ? transpose(value, turn->inverse().permutation) : reshape(value, view->inputs[0].shape());
    }
    return value;
  }

  /// The constant's number for each output channel, if it varies along no other axis.
  std::optional<std::vector<float>> per_channel(const Tensor& constant) const {
    std::optional<View> view = View::row_major(constant.shape()).broadcast_to(seen().shape());
    for (const Value& step : chain_.views) {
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
    name_new_nodes(value, chain_.source->layer);
    return chain_.on(std::move(value));
  }

  Conv conv;
  std::vector<Value> inputs;

 private:
  explicit Fusable(SoleViews chain)
      : conv(*chain.source.as<Conv>()), inputs(chain.source->inputs), chain_(std::move(chain)) {}

  const Value& seen() const { return chain_.views.empty() ? chain_.source : chain_.views.front(); }

  SoleViews chain_;
};

}  // namespace anyfer
