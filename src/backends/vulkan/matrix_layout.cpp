#include "backends/vulkan/matrix_layout.hpp"

#include <algorithm>
#include <numeric>

#include "backends/vulkan/params/params.hpp"
#include "core/error.hpp"

namespace anyfer::vulkan {
namespace {

/// What kernels/matrix_layout.comp makes of a matrix whose elements are their own numbers. Empty if it does not
/// compile.
std::vector<int> probe(const MatrixShape& shape, GpuDevice& device) {
  Tensor numbers({DType::f32, {shape.n * shape.k}}), found({DType::f32, {1 + shape.subgroup_size * numbers.count()}});
  std::iota(numbers.values<float>().begin(), numbers.values<float>().end(), 0);
  const Tensor halves = numbers.converted(DType::f16);
  const std::unique_ptr<Buffer> source = device.allocate(halves.bytes().size()),
                                target = device.allocate(found.bytes().size());
  const std::unique_ptr<Stream> stream = device.create_stream();
  stream->upload({source.get()}, halves.bytes());
  stream->upload({target.get()}, found.bytes());

  const std::unique_ptr<Kernel> kernel = device.prepare({.shader = "matrix_layout",
                                                         .threads = shape.subgroup_size,
                                                         .constants = {0, 0, 0, shape.m, shape.n, shape.k},
                                                         .subgroup_size = shape.subgroup_size},
                                                        {}, kDispatchUs);
  const std::unique_ptr<Encoder> encoder = device.create_encoder();
  encoder->begin_step({});
  kernel->record(*encoder, {{{source.get()}}, {target.get()}});
  std::unique_ptr<Recording> recording;
  try {
    recording = encoder->finish();
  } catch (const Error&) {
    return {};
  }
  recording->launch(*stream);
  stream->download(found.bytes(), {target.get()});
  const Tensor integers = found.converted(DType::i32);
  return {integers.values<int32_t>().begin(), integers.values<int32_t>().end()};
}

}  // namespace

std::optional<MatrixShape> with_layout(MatrixShape shape, GpuDevice& device) {
  const std::vector<int> found = probe(shape, device);
  const int size = shape.n * shape.k, length = found.empty() ? 0 : found[0];
  if (length <= 0 || length % kRun != 0 || size % length != 0 || length * shape.subgroup_size < size)
    return std::nullopt;
  shape.lane_elements = length;
  shape.order.assign(found.begin() + 1, found.begin() + 1 + size);
  for (int i = 0; i < length * shape.subgroup_size; ++i) {
    if (found[1 + i] != shape.order[i % size] || std::ranges::count(shape.order, i % size) != 1) return std::nullopt;
  }
  return shape;
}

}  // namespace anyfer::vulkan
