#include <algorithm>

#include "graph/builder.hpp"
#include "passes/natural_views.hpp"
#include "passes/origins.hpp"
#include "passes/stack_filters.hpp"
#include "passes/traced_view.hpp"
#include "passes/transformer_rules.hpp"

namespace anyfer {
namespace {

struct Projection {
  int operand;  ///< Of the attention.
  SoleViews seen;
  TracedView input;

  const Conv& conv() const { return *seen.source.as<Conv>(); }
};

std::optional<Projection> projection_of(const Value& attention, int operand, const Uses& uses) {
  const auto seen = SoleViews::of(attention->inputs[operand], uses);
  const auto* conv = seen ? seen->source.as<Conv>() : nullptr;
  if (!conv || !conv->is_pixelwise() || conv->groups != 1 || conv->integer || conv->residual != Residual::none ||
      conv->activation.kind != Activation::Kind::none || conv->output_channels() % kVectorChannels != 0 ||
      seen->source->origin.keeps_f32) {
    return std::nullopt;
  }
  return Projection{operand, *seen, TracedView::of(seen->source->inputs[0])};
}

}  // namespace

Value join_projections(const Value& value, const Uses& uses) {
  // The keys share their input with the queries, the values or both.
  const auto keys = value.as<Attention>() ? projection_of(value, 1, uses) : std::nullopt;
  if (!keys) return {};
  std::vector<Projection> parts{*keys};
  for (const int operand : {0, 2}) {
    const auto other = projection_of(value, operand, uses);
    if (other && other->seen.source != keys->seen.source && other->input.root == keys->input.root &&
        other->input.view == keys->input.view)
      parts.push_back(*other);
  }
  if (parts.size() == 1) return {};

  std::vector<Value> convolutions(parts.size());
  std::ranges::transform(parts, convolutions.begin(), [](const Projection& part) { return part.seen.source; });
  const Value joined = stack_filters(convolutions, keys->seen.source->inputs[0]);
  std::vector<Value> inputs = value->inputs;
  int64_t start = 0;
  for (const Projection& part : parts) {
    inputs[part.operand] = part.seen.on(slice(joined, 1, start, part.conv().output_channels()));
    start += part.conv().output_channels();
  }
  Value result = make_node(value->op, inputs);
  copy_origin(result, value);  // Or it would claim the projections' layers too.
  return result;
}

}  // namespace anyfer
