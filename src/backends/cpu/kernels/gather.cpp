#include "backends/cpu/kernels/tiling.hpp"

namespace anyfer::cpu {
namespace {

double gather_cycles(const Step& step) { return 3.0 * element_count(step.output.shape()); }

/// For each element of the output, where the lane of the data that it picks from begins.
View gathered_lane_starts(const Step& step) {
  return step.inputs[0].view.sliced(step.as<Gather>()->axis, 0, 1).broadcast_to(step.output.shape());
}

class Gathering final : public TaskKernel {
 public:
  Gathering(const Step& step, const Target& target, WeightStore&)
      : grid_({step.output.view, gathered_lane_starts(step), step.inputs[1].view}, target, gather_cycles(step)),
        dtype_(step.output.dtype),
        length_(step.inputs[0].shape()[step.as<Gather>()->axis]),
        stride_(step.inputs[0].view.strides[step.as<Gather>()->axis]) {}

  int64_t task_count() const override { return grid_.task_count(); }

  void run(int64_t task, const TaskMemory& memory) const override {
    visit_element_type(
        dtype_, [&]<class T>(T) { grid_.for_each_block(task, [&](const Block& block) { gather<T>(block, memory); }); });
  }

 private:
  template <class T>
  void gather(Block block, const TaskMemory& memory) const {
    const auto output = grid_.part(0, reinterpret_cast<T*>(memory.output), block);
    const auto lanes = grid_.part(1, reinterpret_cast<const T*>(memory.inputs[0]), block);
    const auto indices = grid_.part(2, reinterpret_cast<const int64_t*>(memory.inputs[1]), block);
    const auto source_of = [&](int64_t row, int64_t column) {
      const int64_t index = *indices.at(row, column);
      return lanes.at(row, column) + std::clamp<int64_t>(index < 0 ? index + length_ : index, 0, length_ - 1) * stride_;
    };
    // A table of embeddings gives a whole row for each index.
    const bool copies_rows = indices.column_stride == 0 && lanes.column_stride == 1 && output.column_stride == 1;
    for (int64_t row = 0; row < block.rows; ++row) {
      if (copies_rows) {
        std::copy_n(source_of(row, 0), block.columns, output.at(row, 0));
        continue;
      }
      for (int64_t column = 0; column < block.columns; ++column) *output.at(row, column) = *source_of(row, column);
    }
  }

  BlockGrid grid_;
  DType dtype_;
  int64_t length_, stride_;  ///< Of the data's lanes.
};

}  // namespace

std::optional<Offer> offer_gather(const Step& step, const Target& target) {
  if (!step.as<Gather>()) return std::nullopt;
  return offer_of<Gathering>(gather_cycles(step), step, target);
}

}  // namespace anyfer::cpu
