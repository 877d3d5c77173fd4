#include "backends/cpu/kernels/tiling.hpp"
#include "backends/operands.hpp"
#include "core/grid_taps.hpp"

namespace anyfer::cpu {
namespace {

/// The compiler vectorises only a loop whose count it knows.
constexpr int kRun = 16;

/// sums += weight * (`count` floats that are `stride` apart).
void add_weighted(float* __restrict sums, float weight, const float* __restrict from, int64_t stride, int64_t count) {
  int64_t i = 0;
  for (; stride == 1 && i + kRun <= count; i += kRun) {
    for (int j = 0; j < kRun; ++j) sums[i + j] += weight * from[i + j];
  }
  for (; i < count; ++i) sums[i] += weight * from[i * stride];
}

/// The same for a square of four pixels whose channels are adjacent, in one pass over the sums.
#ifdef __x86_64__
[[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#endif
void add_square(float* __restrict sums, std::array<float, 4> weights, const float* __restrict from, int64_t down,
                int64_t across, int64_t count) {
  const auto sample = [=](int64_t i) __attribute__((always_inline)) {
    return weights[0] * from[i] + weights[1] * from[i + across] + weights[2] * from[i + down] +
           weights[3] * from[i + down + across];
  };
  int64_t i = 0;
  for (; i + kRun <= count; i += kRun) {
    for (int j = 0; j < kRun; ++j) sums[i + j] += sample(i + j);
  }
  for (; i < count; ++i) sums[i] += sample(i);
}

double interpolation_cycles(const Step& step) {
  return 1.0 * element_count(step.output.shape()) * step.as<Interpolate>()->rows.taps() *
         step.as<Interpolate>()->columns.taps();
}

/// The last few rows of the input that were resized along their length. An enlargement reads each for many rows of the
/// output, which then take only arithmetic on whole vectors.
class ResizedRows {
 public:
  static constexpr int kCount = 8;

  /// `memory` holds kCount blocks.
  ResizedRows(float* memory, int64_t taps) : memory_(memory), taps_(taps) {}

  /// `columns` has the taps of `count` outputs.
  const float* find(const float* input, Matrix<const InterpolationTap> columns, int64_t count) {
    const Key key{input, columns.data};
    const int64_t known = std::ranges::find(keys_, key) - keys_.begin(), place = known < kCount ? known : next_;
    float* const row = memory_ + place * BlockGrid::kBlockSize;
    if (known < kCount) return row;
    keys_[place] = key;
    next_ = (next_ + 1) % kCount;
    for (int64_t column = 0; column < count; ++column) {
      float sum = 0;
      for (const InterpolationTap& x : std::span(columns.at(0, column), taps_)) sum += x.weight * input[x.offset];
      row[column] = sum;
    }
    return row;
  }

 private:
  using Key = std::pair<const float*, const InterpolationTap*>;

  float* memory_;
  int64_t taps_;
  std::array<Key, kCount> keys_{};
  int next_ = 0;
};

class Interpolating final : public TaskKernel {
 public:
  Interpolating(const Step& step, const Target& target, WeightStore&)
      : simd_(target.simd),
        grid_(interpolation_views(step), target, interpolation_cycles(step)),
        rows_(interpolation_table(step, 0)),
        columns_(interpolation_table(step, 1)) {}

  int64_t task_count() const override { return grid_.task_count(); }
  int64_t scratch_floats() const override { return (1 + ResizedRows::kCount) * BlockGrid::kBlockSize; }

  void run(int64_t task, const TaskMemory& memory) const override {
    ResizedRows resized(memory.scratch + BlockGrid::kBlockSize, columns_.shape()[1]);
    grid_.for_each_block(task, [&](const Block& block) { interpolate(block, memory, resized); });
  }

 private:
  void interpolate(const Block& block, const TaskMemory& memory, ResizedRows& resized) const {
    const auto output = grid_.part(0, memory.output_floats(), block);
    const auto input = grid_.part(1, memory.floats(0), block);
    const auto rows = grid_.part(2, rows_.values<InterpolationTap>().data(), block);
    const auto columns = grid_.part(3, columns_.values<InterpolationTap>().data(), block);
    const auto for_each_tap = [&](int64_t row, int64_t column, const auto& visit) {
      for (const InterpolationTap& y : std::span(rows.at(row, column), rows_.shape()[1])) {
        for (const InterpolationTap& x : std::span(columns.at(row, column), columns_.shape()[1]))
          visit(y.weight * x.weight, input.at(row, column) + y.offset + x.offset);
      }
    };
    float* const sums = memory.scratch;
    for (int64_t row = 0; row < block.rows; ++row) {
      std::fill_n(sums, block.columns, 0.0F);
      if (rows.column_stride == 0 && columns.column_stride == 0) {  // Channels, which share their taps.
        for_each_tap(row, 0, [&](float weight, const float* from) {
          add_weighted(sums, weight, from, input.column_stride, block.columns);
        });
      } else if (rows.column_stride == 0 && input.column_stride == 0) {  // Along a row of one plane.
        for (const InterpolationTap& y : std::span(rows.at(row, 0), rows_.shape()[1])) {
          const float* from = resized.find(input.at(row, 0) + y.offset, columns.starting_at(row, 0), block.columns);
          add_weighted(sums, y.weight, from, 1, block.columns);
        }
      } else {
        for (int64_t column = 0; column < block.columns; ++column)
          for_each_tap(row, column, [&](float weight, const float* from) { sums[column] += weight * *from; });
      }
      simd_.copy({sums, 0, 1}, output.starting_at(row, 0), 1, block.columns);
    }
  }

  const Routines& simd_;
  BlockGrid grid_;
  Tensor rows_, columns_;
};

double sampling_cycles(const Step& step) {
  return element_count(step.inputs[1].shape()) * (40.0 + step.output.shape().back());
}

class GridSampling final : public TaskKernel {
 public:
  GridSampling(const Step& step, const Target& target, WeightStore&)
      : op_(*step.as<GridSample>()),
        inputs_(step.inputs),
        output_(step.output.view),
        views_(query_views(step)),
        tasks_(element_count(views_[0].shape), target.tasks_for(sampling_cycles(step))) {}

  int64_t task_count() const override { return tasks_.size(); }
  int64_t scratch_floats() const override { return output_.shape.back(); }

  void run(int64_t task, const TaskMemory& memory) const override {
    const int64_t channels = output_.shape.back();
    for (auto [query, end] = tasks_[task]; query < end; ++query) {
      std::fill_n(memory.scratch, channels, 0.0F);
      int64_t point = 0;
      for (size_t level = 0; level < op_.points.size(); ++level) {
        add_samples(memory, query, GridSample::kFirstImage + level, {point, point + op_.points[level]});
        point += op_.points[level];
      }
      float* to = memory.output_floats() + offset_at(views_[0], query);
      for (int64_t channel = 0; channel < channels; ++channel)
        to[channel * output_.strides.back()] = memory.scratch[channel];
    }
  }

 private:
  void add_samples(const TaskMemory& memory, int64_t query, size_t input, Span points) const {
    const auto start_of = [&](size_t index) {
      return memory.floats(static_cast<int>(index)) + offset_at(views_[1 + index], query);
    };
    const float *grid = start_of(0), *weights = start_of(1), *image = start_of(input);
    const std::span strides = std::span(inputs_[input].view.strides).last(3),
                    grid_strides = std::span(inputs_[0].view.strides).last(2);
    const Span rows{0, inputs_[input].shape().end()[-3]}, columns{0, inputs_[input].shape().end()[-2]};
    for (int64_t point = points.begin; point < points.end; ++point) {
      const auto taps_along = [&](int64_t axis, Span pixels) {
        return GridTaps::at(grid[point * grid_strides[0] + axis * grid_strides[1]], static_cast<int>(pixels.end),
                            op_.aligns_corners, op_.repeats_border);
      };
      const GridTaps across = taps_along(0, columns), down = taps_along(1, rows);
      const float weight = weights[point * inputs_[1].view.strides.back()];
      if (strides[2] == 1 && rows.contains(down.first) && rows.contains(down.first + 1) &&
          columns.contains(across.first) && columns.contains(across.first + 1)) {
        const auto share = [&](int y, int x) { return weight * down.weight(y) * across.weight(x); };
        const float* corner = image + down.first * strides[0] + across.first * strides[1];
        add_square(memory.scratch, {share(0, 0), share(0, 1), share(1, 0), share(1, 1)}, corner, strides[0], strides[1],
                   output_.shape.back());
        continue;
      }
      for (int tap = 0; tap < 4; ++tap) {
        const int64_t y = down.first + tap / 2, x = across.first + tap % 2;
        if (!rows.contains(y) || !columns.contains(x)) continue;
        add_weighted(memory.scratch, weight * down.weight(tap / 2) * across.weight(tap % 2),
                     image + y * strides[0] + x * strides[1], strides[2], output_.shape.back());
      }
    }
  }

  GridSample op_;
  std::vector<Operand> inputs_;
  View output_;
  std::vector<View> views_;
  Partition tasks_;
};

}  // namespace

std::optional<Offer> offer_interpolate(const Step& step, const Target& target) {
  if (!step.as<Interpolate>()) return std::nullopt;
  return offer_of<Interpolating>(interpolation_cycles(step), step, target);
}

std::optional<Offer> offer_grid_sample(const Step& step, const Target& target) {
  if (!step.as<GridSample>()) return std::nullopt;
  return offer_of<GridSampling>(sampling_cycles(step), step, target);
}

}  // namespace anyfer::cpu
