#include "backends/cuda/params/tensor_matmul.hpp"

#include <algorithm>

#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/offers/operands.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

/// Transposes the matrices if their rows lie closer together than their columns, and tells whether it did.
bool turn_for_reading(Operand& operand) {
  View& view = operand.view;
  if (view.shape.end()[-2] == 1) return false;
  if (view.shape.back() > 1 && std::abs(view.strides.end()[-2]) >= std::abs(view.strides.back())) return false;
  std::swap(view.shape.end()[-2], view.shape.back());
  std::swap(view.strides.end()[-2], view.strides.back());
  return true;
}

template <class Params>
std::function<Binder(WeightStore&)> with_matrices(const Params& params) {
  return without_weights([=](const Bindings& bindings) {
    Params bound = params;
    bound.left.batch.data = pointer_to(bindings.inputs[0]);
    bound.right.batch.data = pointer_to(bindings.inputs[1]);
    bind_output(bound.output.batch, bindings);
    return bytes_of(bound);
  });
}

Offer direct_matmul_offer(const Step& step, bool shares_depth, const Limits& limits) {
  const Shape& shape = step.output.shape();
  DirectMatMul params{loop_over({shape.begin(), shape.end() - 2}),
                      matrices_of(step.inputs[0]),
                      matrices_of(step.inputs[1]),
                      matrices_of(step.output),
                      Divisor::of(ceil_div(shape.back(), kDirectMatMulTile)),
                      Divisor::of(ceil_div(shape.end()[-2], kDirectMatMulTile))};
  params.tiles = params.batch.count * params.row_tiles.value * params.column_tiles.value;
  const int depth_warps = shares_depth ? kDirectMatMulWarps : 1, threads = kDirectMatMulWarps * kWarpThreads;
  const int64_t blocks = ceil_div(params.tiles, kDirectMatMulWarps / depth_warps);
  const double steps = ceil_div(params.left.columns, kDirectMatMulTile), rounds = std::ceil(steps / depth_warps);
  constexpr double kLaunchUs = 1.5, kRoundUs = 0.4, kStepUs = 0.035, kWarpUs = 0.03;
  const double busy_us =
      ceil_div(blocks, limits.multiprocessors) * kDirectMatMulWarps * (steps / depth_warps * kStepUs + kWarpUs);
  return {{"matmul_mma", shares_depth ? "matmul_split" : "matmul_direct", blocks, threads,
           shares_depth ? threads * 8 * static_cast<int>(sizeof(float)) : 0},
          "",
          kLaunchUs + overlapped(rounds * kRoundUs, busy_us),
          with_matrices(params)};
}

Offer tiled_matmul_offer(const Step& step, const Limits& limits) {
  const Shape& shape = step.output.shape();
  Operand left = step.inputs[0], right = step.inputs[1];
  const char* left_order = turn_for_reading(left) ? "km" : "mk";
  const char* right_order = turn_for_reading(right) ? "nk" : "kn";
  const int columns = static_cast<int>(shape.size()) - 1;
  const int along = stride_of(step.output.view, columns - 1) == 1 ? columns - 1 : columns;
  const TensorMatMul params{loop_over({shape.begin(), shape.end() - 2}),
                            matrices_of(left),
                            matrices_of(right),
                            matrices_of(step.output),
                            Divisor::of(ceil_div(shape.back(), kMatMulTile)),
                            Divisor::of(ceil_div(shape.end()[-2], kMatMulTile)),
                            static_cast<int>(step.inputs[0].shape().back()),
                            step.output.dtype == DType::f16 && has_runs(step.output.view, along, kVectorHalves)};
  const int64_t blocks = int64_t{params.batch.count} * params.row_tiles.value * params.column_tiles.value;
  const int stages = ceil_div(params.depth, kMatMulTile);
  constexpr double kLaunchUs = 3, kStageUs = 0.2, kScalarLoadsUs = 0.5;
  const double stage_us =
      kStageUs + kScalarLoadsUs * (int{!params.left.has_row_vectors} + int{!params.right.has_row_vectors});
  const Launch launch{"matmul_mma", text("matmul_{}_{}", left_order, right_order), blocks, kMatMulThreads,
                      std::min(stages, kMatMulSlots) * kMatMulSlotBytes};
  return {launch, "", kLaunchUs + stage_us * stages * ceil_div(blocks, limits.multiprocessors), with_matrices(params)};
}

}  // namespace

Offers offer_tensor_matmul(const Step& step, const Limits& limits) {
  if (!step.as<MatMul>() || step.precision != Precision::f16 || !limits.has_tensor_cores()) return {};
  Offers offers{tiled_matmul_offer(step, limits)};
  if (step.inputs[0].dtype != DType::f16 || step.inputs[1].dtype != DType::f16) return offers;
  offers.push_back(direct_matmul_offer(step, false, limits));
  if (step.inputs[0].shape().back() > 2 * kDirectMatMulTile) offers.push_back(direct_matmul_offer(step, true, limits));
  return offers;
}

}  // namespace anyfer::cuda
