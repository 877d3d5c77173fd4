#include "backends/cpu/cpu_device.hpp"

#include <algorithm>

#include "backends/cpu/bf16/conv.hpp"
#include "backends/cpu/int8/amx.hpp"
#include "backends/cpu/int8/kernels.hpp"
#include "backends/cpu/kernels/kernels.hpp"
#include "backends/cpu/machine.hpp"
#include "backends/cpu/memory.hpp"
#include "backends/cpu/scratch_pool.hpp"
#include "backends/cpu/thread_pool.hpp"
#include "core/error.hpp"

namespace anyfer::cpu {
namespace {

constexpr int kMaxThreads = 8192;

struct Family {
  const char* name;
  std::optional<Offer> (*offer)(const Step&, const Target&);
  bool is_vectorised = true;
};

constexpr Family kFamilies[] = {
    {"direct", offer_direct_conv},
    {"winograd", offer_winograd_conv},
    {"compact_winograd", offer_compact_winograd_conv},
    {"row_winograd", offer_row_winograd_conv},
    {"depthwise", offer_depthwise_conv},
    {"pool", offer_pool},
    {"matmul", offer_matmul},
    {"attention", offer_attention},
    {"lanes", offer_lanes},
    {"copy", offer_copy},
    {"float_program", offer_float_program},
    {"scalar_program", offer_scalar_program, false},
    {"gather", offer_gather, false},
    {"interpolate", offer_interpolate, false},
    {"grid_sample", offer_grid_sample, false},
    {"scatter", offer_scatter, false},
    {"top_k", offer_top_k, false},
    {"letterbox", offer_letterbox, false},
    {"best_class", offer_best_class, false},
    {"nms", offer_nms, false},
};

/// Work is done by the time that it has been launched, so there is never any to wait for.
class HostStream final : public Stream {
 public:
  void upload(Address to, std::span<const std::byte> from) override { std::ranges::copy(from, pointer_to(to)); }
  void download(std::span<std::byte> to, Address from) override { std::copy_n(pointer_to(from), to.size(), to.data()); }
  void synchronise() override {}
};

class OwnMirror final : public MirroredBuffer {
 public:
  explicit OwnMirror(size_t bytes) : buffer_(bytes) {}

  Buffer& on_device() override { return buffer_; }
  std::span<std::byte> on_host() override { return {buffer_.data(), buffer_.size()}; }
  void start_upload(Stream&, size_t) override {}
  void start_download(Stream&, size_t) override {}

 private:
  HostBuffer buffer_;
};

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads)
      : pool_(threads),
        instruction_sets_(supported_routines()),
        info_{"cpu", processor_name(), {{"threads", std::to_string(threads)}, {"simd", instruction_sets_[0]->name}}} {}

  const DeviceInfo& info() const override { return info_; }
  std::vector<Precision> precisions() const override {
    return has_bf16_instructions() ? std::vector{Precision::f32, Precision::bf16} : std::vector{Precision::f32};
  }
  int concurrency() const override { return 1; }

  std::unique_ptr<Buffer> allocate(size_t bytes) override { return std::make_unique<HostBuffer>(bytes); }
  std::unique_ptr<MirroredBuffer> allocate_mirrored(size_t bytes) override {
    return std::make_unique<OwnMirror>(bytes);
  }
  std::unique_ptr<Buffer> wrap(const std::shared_ptr<std::byte>& memory, size_t bytes) override {
    return std::make_unique<HostBuffer>(memory, bytes);
  }
  std::unique_ptr<Stream> create_stream() override { return std::make_unique<HostStream>(); }
  std::unique_ptr<Encoder> create_encoder() override { return create_task_encoder(pool_, scratch_pool_); }

  std::vector<Candidate> candidates(const Step& step) override {
    std::vector<Candidate> found;
    for_each_offer(step, [&](NamedOffer&& offer) { found.push_back(candidate_of(std::move(offer))); });
    return found;
  }

  std::vector<Candidate> cheapest_candidates(const Step& step) override {
    std::optional<NamedOffer> best;
    for_each_offer(step, [&](NamedOffer&& next) {
      if (!best || next.offer.cycles < best->offer.cycles) best = std::move(next);
    });
    std::vector<Candidate> found;
    if (best) found.push_back(candidate_of(std::move(*best)));
    return found;
  }

 private:
  struct NamedOffer {
    const char *family, *instructions;
    Offer offer;
  };

  Candidate candidate_of(NamedOffer named) const {
    constexpr double kCyclesPerMicrosecond = 3000;
    return {named.instructions ? std::string(named.family) + ' ' + named.instructions : named.family,
            named.offer.cycles / kCyclesPerMicrosecond / pool_.size(), std::move(named.offer.prepare)};
  }

  /// Each family is offered on every instruction set that the processor has, so one machine tests them all.
  template <class Visit>
  void for_each_offer(const Step& step, const Visit& visit) const {
    bool has_offer = false;
    const auto add = [&](const char* family, const char* instructions, std::optional<Offer>&& offer) {
      has_offer |= offer.has_value();
      if (offer) visit({family, instructions, std::move(*offer)});
    };
    const Target widest{*instruction_sets_[0], pool_.size()};
    for (const IntegerRoutines* routines : integer_sets_) {
      add("int8", routines->name, offer_integer_conv(step, widest, *routines));
      if (routines->needs_small_weights) continue;  // Only its product is its own.
      add("byte_pool", routines->name, offer_byte_pool(step, widest, *routines));
      add("quantise", routines->name, offer_quantise(step, widest, *routines));
      add("dynamic_quantise", routines->name, offer_dynamic_quantise(step, widest, *routines));
      add("byte_table", routines->name, offer_byte_table(step, widest, *routines));
    }
    if (const IntegerRoutines* amx = step.as<Conv>() && step.as<Conv>()->integer ? amx_integer_routines() : nullptr)
      add("int8", amx->name, offer_integer_conv(step, widest, *amx));
    if (has_offer && !step.as<Pointwise>()) return;  // The other convolutions and pools take only floats.
    for (const Routines* simd : instruction_sets_) {
      for (const Family& family : kFamilies) {
        if (!family.is_vectorised && simd != instruction_sets_[0]) continue;
        add(family.name, family.is_vectorised ? simd->name : nullptr, family.offer(step, {*simd, pool_.size()}));
      }
    }
    if (step.precision != Precision::bf16) return;
    for (const Bf16Routines& routines : supported_bf16_routines())
      add("bf16", routines.name, offer_bf16_conv(step, widest, routines));
  }

  ThreadPool pool_;
  ScratchPool scratch_pool_;
  std::vector<const Routines*> instruction_sets_;
  std::vector<const IntegerRoutines*> integer_sets_ = supported_integer_routines();
  DeviceInfo info_;
};

}  // namespace

std::shared_ptr<Device> open_device(int threads) {
  if (threads < 0 || threads > kMaxThreads) fail("cannot run on {} threads: the limit is {}", threads, kMaxThreads);
  return std::make_shared<CpuDevice>(threads == 0 ? usable_threads() : threads);
}

}  // namespace anyfer::cpu
