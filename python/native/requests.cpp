#include <algorithm>
#include <bit>
#include <chrono>
#include <span>

#include "bindings.hpp"

namespace anyfer::python {
namespace {

/// A port, and the array that is bound to it. A loop mostly comes back with the same memory, and binding that anew
/// would ask the driver about it each time.
class Binding {
 public:
  explicit Binding(Port port) : port_(std::move(port)) {}

  const Port& port() const { return port_; }

  /// Tells whether it is another array than the last.
  bool replace(const ReadArray& array) {
    const Memory memory{array.data(), array.device_type(), array.device_id(), array.dtype()};
    return std::exchange(bound_, memory) != memory ||
           !std::ranges::equal(std::span(array.shape_ptr(), array.ndim()), port_.type.shape);
  }

 private:
  using Memory = std::tuple<const void*, int, int, nb::dlpack::dtype>;

  Port port_;
  std::optional<Memory> bound_;
};

std::vector<Binding> unbound(const std::vector<Port>& ports) { return {ports.begin(), ports.end()}; }

/// Lets Python end a model's loop: now and then it runs the handlers of signals and calls `check`, and keeps what they
/// raise.
struct Interruption {
  using Clock = std::chrono::steady_clock;

  ReleasedGil& released;
  nb::handle check;
  Clock::time_point last_asked;
  std::exception_ptr raised;

  static int32_t ask(void* context) {
    constexpr std::chrono::milliseconds kInterval{20};  // Waiting for the GIL can take 5 ms.
    Interruption& self = *static_cast<Interruption*>(context);
    if (Clock::now() - self.last_asked < kInterval) return 0;
    self.released.call([&] {
      try {
        if (PyErr_CheckSignals() != 0) throw nb::python_error();
        self.check();
      } catch (const nb::python_error&) {
        self.raised = std::current_exception();
      }
    });
    self.last_asked = Clock::now();
    return self.raised ? 1 : 0;
  }
};

/// A request that takes its tensors in the order of the plan's ports. The arrays must last until the run is done, and
/// a request that has failed must not be used again.
class OrderedRequest {
 public:
  OrderedRequest(const Plan& plan, Device device)
      : device_(std::move(device)),
        inputs_(unbound(plan.inputs())),
        outputs_(unbound(plan.outputs())),
        request_(plan) {}

  /// Only for a new request. The library refuses where the shapes depend on the data, which even fixed outputs may do
  /// on their way. The tensors only hold the places of those that run() binds, so they need no memory.
  bool can_bind_outputs() {
    try {
      for (const Binding& it : outputs_)
        request_.bind_output(it.port().name, Tensor::wrap(it.port().type, this, SIZE_MAX));
      has_placeholders_ = true;
      return true;
    } catch (const Error& error) {
      if (error.status() != ANYFER_INVALID_CALL) throw;
      return false;
    }
  }

  void run(const std::vector<ReadArray>& inputs, const std::vector<WrittenArray>& outputs,
           std::optional<uintptr_t> stream, bool waits, nb::handle check) {
    if (has_placeholders_ && outputs.size() != outputs_.size()) throw nb::value_error("an output has no array");
    ReleasedGil released;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Binding& input = inputs_.at(i);
      if (input.replace(inputs[i])) request_.bind_input(input.port().name, borrow(inputs[i], &device_));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      Binding& output = outputs_.at(i);
      const ReadArray array(outputs[i]);
      if (output.replace(array)) request_.bind_output(output.port().name, borrow(array, &device_));
    }
    Interruption interruption{released, check, {}, {}};
    // Only a model whose outputs cannot be bound has loops, and its run is over when the call returns.
    if (outputs.empty()) request_.set_interrupt(Interruption::ask, &interruption);
    try {
      if (!stream) return request_.run();
      request_.enqueue(std::bit_cast<void*>(*stream));
      if (waits) request_.wait();
    } catch (const Error&) {
      if (interruption.raised) std::rethrow_exception(interruption.raised);
      throw;
    }
  }

  std::vector<NumpyArray> copy_outputs() const {
    std::vector<NumpyArray> copies;
    for (const Binding& binding : outputs_) {
      const Tensor output = request_.output(binding.port().name);
      copies.push_back(copy_to_numpy(output.type(), output.data()));
    }
    return copies;
  }

 private:
  Device device_;
  std::vector<Binding> inputs_, outputs_;
  Request request_;
  bool has_placeholders_ = false;
};

}  // namespace

void bind_requests(nb::module_& module) {
  using nb::literals::operator""_a;
  nb::class_<OrderedRequest>(module, "Request")
      .def(nb::init<const Plan&, Device>(), WithoutGil())
      .def("can_bind_outputs", &OrderedRequest::can_bind_outputs)
      // A converted copy would be freed too early, or be written in the array's place.
      .def("run", &OrderedRequest::run, "inputs"_a.noconvert(), "outputs"_a.noconvert(), "stream"_a.none(), "waits"_a,
           "check"_a)
      .def("copy_outputs", &OrderedRequest::copy_outputs);

  nb::class_<Tensor>(module, "Tensor")
      .def_static("copy_of",
                  [](const ReadArray& array) {
                    const Tensor copy = Tensor::allocate(borrow(array).type());
                    detail::check(anyfer_tensor_write(copy.get(), array.data(), array.nbytes()));
                    return copy;
                  })
      .def_static("on_device",
                  [](const Device& device, const std::string& dtype, const Shape& shape) {
                    return Tensor::allocate(device, ANYFER_DEVICE, {dtype_named(dtype), shape});
                  })
      .def_prop_ro("pointer", [](const Tensor& tensor) { return std::bit_cast<uintptr_t>(tensor.data()); });
  module.def(
      "lend",
      [](uintptr_t pointer, const std::string& dtype, const Shape& shape, std::optional<int> gpu, nb::handle owner) {
        return lend({dtype_named(dtype), shape}, std::bit_cast<void*>(pointer), owner, gpu);
      },
      "pointer"_a, "dtype"_a, "shape"_a, "gpu"_a.none(), "owner"_a);
  module.def("upload", [](const ReadArray& source, const ReadArray& on_gpu, const Device& device) {
    const ReleasedGil released;
    detail::check(anyfer_tensor_write(borrow(on_gpu, &device).get(), source.data(), source.nbytes()));
  });
  module.def("download", [](const ReadArray& on_gpu, const WrittenArray& target, const Device& device) {
    const ReleasedGil released;
    detail::check(anyfer_tensor_read(borrow(on_gpu, &device).get(), target.data(), target.nbytes()));
  });
}

}  // namespace anyfer::python
