// The primitives that work on lanes. Vectors run along a lane if it is contiguous, and across neighbouring
// lanes if not. An operand whose strides do not suit that direction passes through scratch memory.

#include <bit>

#include "backends/cpu/kernels/tiling.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/operands.hpp"
#include "backends/weight_store.hpp"

namespace anyfer::cpu {
namespace {

static_assert(static_cast<int>(LaneOp::standardising) == static_cast<int>(LaneKind::standardising));

double lanes_cycles(const Step& step, const Routines& simd) {
  return element_count(step.inputs[0].shape()) * (0.25 + 16.0 / simd.lanes);
}

class LaneKernel final : public TaskKernel {
 public:
  LaneKernel(const Step& step, const Target& target, WeightStore& weights)
      : LaneKernel(*lane_work_of(step), step, target, weights) {}

  int64_t task_count() const override { return tasks_.size(); }
  int64_t scratch_floats() const override {
    return staged_input_floats() + (stages_output_ ? block_floats(output_) : 0);
  }

  void run(int64_t task, const TaskMemory& memory) const override {
    const int64_t blocks_in_row = ceil_div(row_lanes_, block_lanes_);
    for (auto [block, end] = tasks_[task]; block < end; ++block) {
      const int64_t first = block % blocks_in_row * block_lanes_;
      run_block(block / blocks_in_row * row_lanes_ + first, std::min(block_lanes_, row_lanes_ - first), memory);
    }
  }

 private:
  /// An operand as lanes. Those of a block are neighbours along the last axis of `starts`.
  struct Lanes {
    View starts;
    int64_t length, stride;

    template <class T>
    Matrix<T> from(T* data, int64_t lane) const {
      return {data + offset_at(starts, lane), starts.strides.back(), stride};
    }
  };

  LaneKernel(const LaneWork& work, const Step& step, const Target& target, WeightStore& weights)
      : simd_(target.simd),
        op_(static_cast<LaneOp>(work.kind)),
        epsilon_(work.epsilon),
        activation_(work.activation),
        scale_(weights.plain(work.scale ? *work.scale : Tensor())),
        shift_(weights.plain(work.shift ? *work.shift : Tensor())) {
    const View &input = step.inputs[0].view, &output = step.output.view;
    const int axis = work.axis;
    // Joining the elements of a vector would cost more than a short lane's work, so those are turned sideways, and
    // taken in the order of the output.
    const bool is_short = input.shape[axis] <= kMaxLanes;
    const View input_starts = input.sliced(axis, 0, 1), output_starts = output.sliced(axis, 0, 1);
    const std::vector<View> starts =
        simplify_together({is_short ? output_starts : input_starts, input_starts, output_starts});
    input_ = {starts[1], input.shape[axis], input.strides[axis]};
    output_ = {starts[2], output.shape[axis], output.strides[axis]};
    row_lanes_ = starts[0].shape.back();

    is_along_ = (input.is_contiguous_along(axis) && !is_short) || row_lanes_ < 4;
    const auto suits = [&](const Lanes& lanes) {
      return is_along_ ? lanes.length == 1 || lanes.stride == 1 : lanes.starts.strides.back() == 1;
    };
    stages_input_ = !suits(input_);
    stages_output_ = !suits(output_) || gives_indices();
    block_lanes_ =
        std::min(row_lanes_, round_up(ceil_div(BlockGrid::kBlockSize, input_.length), is_along_ ? 1 : kMaxLanes));
    tasks_ = Partition(element_count(starts[0].shape) / row_lanes_ * ceil_div(row_lanes_, block_lanes_),
                       target.tasks_for(lanes_cycles(step, simd_)));
  }

  bool gives_indices() const { return op_ == LaneOp::argmax || op_ == LaneOp::argmin; }
  int64_t block_floats(const Lanes& lanes) const { return block_lanes_ * lanes.length; }
  int64_t staged_input_floats() const { return stages_input_ ? block_floats(input_) : 0; }

  Matrix<float> staged(float* scratch, const Lanes& lanes) const {
    return is_along_ ? Matrix<float>{scratch, lanes.length, 1} : Matrix<float>{scratch, 1, block_lanes_};
  }

  void run_block(int64_t first, int64_t count, const TaskMemory& memory) const {
    Matrix<const float> input = input_.from(memory.floats(0), first);
    if (stages_input_) {
      simd_.copy(input, staged(memory.scratch, input_), count, input_.length);
      input = staged(memory.scratch, input_).read_only();
    }
    const Matrix<float> output = output_.from(memory.output_floats(), first);
    const Matrix<float> result = stages_output_ ? staged(memory.scratch + staged_input_floats(), output_) : output;
    (is_along_ ? simd_.along_lanes : simd_.across_lanes)(
        {op_, count, input_.length, input, result, floats_in(scale_), floats_in(shift_), epsilon_, activation_});
    if (gives_indices()) {
      const Matrix<int64_t> indices = output_.from(reinterpret_cast<int64_t*>(memory.output), first);
      for (int64_t lane = 0; lane < count; ++lane) *indices.at(lane, 0) = std::bit_cast<int32_t>(*result.at(lane, 0));
    } else if (stages_output_) {
      simd_.copy(result.read_only(), output, count, output_.length);
    }
  }

  const Routines& simd_;
  LaneOp op_;
  float epsilon_;
  Activation activation_;
  std::shared_ptr<Buffer> scale_, shift_;
  Lanes input_, output_;
  int64_t row_lanes_, block_lanes_;
  bool is_along_, stages_input_, stages_output_;
  Partition tasks_;
};

}  // namespace

std::optional<Offer> offer_lanes(const Step& step, const Target& target) {
  if (!lane_work_of(step)) return std::nullopt;
  return offer_of<LaneKernel>(lanes_cycles(step, target.simd), step, target);
}

}  // namespace anyfer::cpu
