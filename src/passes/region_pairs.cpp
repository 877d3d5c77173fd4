#include <algorithm>

#include "passes/regions.hpp"

namespace anyfer {
namespace {

bool is_dense(const View& view) {
  View dense = View::dense(view.shape, view.axis_order());
  dense.offset = view.offset;
  return view == dense;
}

bool have_same_elements(const View& a, const View& b) {
  return a.offset == b.offset && element_count(a.shape) == element_count(b.shape) && is_dense(a) && is_dense(b);
}

bool is_pixelwise_conv(const Step& step) { return step.as<Conv>() && step.as<Conv>()->is_pixelwise(); }
bool combines(const Step& step) { return step.as<Pointwise>() && step.inputs.size() > 1; }

}  // namespace

std::optional<Region> pair_from(const Schedule& schedule, const std::vector<std::vector<int>>& readers, int first) {
  if (readers[first].size() != 1) return {};
  const Step &writer = schedule.steps[first], &reader = schedule.steps[readers[first][0]];
  const bool opens = is_pixelwise_conv(reader) && (writer.as<Normalise>() || combines(writer));
  if (!(opens || (is_pixelwise_conv(writer) && combines(reader))) || writer.precision != reader.precision) return {};
  const int storage = writer.output.storage;
  if (schedule.storages[storage].kind != Storage::Kind::arena ||
      std::ranges::count(reader.inputs, storage, &Operand::storage) != 1)
    return {};
  const auto read = std::ranges::find(reader.inputs, storage, &Operand::storage);
  if ((opens && read != reader.inputs.begin()) || !have_same_elements(writer.output.view, read->view)) return {};

  Step pair{reader.op,    writer.inputs,       reader.output,    writer.precision,
            writer.layer, writer.fused_layers, {writer, reader}, {1}};
  std::ranges::copy_if(reader.inputs, std::back_inserter(pair.inputs),
                       [&](const Operand& input) { return input.storage != storage; });
  pair.fused_layers.insert(pair.fused_layers.end(), reader.fused_layers.begin(), reader.fused_layers.end());
  return Region{{first, readers[first][0]}, std::move(pair)};
}

}  // namespace anyfer
