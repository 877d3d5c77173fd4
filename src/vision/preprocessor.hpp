#pragma once

#include "runtime/runner.hpp"
#include "vision/bound_graph.hpp"
#include "vision/letterbox.hpp"

namespace anyfer {

/// Uploads frames as bytes, and turns them into a model's input on its device.
///
/// One buffer holds a Framing and then the pixels, so a frame is one copy. It grows with the largest frame so far, and
/// only then is anything allocated or planned.
class Preprocessor {
 public:
  /// Fills the first item of the runner's one input, which is f32 or f16 [N, 3, H, W].
  Preprocessor(std::shared_ptr<Device> device, Runner& runner, const InputConvention& convention);

  /// As a PixelLender. The memory is pinned, and an image that lies there is uploaded without a copy on the host.
  uint8_t* lend(size_t bytes);

  /// Puts the work on the runner's stream, which must be synchronised before the next call of either function.
  Placement start(const Image& image);

 private:
  void grow(size_t capacity);
  Graph graph_for(size_t capacity) const;

  std::shared_ptr<Device> device_;
  const Runner& runner_;
  InputConvention convention_;
  Size input_size_;
  std::unique_ptr<MirroredBuffer> frame_;
  std::span<uint8_t> pixels_;  ///< In the frame's mirror.
  std::optional<BoundGraph> letterbox_;
};

}  // namespace anyfer
