#include "backends/dla/session.hpp"

#include <bit>
#include <cstring>
#include <ranges>

#include "backends/cuda/driver.hpp"
#include "core/error.hpp"

namespace anyfer::dla {
namespace {

using cuda::driver;

constexpr uint32_t kMostTensors = 1024;

/// cuDLA works in the calling thread's CUDA context.
class Current {
 public:
  explicit Current(CUcontext context) { driver().cuCtxPushCurrent(context); }
  Current(const Current&) = delete;
  Current& operator=(const Current&) = delete;
  ~Current() { driver().cuCtxPopCurrent(nullptr); }
};

}  // namespace

int core_count() {
  uint64_t count = 0;
  check(library().cudlaDeviceGetCount(&count), "count the DLA's cores");
  if (count == 0) fail("this machine has cuDLA but no DLA; AGX Orin and Orin NX have one, Orin Nano and Thor do not");
  return static_cast<int>(count);
}

Session::Releases::~Releases() {
  if (!context) return;
  {
    const Current current(context);
    for (const std::function<void()>& step : std::views::reverse(steps)) step();
  }
  driver().cuDevicePrimaryCtxRelease(gpu);
}

Session::Session(int core) {
  const int count = core_count();
  if (core >= count) fail("the DLA has {} core{}, counted from 0", count, count == 1 ? "" : "s");
  cuda::check(driver().cuDeviceGet(&releases_.gpu, 0), "find the GPU");
  cuda::check(driver().cuDevicePrimaryCtxRetain(&releases_.context, releases_.gpu), "create a CUDA context");
  const Current current(releases_.context);
  check(library().cudlaCreateDevice(core, &handle_, kHybridMode), "open the DLA");
  releases_.steps.emplace_back([handle = handle_] { library().cudlaDestroyDevice(handle); });
}

void Session::load(std::span<const std::byte> file) {
  const Current current(releases_.context);
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  check(library().cudlaModuleLoadFromMemory(handle_, bytes, file.size(), &module_, 0), "load it on the DLA");
  releases_.steps.emplace_back([module = module_] { library().cudlaModuleUnload(module, 0); });
  inputs_ = describe(Query::input_count, Query::input_descriptors);
  outputs_ = describe(Query::output_count, Query::output_descriptors);
}

std::vector<Session::Binding> Session::describe(Query count, Query descriptors) const {
  Answer answer{};
  check(library().cudlaModuleGetAttributes(module_, count, &answer), "count the loadable's tensors");
  if (answer.count == 0 || answer.count > kMostTensors) {
    fail("the loadable has {} inputs or outputs, and may have 1 to {} of each", answer.count, kMostTensors);
  }
  std::vector<Descriptor> described(answer.count);
  answer.descriptors = described.data();
  check(library().cudlaModuleGetAttributes(module_, descriptors, &answer), "read the loadable's tensors");
  std::vector<Binding> bindings;
  bindings.reserve(described.size());
  for (const Descriptor& descriptor : described) bindings.push_back({Layout(descriptor)});
  return bindings;
}

void Session::reserve() {
  const Current current(releases_.context);
  for (Binding& input : inputs_) mapped_.push_back(allocate_and_register(input));
  for (Binding& output : outputs_) mapped_.push_back(allocate_and_register(output));
  cuda::check(driver().cuStreamCreate(&stream_, CU_STREAM_NON_BLOCKING), "create a stream");
  releases_.steps.emplace_back([stream = stream_] { driver().cuStreamDestroy(stream); });
}

uint64_t* Session::allocate_and_register(Binding& binding) {
  const size_t bytes = binding.layout.bytes();
  void* pinned = nullptr;
  cuda::check(driver().cuMemHostAlloc(&pinned, bytes, 0), text("pin {} MiB of memory", bytes >> 20));
  releases_.steps.emplace_back([pinned] { driver().cuMemFreeHost(pinned); });
  binding.on_host = static_cast<std::byte*>(std::memset(pinned, 0, bytes));

  cuda::check(driver().cuMemAlloc(&binding.on_gpu, bytes), text("allocate {} MiB for the DLA", bytes >> 20));
  releases_.steps.emplace_back([memory = binding.on_gpu] { driver().cuMemFree(memory); });

  uint64_t* mapped = nullptr;
  check(library().cudlaMemRegister(handle_, std::bit_cast<uint64_t*>(binding.on_gpu), bytes, &mapped, 0),
        "register memory with the DLA");
  releases_.steps.emplace_back([handle = handle_, mapped] { library().cudlaMemUnregister(handle, mapped); });
  return mapped;
}

void Session::run() {
  const Current current(releases_.context);
  const Task task{.module = module_,
                  .outputs = mapped_.data() + inputs_.size(),
                  .output_count = static_cast<uint32_t>(outputs_.size()),
                  .input_count = static_cast<uint32_t>(inputs_.size()),
                  .inputs = mapped_.data()};
  try {
    for (const auto& [layout, on_host, on_gpu] : inputs_) {
      cuda::check(driver().cuMemcpyHtoDAsync(on_gpu, on_host, layout.bytes(), stream_), "copy to the DLA");
    }
    check(library().cudlaSubmitTask(handle_, &task, 1, stream_, 0), "start the DLA");
    for (const auto& [layout, on_host, on_gpu] : outputs_) {
      cuda::check(driver().cuMemcpyDtoHAsync(on_host, on_gpu, layout.bytes(), stream_), "copy from the DLA");
    }
  } catch (const Error&) {
    driver().cuStreamSynchronize(stream_);  // What was queued must end before its memory is used again, or freed.
    throw;
  }
  cuda::check(driver().cuStreamSynchronize(stream_), "wait for the DLA");
  check(library().cudlaGetLastError(handle_), "finish the run on the DLA");  // The stream does not report its faults.
}

}  // namespace anyfer::dla
