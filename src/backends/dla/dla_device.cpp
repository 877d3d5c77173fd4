#include "backends/dla/dla_device.hpp"

#include <algorithm>
#include <cctype>
#include <mutex>

#include "backends/cpu/cpu_device.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/dla/session.hpp"
#include "core/error.hpp"

namespace anyfer::dla {
namespace {

using Action = std::function<void(Stream&)>;

/// Each action is done when it returns.
class Actions final : public Recording {
 public:
  explicit Actions(std::vector<Action> actions) : actions_(std::move(actions)) {}

  void launch(Stream& stream) override {
    for (const Action& action : actions_) action(stream);
  }

 private:
  std::vector<Action> actions_;
};

class ActionEncoder final : public Encoder {
 public:
  void begin_step(std::span<const int>) override {}
  void add(Action action) { actions_.push_back(std::move(action)); }
  std::unique_ptr<Recording> finish() override { return std::make_unique<Actions>(std::move(actions_)); }

 private:
  std::vector<Action> actions_;
};

class HostKernel final : public Kernel {
 public:
  HostKernel(Device& host, std::unique_ptr<Kernel> kernel) : host_(host), kernel_(std::move(kernel)) {}

  void record(Encoder& encoder, const Bindings& bindings) const override {
    const std::unique_ptr<Encoder> own = host_.create_encoder();
    own->begin_step({});
    kernel_->record(*own, bindings);
    const std::shared_ptr<Recording> recording = own->finish();
    static_cast<ActionEncoder&>(encoder).add([recording](Stream& stream) { recording->launch(stream); });
  }

 private:
  Device& host_;
  std::unique_ptr<Kernel> kernel_;
};

/// Its requests take turns: a core runs one task at a time, and cuDLA tells only how a handle's last one ended.
class LoadableKernel final : public Kernel {
 public:
  LoadableKernel(int core, const Step& step) : file_(step.as<Loadable>()->file), session_(core) {
    session_.load(file_.bytes());
    int64_t count = 0;
    for (const Session::Binding& output : session_.outputs()) {
      View view = View::row_major(output.layout.port().type.shape);
      view.offset = std::exchange(count, count + element_count(view.shape)) * step.output.view.strides[0];
      for (int64_t& stride : view.strides) stride *= step.output.view.strides[0];
      outputs_.push_back(std::move(view));
    }
    for (const Operand& input : step.inputs) inputs_.push_back(input.view);
    const auto fits = [](const View& view, const Session::Binding& input) {
      return view.shape == input.layout.port().type.shape;
    };
    if (!std::ranges::equal(inputs_, session_.inputs(), fits) || count != step.output.shape()[0]) {
      fail("the loadable's tensors are not the model's");
    }
    session_.reserve();
  }

  void record(Encoder& encoder, const Bindings& bindings) const override {
    static_cast<ActionEncoder&>(encoder).add([this, bindings](Stream&) { run(bindings); });
  }

 private:
  static float* floats_at(Address address) { return reinterpret_cast<float*>(cpu::pointer_to(address)); }

  void run(const Bindings& bindings) const {
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Session::Binding& input = session_.inputs()[i];
      input.layout.pack(floats_at(bindings.inputs[i]), inputs_[i].strides, input.on_host);
    }
    session_.run();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const Session::Binding& output = session_.outputs()[i];
      output.layout.unpack(output.on_host, floats_at(bindings.output) + outputs_[i].offset, outputs_[i].strides);
    }
  }

  Tensor file_;  ///< cuDLA does not promise to copy it.
  std::vector<View> inputs_, outputs_;
  mutable std::mutex mutex_;
  mutable Session session_;
};

class DlaDevice final : public Device {
 public:
  DlaDevice(int core, int threads)
      : core_(core), host_(cpu::open_device(threads)), info_{text("dla:{}", core), "NVIDIA DLA"} {}

  const DeviceInfo& info() const override { return info_; }
  /// f32 is for the steps around a loadable.
  std::vector<Precision> precisions() const override { return {Precision::f16, Precision::f32}; }
  int concurrency() const override { return 1; }

  std::unique_ptr<Buffer> allocate(size_t bytes) override { return host_->allocate(bytes); }
  std::unique_ptr<MirroredBuffer> allocate_mirrored(size_t bytes) override { return host_->allocate_mirrored(bytes); }
  std::unique_ptr<Stream> create_stream() override { return host_->create_stream(); }
  std::unique_ptr<Encoder> create_encoder() override { return std::make_unique<ActionEncoder>(); }

  std::vector<Candidate> candidates(const Step& step) override {
    // A loadable's graph has no product, so its floats are stored as f32 in every precision.
    if (step.as<Loadable>()) {
      return {{"cuDLA", 0, [this, &step](WeightStore&) { return std::make_unique<LoadableKernel>(core_, step); }}};
    }
    std::vector<Candidate> found = host_->candidates(step);
    for (Candidate& candidate : found) {
      candidate.name.insert(0, "cpu ");
      candidate.prepare = [this, prepare = std::move(candidate.prepare)](WeightStore& weights) {
        return std::make_unique<HostKernel>(*host_, prepare(weights));
      };
    }
    return found;
  }

 private:
  int core_;
  std::shared_ptr<Device> host_;
  DeviceInfo info_;
};

}  // namespace

bool is_installed() {
  try {
    library();
    return true;
  } catch (const Error&) {
    return false;
  }
}

int device_count() { return core_count(); }

std::shared_ptr<Device> open_device(int core, int threads) {
  const Session proof_that_it_opens(core);
  return std::make_shared<DlaDevice>(core, threads);
}

bool names_a_dla(std::string_view devices) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return !std::ranges::search(devices, std::string_view("dla"), {}, lower).empty();
}

}  // namespace anyfer::dla
