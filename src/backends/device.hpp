#pragma once

// All that the runtime knows of a back end. A back end downcasts the buffers, encoders and streams that it made.

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/host_memory.hpp"
#include "graph/step.hpp"

namespace anyfer {

/// A block of device memory, aligned to 64 bytes or more.
class Buffer {
 public:
  virtual ~Buffer() = default;
  virtual size_t size() const = 0;
  /// What other libraries on the device know it by, such as a CUDA pointer; null if they cannot use it.
  virtual void* pointer() const { return nullptr; }
};

struct Address {
  Buffer* buffer = nullptr;
  size_t offset = 0;  ///< In bytes.
};

/// Where a step's operands are: each address is that of the element at index zero, with the view's offset added.
struct Bindings {
  std::vector<Address> inputs;
  Address output;
  /// If set, a 32-bit flag that the kernel raises when it turns a finite number into an infinite f16. Where telling
  /// the two apart would slow it, a product raises it for an infinite operand too.
  Address overflow;
  Address side_output;
};

/// Runs work in the order in which it is given, and finishes it before closing. One thread uses it at a time.
class Stream {
 public:
  virtual ~Stream() = default;
  /// Both copies wait for earlier work, and the host's memory is free again when they return.
  virtual void upload(Address to, std::span<const std::byte> from) = 0;
  virtual void download(std::span<std::byte> to, Address from) = 0;
  virtual void synchronise() = 0;

  /// Copies that may return before they are done, so the host keeps off their memory until it has synchronised.
  /// By default they wait.
  virtual void queue_upload(Address to, std::span<const std::byte> from) { upload(to, from); }
  virtual void queue_download(std::span<std::byte> to, Address from) { download(to, from); }
  virtual void queue_copy(Address to, Address from, size_t bytes);

  /// Order this stream after or before another library's, as both stand now, without making the host wait.
  /// By default they refuse.
  virtual void follow(void* other_stream);
  virtual void precede(void* other_stream);
};

/// A buffer with a mirror in pinned host memory, so that copies between the two need not be waited for. Where the
/// device works in the host's memory, the two are one and a copy costs nothing.
class MirroredBuffer {
 public:
  virtual ~MirroredBuffer() = default;
  virtual Buffer& on_device() = 0;
  virtual std::span<std::byte> on_host() = 0;
  /// Each copies the first `bytes` after the stream's earlier work. The host keeps off them until it has synchronised.
  virtual void start_upload(Stream& stream, size_t bytes) = 0;
  virtual void start_download(Stream& stream, size_t bytes) = 0;
};

class Encoder;

/// A whole run, with every address and decision fixed. Its kernels and buffers must outlive it.
class Recording {
 public:
  virtual ~Recording() = default;
  /// How long the last launch took by the device's own clock, if it has timestamps. The launch must be done.
  virtual std::optional<double> timestamped_us() { return std::nullopt; }
  /// Allocates nothing. It may return before the work is done.
  virtual void launch(Stream& stream) = 0;
  /// Whether it knows its buffers by their pointer() alone, and can be given others through reopen().
  virtual bool is_updatable() const { return false; }
  /// An encoder into which the step's kernel is recorded again, with other addresses. Earlier launches keep theirs.
  virtual Encoder& reopen(size_t step);
};

/// Collects the kernels of a run.
class Encoder {
 public:
  virtual ~Encoder() = default;
  /// What is recorded next is a new step. It may overlap with earlier ones, except those listed and what they wait for.
  virtual void begin_step(std::span<const int> after) = 0;
  /// Asks for Recording::timestamped_us(). By default there are no timestamps.
  virtual void add_timestamps() {}
  virtual std::unique_ptr<Recording> finish() = 0;
};

/// A step made ready: geometry worked out and weights packed. Requests on many threads share it.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void record(Encoder& encoder, const Bindings& bindings) const = 0;
  /// Under Precision::bf16 a kernel may keep to f32, where that is faster.
  virtual bool multiplies_in_bf16() const { return false; }
};

class JpegDecoder;
class WeightStore;

/// One way to run a step.
struct Candidate {
  std::string name;
  double estimated_us = 0;  ///< Compared with the other candidates for the step, and summed against a region's.
  /// Called, if at all, while the step and the device are alive.
  std::function<std::unique_ptr<Kernel>(WeightStore&)> prepare;
};

/// The kernels for a region, or else why the kernel that is meant for such chains cannot take this one, if there is
/// any.
struct Fusion {
  std::vector<Candidate> candidates;
  std::string refusal;
};

struct DeviceInfo {
  std::string id;                                               ///< As the user names it: "cpu", "cuda:0".
  std::string name;                                             ///< The product.
  std::vector<std::pair<std::string, std::string>> properties;  ///< Keys are lower_case, and appear in JSON.
  std::string card;     ///< Bytes that are equal where two APIs reach the same card. May be empty.
  std::string warning;  ///< One line that whoever uses the device should see, or empty.
};

/// An open device. Its functions may be called from any thread. It outlives the kernels and recordings that it made.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  /// The precisions that it honours, with its default first.
  virtual std::vector<Precision> precisions() const = 0;
  /// How many independent steps are worth keeping free to overlap. With 1, steps run in their order.
  virtual int concurrency() const = 0;

  virtual std::unique_ptr<Buffer> allocate(size_t bytes) = 0;
  virtual std::unique_ptr<MirroredBuffer> allocate_mirrored(size_t bytes) = 0;
  /// Host memory that kernels write directly, so that it needs no copies. It is slow for them: use it for rare flags.
  /// By default, a mirrored buffer is that already.
  virtual std::unique_ptr<MirroredBuffer> allocate_mapped(size_t bytes) { return allocate_mirrored(bytes); }
  /// Host memory, aligned to 64 bytes, that the device copies from and to at its full speed. By default it is ordinary.
  virtual std::shared_ptr<std::byte> allocate_pinned(size_t bytes);
  /// Whether that memory is more than ordinary, so that a queued upload from it costs the host nothing.
  virtual bool pins_memory() const { return false; }
  /// Device memory that another library allocated and will free. Fails unless it is that; by default, always.
  virtual std::unique_ptr<Buffer> borrow(void* pointer, size_t bytes);
  /// Host memory as a buffer that keeps it alive (zero-copy). Null, as by default, unless the device works in the
  /// host's memory. Weights must be aligned to 64 bytes, but an input or an output only to 16.
  virtual std::unique_ptr<Buffer> wrap(const std::shared_ptr<std::byte>&, size_t) { return nullptr; }
  virtual std::unique_ptr<Stream> create_stream() = 0;
  virtual std::unique_ptr<Encoder> create_encoder() = 0;
  /// Null, as by default, if JPEG files are better decoded by the host.
  virtual std::unique_ptr<JpegDecoder> create_jpeg_decoder();

  /// Every kernel that can run the step. The planner and the tests both choose from this one list.
  virtual std::vector<Candidate> candidates(const Step& step) = 0;
  /// Some of those, among which is the one with the least estimate. By default, all.
  virtual std::vector<Candidate> cheapest_candidates(const Step& step) { return candidates(step); }
  /// The most parts that fuse() may accept. By default, no kernel runs a region.
  virtual int longest_region() const { return 1; }
  virtual Fusion fuse(const Step&) { return {}; }
  /// Whether it fuses the copy that doubles an image's sides into the 1x1 convolution of floats after it.
  virtual bool fuses_doubling(Precision) const { return false; }
};

}  // namespace anyfer
