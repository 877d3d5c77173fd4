// Runs a network on an application's own CUDA memory, in order with its own stream. Nothing is copied for the network,
// and the host waits only once, at the end.

#include <cuda_runtime_api.h>

#include <algorithm>
#include <anyfer/anyfer.hpp>
#include <cstdio>

namespace {

constexpr int kCount = 1 << 24, kRounds = 20;
constexpr size_t kBytes = kCount * sizeof(int32_t);
constexpr int kExitNoGpu = 77;

void check(cudaError_t result) {
  if (result != cudaSuccess) throw std::runtime_error(cudaGetErrorString(result));
}

}  // namespace

int main() try {
  const anyfer::Device device("cuda:0");
  const anyfer::Type type{ANYFER_I32, {kCount}};
  const anyfer::Tensor one = anyfer::Tensor::allocate({ANYFER_I32, {}}).write<int32_t>({1});
  anyfer::Builder builder(17);
  builder.input("x", type).constant("one", one).layer("increment", "Add", {"x", "one"}, {"y"}).output("y", type);
  anyfer::Request request(anyfer::Plan(builder.build(), device));

  cudaStream_t stream = nullptr;
  void *x = nullptr, *y = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  check(cudaMalloc(&x, kBytes));
  check(cudaMalloc(&y, kBytes));
  request.bind_input("x", anyfer::Tensor::wrap(device, ANYFER_DEVICE, type, x, kBytes));
  request.bind_output("y", anyfer::Tensor::wrap(device, ANYFER_DEVICE, type, y, kBytes));

  // The application's own work, here a copy, comes between the runs.
  check(cudaMemsetAsync(y, 0, kBytes, stream));
  for (int round = 0; round < kRounds; ++round) {
    check(cudaMemcpyAsync(x, y, kBytes, cudaMemcpyDeviceToDevice, stream));
    request.enqueue(stream);
  }

  std::vector<int32_t> result(kCount);
  check(cudaMemcpyAsync(result.data(), y, kBytes, cudaMemcpyDeviceToHost, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaFree(x));
  check(cudaFree(y));
  check(cudaStreamDestroy(stream));

  const bool is_right = std::count(result.begin(), result.end(), kRounds) == kCount;
  std::printf("%d runs on %s: the result is %s\n", kRounds, request.device().c_str(), is_right ? "right" : "wrong");
  return is_right ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  const auto* ours = dynamic_cast<const anyfer::Error*>(&error);
  return ours && ours->status() == ANYFER_NO_DEVICE ? kExitNoGpu : 1;
}
