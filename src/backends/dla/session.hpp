#pragma once

#include <functional>

#include "backends/dla/layout.hpp"

struct CUctx_st;     // NOLINT(readability-identifier-naming): the driver's names, which spare most files its header.
struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace anyfer::dla {

/// A cuDLA handle on one core, which takes one loadable in its life, and the memory and stream for its runs.
/// One thread uses it at a time. It calls load(), then reserve(), then run() as often as it likes.
class Session {
 public:
  /// An input or output.
  struct Binding {
    Layout layout;
    std::byte* on_host = nullptr;  ///< Pinned, and zero until it is written.
    unsigned long long on_gpu = 0;
  };

  explicit Session(int core);

  void load(std::span<const std::byte> file);
  void reserve();
  /// From the inputs' memory on the host to the outputs'. It returns when the DLA has finished.
  void run();

  const std::vector<Binding>& inputs() const { return inputs_; }
  const std::vector<Binding>& outputs() const { return outputs_; }

 private:
  /// Gives back all that was acquired, the last first, which is the order that cuDLA demands.
  struct Releases {
    Releases() = default;
    Releases(const Releases&) = delete;
    Releases& operator=(const Releases&) = delete;
    ~Releases();

    int gpu = 0;
    CUctx_st* context = nullptr;
    std::vector<std::function<void()>> steps;
  };

  std::vector<Binding> describe(Query count, Query descriptors) const;
  uint64_t* allocate_and_register(Binding& binding);

  Handle handle_ = nullptr;
  Module module_ = nullptr;
  CUstream_st* stream_ = nullptr;
  std::vector<Binding> inputs_, outputs_;
  std::vector<uint64_t*> mapped_;  ///< The DLA's addresses of the inputs, and then of the outputs.
  Releases releases_;
};

/// At least 1: fails with the reason where there is no cuDLA or no DLA.
int core_count();

}  // namespace anyfer::dla
