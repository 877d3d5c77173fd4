#include <algorithm>

#include "backends/cpu/kernels/tiling.hpp"

namespace anyfer::cpu {
namespace {

double scatter_cycles(const Step& step) {
  return 2.0 * element_count(step.output.shape()) + 8.0 * element_count(step.inputs[1].shape());
}

/// The first element of each lane: of the output, then of each input.
std::vector<View> lane_starts(const Step& step) {
  const int axis = step.as<Scatter>()->axis;
  std::vector<View> starts{step.output.view.sliced(axis, 0, 1)};
  for (const Operand& input : step.inputs) starts.push_back(input.view.sliced(axis, 0, 1));
  return starts;
}

/// Each lane belongs to one task, so updates of one element happen in their order.
class Scattering final : public TaskKernel {
 public:
  Scattering(const Step& step, const Target& target, WeightStore&)
      : op_(*step.as<Scatter>()),
        dtype_(step.output.dtype),
        length_(step.output.shape()[op_.axis]),
        count_(step.inputs[1].shape()[op_.axis]),
        starts_(lane_starts(step)),
        tasks_(element_count(starts_[0].shape), target.tasks_for(scatter_cycles(step))) {}

  int64_t task_count() const override { return tasks_.size(); }

  void run(int64_t task, const TaskMemory& memory) const override {
    const Span lanes = tasks_[task];
    const int64_t together = starts_[0].strides[op_.axis] == 1 ? 1 : kMostLanes;
    visit_element_type(dtype_, [&]<class T>(T) {
      for (int64_t first = lanes.begin; first < lanes.end; first += together)
        scatter<T>({first, std::min(first + together, lanes.end)}, memory);
    });
  }

 private:
  /// Lanes that lie side by side go together, so that they share their lines of the cache.
  static constexpr int64_t kMostLanes = 256;

  template <class T>
  struct Lanes {
    template <class Byte>
    Lanes(Byte* data, const View& starts, int axis, Span lanes) : stride(starts.strides[axis]) {
      for (int64_t i = 0; i < lanes.size(); ++i)
        firsts[i] = reinterpret_cast<T*>(data) + offset_at(starts, lanes.begin + i);
    }
    T& at(int64_t lane, int64_t index) const { return firsts[lane][index * stride]; }

    int64_t stride;
    T* firsts[kMostLanes];
  };

  template <class T>
  void scatter(Span lanes, const TaskMemory& memory) const {
    const Lanes<T> output(memory.output, starts_[0], op_.axis, lanes);
    const Lanes<const T> data(memory.inputs[0], starts_[1], op_.axis, lanes);
    const Lanes<const int64_t> indices(memory.inputs[1], starts_[2], op_.axis, lanes);
    const Lanes<const T> updates(memory.inputs[2], starts_[3], op_.axis, lanes);
    const auto are_adjacent = [&](const auto& all) {
      return std::adjacent_find(all.firsts, all.firsts + lanes.size(), [](auto* a, auto* b) { return a + 1 != b; }) ==
             all.firsts + lanes.size();
    };
    const bool copies_runs = lanes.size() > 1 && are_adjacent(output) && are_adjacent(data);
    for (int64_t i = 0; i < length_; ++i) {
      if (copies_runs) {
        std::copy_n(&data.at(0, i), lanes.size(), &output.at(0, i));
        continue;
      }
      for (int64_t lane = 0; lane < lanes.size(); ++lane) output.at(lane, i) = data.at(lane, i);
    }
    // As where whole rows are put in their places.
    const bool shares_indices =
        op_.combine == ScalarOp::cast &&
        std::count(indices.firsts, indices.firsts + lanes.size(), indices.firsts[0]) == lanes.size();
    for (int64_t i = 0; i < count_ && shares_indices; ++i) {
      const int64_t index = indices.at(0, i), place = index < 0 ? index + length_ : index;
      if (place < 0 || place >= length_) continue;
      for (int64_t lane = 0; lane < lanes.size(); ++lane) output.at(lane, place) = updates.at(lane, i);
    }
    for (int64_t i = 0; i < count_ && !shares_indices; ++i) {
      for (int64_t lane = 0; lane < lanes.size(); ++lane) {
        const int64_t index = indices.at(lane, i);
        if (index < -length_ || index >= length_) continue;
        T& element = output.at(lane, index < 0 ? index + length_ : index);
        if (op_.combine == ScalarOp::cast) {
          element = updates.at(lane, i);
        } else if constexpr (std::is_integral_v<T>) {
          element = static_cast<T>(evaluate_int(op_.combine, updates.at(lane, i), element));
        } else {
          element = static_cast<T>(evaluate_float(op_.combine, updates.at(lane, i), element));
        }
      }
    }
  }

  Scatter op_;
  DType dtype_;
  int64_t length_, count_;  ///< Of the data's lanes, and of the updates'.
  std::vector<View> starts_;
  Partition tasks_;
};

}  // namespace

std::optional<Offer> offer_scatter(const Step& step, const Target& target) {
  if (!step.as<Scatter>()) return std::nullopt;
  return offer_of<Scattering>(scatter_cycles(step), step, target);
}

}  // namespace anyfer::cpu
