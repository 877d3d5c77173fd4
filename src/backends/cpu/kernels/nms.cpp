#include <functional>

#include "backends/cpu/kernels/tiling.hpp"
#include "core/rank_key.hpp"

namespace anyfer::cpu {
namespace {

class Suppression final : public TaskKernel {
 public:
  Suppression(const Step& step, const Target&, WeightStore&)
      : op_(*step.as<Nms>()),
        count_(step.inputs[1].shape()[0]),
        corner_strides_(step.inputs[0].view.strides),
        output_strides_(step.output.view.strides),
        score_stride_(step.inputs[1].view.strides[0]),
        class_stride_(step.inputs[2].view.strides[0]) {}

  int64_t task_count() const override { return 1; }
  /// A key for each box, and then those that are kept.
  int64_t scratch_floats() const override {
    return (count_ * sizeof(uint64_t) + op_.limit * sizeof(Detection)) / sizeof(float);
  }

  void run(int64_t, const TaskMemory& memory) const override {
    auto* keys = reinterpret_cast<uint64_t*>(memory.scratch);
    int64_t admitted = 0;
    for (int64_t i = 0; i < count_; ++i) {
      const float score = memory.floats(1)[i * score_stride_];
      if (op_.rule.admits(score)) keys[admitted++] = rank_key(score, i);
    }
    std::sort(keys, keys + admitted, std::greater());

    auto* kept = reinterpret_cast<Detection*>(keys + count_);
    int kept_count = 0;
    for (int64_t i = 0; i < admitted && kept_count < op_.limit; ++i) {
      const Detection candidate = candidate_at(position_in_key(keys[i]), memory);
      const auto suppresses = [&](const Detection& better) { return op_.rule.suppresses(better, candidate); };
      if (std::none_of(kept, kept + kept_count, suppresses)) kept[kept_count++] = candidate;
    }

    store_row(0, {static_cast<float>(kept_count)}, memory);
    for (int i = 0; i < op_.limit; ++i) store_row(1 + i, row_of(i < kept_count ? kept[i] : Detection()), memory);
  }

 private:
  Detection candidate_at(int64_t i, const TaskMemory& memory) const {
    const auto corner = [&](int which) {
      return memory.floats(0)[i * corner_strides_[0] + which * corner_strides_[1]];
    };
    return {{corner(0), corner(1), corner(2), corner(3)},
            static_cast<int>(reinterpret_cast<const int64_t*>(memory.inputs[2])[i * class_stride_]),
            memory.floats(1)[i * score_stride_]};
  }

  void store_row(int row, const DetectionRow& values, const TaskMemory& memory) const {
    for (int i = 0; i < Nms::kColumns; ++i)
      memory.output_floats()[row * output_strides_[0] + i * output_strides_[1]] = values[i];
  }

  Nms op_;
  int64_t count_;
  Strides corner_strides_, output_strides_;
  int64_t score_stride_, class_stride_;
};

}  // namespace

std::optional<Offer> offer_nms(const Step& step, const Target& target) {
  if (!step.as<Nms>()) return std::nullopt;
  return offer_of<Suppression>(4.0 * element_count(step.inputs[1].shape()), step, target);
}

}  // namespace anyfer::cpu
