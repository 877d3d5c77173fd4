#pragma once

// A 1x1 convolution on wgmma that also does the step before it, or the one after.

#include "backends/cuda/params/tensor_convs.hpp"

namespace anyfer::cuda {

// X(a block's columns, registers)
#define ANYFER_NORMALISING_CONVS(X) X(32, 64) X(48, 80) X(64, 96) X(80, 96) X(96, 96) X(128, 128) X(192, 168)
#define ANYFER_SCALING_CONVS(X) \
  X(16, 56) X(32, 72) X(48, 80) X(64, 96) X(80, 96) X(96, 96) X(128, 128) X(192, 168) X(256, 168)
#define ANYFER_GATED_CONVS(X) X(32, 56) X(64, 96) X(128, 96) X(256, 168)

constexpr int kScaledChannels = kWarpThreads;  ///< That a warp scales at once, with a pair of two images in each lane.
/// With this many pixels in an image, a warp's rows lie in at most two.
constexpr int kFewestScaledPixels = 16;

/// f32 or f16 [image][channel], which all pixels of an image share. For each tile, a warp copies those of its images to
/// a table of its own.
struct ChannelNumbers {
  const void* data = nullptr;
  int image_stride = 0;
  DType dtype = DType::f16;
  int table_at = 0, image_bytes = 0;  ///< Among a warp's tables.

  ANYFER_HOST_DEVICE int table_images() const { return image_stride == 0 ? 1 : 2; }
  ANYFER_HOST_DEVICE int table_end() const { return table_at + table_images() * image_bytes; }
};

/// normalising: conv((x - mean) * rstd) = (conv(x) - mean * the sum of a filter) * rstd + bias. The LayerNorm's own
///              scale and shift are in the weights and the bias.
/// scaling:     conv(max(x * scale + shift, floor)), computed in f16.
/// gated:       conv(x) * scale, before the residual and the activation.
///
/// For the last two, the pixels of all images are one row.
struct NeighbourConv {
  WgmmaConv wgmma;
  const float* filter_sums = nullptr;  ///< Laid out as the bias.
  float epsilon = 0;
  float factor = 1;  ///< For rstd, or for a gate.
  ChannelNumbers scale, shift;
  bool has_floor = false;  ///< Of zero.
  Divisor image_pixels;
  int last_image = 0;

  ANYFER_HOST_DEVICE int image_of(int pixel) const {
    const int image = image_pixels.divide(pixel);
    return image < last_image ? image : last_image;
  }

  ANYFER_HOST_DEVICE int tables_of(int warp) const { return wgmma.conv.scales_at + warp * shift.table_end(); }

  /// Where a vector of a patch's row is, once the copy engine has swizzled it.
  ANYFER_HOST_DEVICE static uint32_t swizzled_place(int row, int vector, int chunk_slices) {
    const uint32_t place = row * chunk_slices * kColumnStepBytes + vector * kVectorBytes;
    return place ^ (place >> 7 & (2 * chunk_slices - 1)) << 4;
  }
};

}  // namespace anyfer::cuda
