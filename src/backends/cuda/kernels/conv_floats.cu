// Convolution at f32's accuracy, for any window, groups, types and alignment; float_conv.hpp gives the terms. Warps
// load for themselves, a step ahead, and meet at one barrier to add up and store their sums.

#include <bit>

#include "backends/cuda/kernels/bytes.cuh"
#include "backends/cuda/params/float_conv.hpp"

namespace anyfer::cuda {
namespace {

ANYFER_INLINE int own_lane() { return threadIdx.x % kWarpThreads; }

/// A lane's part of one step's factors.
template <int kRows, int kColumns>
struct Quads {
  float4 rows[kRows / 8], columns[kColumns / 8];
};

template <int kRows, int kColumns, bool kIsInteger>
class QuadLoader {
 public:
  ANYFER_INLINE QuadLoader(const FloatConv& params, int first_row, int group, int weight_tile)
      : params_(params),
        weights_(static_cast<const float4*>(params.weights) + int64_t{weight_tile} * params.steps * kStepVectors +
                 own_lane()) {
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
      const Pixel corner = params.sliding.first_tap(params.pixels.pixel(first_row + 8 * i + own_lane() / 4));
      offsets_[i] = params.input.offset(corner) + group * params.inputs * params.input.channel_stride;
      ys_[i] = corner.image < params.pixels.images ? corner.y : INT32_MIN;
      xs_[i] = corner.x;
    }
  }

  ANYFER_INLINE void load_columns(Quads<kRows, kColumns>& quads, int step) const {
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) quads.columns[j] = __ldg(weights_ + step * kStepVectors + j * kWarpThreads);
  }

  ANYFER_INLINE void load_rows(Quads<kRows, kColumns>& quads, int step) const {
    const Image& input = params_.input;
    const FloatConv::Source source = params_.source_of(step * kStepQuads + own_lane() % 4);
    const uint32_t within = input.offset(source.tap) + source.channel * input.channel_stride;
    const unsigned height = input.size.y, width = input.size.x;
    const auto count_of = [&](int i) {
      const int in_row = static_cast<unsigned>(xs_[i] + source.tap.x) < width ? source.count : 0;
      return static_cast<unsigned>(ys_[i] + source.tap.y) < height ? in_row : 0;
    };
    if constexpr (kIsInteger) {
      const auto* data = static_cast<const uint8_t*>(input.data);
      const uint32_t zeros = zero_points(params_.integer.input);
#pragma unroll
      for (int i = 0; i < kRows / 8; ++i) {
        const uint8_t* from = data + static_cast<int>(offsets_[i] + within);
        uint32_t word = Bytes<kQuad>::load_if(params_.has_input_quads && count_of(i) > 0, from, zeros).words[0];
        if (!params_.has_input_quads) {
#pragma unroll
          for (int k = 0; k < kQuad; ++k) {
            if (k < count_of(i)) word = __byte_perm(word, from[k * input.channel_stride], 0x3210 + ((4 - k) << 4 * k));
          }
        }
        quads.rows[i].x = __uint_as_float(word);
      }
      return;
    }
    if (params_.has_input_quads && input.dtype == DType::f16) {
#pragma unroll
      for (int i = 0; i < kRows / 8; ++i) {
        const auto* from = static_cast<const __half*>(input.data) + (offsets_[i] + within);
        const auto halves = Halves<kQuad>::load_if(count_of(i) > 0, from);
        quads.rows[i].x = __uint_as_float(halves.pairs[0]), quads.rows[i].y = __uint_as_float(halves.pairs[1]);
      }
      return;
    }
    if (params_.has_input_quads) {
#pragma unroll
      for (int i = 0; i < kRows / 8; ++i) {
        const void* from = static_cast<const float*>(input.data) + (offsets_[i] + within);
        quads.rows[i] = std::bit_cast<float4>(Vector::load_if(count_of(i) > 0, static_cast<const __half*>(from)));
      }
      return;
    }
    const auto load_elements = [&](const auto* data) {
#pragma unroll
      for (int i = 0; i < kRows / 8; ++i) {
        const auto element = [&](int k) {
          return k < count_of(i)
                     ? static_cast<float>(data[static_cast<int>(offsets_[i] + within + k * input.channel_stride)])
                     : 0.0F;
        };
        quads.rows[i] = {element(0), element(1), element(2), element(3)};
      }
    };
    input.dtype == DType::f32 ? load_elements(static_cast<const float*>(input.data))
                              : load_elements(static_cast<const __half*>(input.data));
  }

  /// Quads of halves or bytes stay as they were loaded until their turn, so that nothing waits for them.
  ANYFER_INLINE Quads<kRows, kColumns> widened(Quads<kRows, kColumns> quads) const {
    if (!kIsInteger && (!params_.has_input_quads || params_.input.dtype != DType::f16)) return quads;
    const Rounding& from = params_.integer.input;
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
      const Bytes<kQuad> bytes{{__float_as_uint(quads.rows[i].x)}};
      const Halves<kQuad> halves{{__float_as_uint(quads.rows[i].x), __float_as_uint(quads.rows[i].y)}};
      quads.rows[i] =
          kIsInteger ? float4{bytes.steps(0, from), bytes.steps(1, from), bytes.steps(2, from), bytes.steps(3, from)}
                     : float4{halves[0], halves[1], halves[2], halves[3]};
    }
    return quads;
  }

 private:
  static constexpr int kStepVectors = kColumns * kStepQuads;

  const FloatConv& params_;
  const float4* weights_;
  uint32_t offsets_[kRows / 8];
  int ys_[kRows / 8], xs_[kRows / 8];
};

/// Multiply-adds, on factors that pass through the warp's shared memory. Lane l has rows l / 8 + 4i and columns
/// l % 8 + 8j.
template <int kRows, int kColumns>
class PlainSums {
 public:
  ANYFER_INLINE void add(const Quads<kRows, kColumns>& quads, float* memory) {
    const auto quad_at = [&](int line, int quad) -> float4& {
      return *reinterpret_cast<float4*>(memory + line * kStepPitch + quad * kQuad);
    };
    const int lane = own_lane();
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) quad_at(8 * i + lane / 4, lane % 4) = quads.rows[i];
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) quad_at(kRows + 8 * j + lane / 4, lane % 4) = quads.columns[j];
    __syncwarp();
#pragma unroll
    for (int quad = 0; quad < kStepQuads; ++quad) {
      float4 columns[kColumns / 8];
#pragma unroll
      for (int j = 0; j < kColumns / 8; ++j) columns[j] = quad_at(kRows + 8 * j + lane % 8, quad);
#pragma unroll
      for (int i = 0; i < kRows / 4; ++i) {
        const float4 a = quad_at(4 * i + lane / 8, quad);
#pragma unroll
        for (int j = 0; j < kColumns / 8; ++j) {
          const float4 b = columns[j];
          sums_[i][j] = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sums_[i][j]))));
        }
      }
    }
    __syncwarp();
  }

  ANYFER_INLINE void publish(float* memory) const {
#pragma unroll
    for (int i = 0; i < kRows / 4; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns / 8; ++j)
        memory[(4 * i + own_lane() / 8) * (kColumns + kQuad) + 8 * j + own_lane() % 8] = sums_[i][j];
    }
  }

 private:
  float sums_[kRows / 4][kColumns / 8] = {};
};

#if __CUDA_ARCH__ >= 800
/// A float as the sum of two tf32, which have its range and between them 21 of its 24 bits or more.
struct Split {
  uint32_t high, low;

  Split() = default;
  ANYFER_INLINE explicit Split(float value)
      : high((__float_as_uint(value) + 0x1000) & 0xFFFFE000), low(__float_as_uint(value - __uint_as_float(high))) {}
};

/// sums[16 x 8] += a[16 x 8] * b[8 x 8], of one part of each.
template <uint32_t Split::* kLeft, uint32_t Split::* kRight>
ANYFER_INLINE void multiply_parts(float (&sums)[4], const Split (&a)[4], const Split (&b)[2]) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, "
      "%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0].*kLeft), "r"(a[1].*kLeft), "r"(a[2].*kLeft), "r"(a[3].*kLeft), "r"(b[0].*kRight), "r"(b[1].*kRight));
}

/// Three products of tf32 for one of f32. Tensor cores round their sums towards zero, so each step starts from zero and
/// is added with ordinary rounding (Ootomo and Yokota, 2022).
template <int kRows, int kColumns>
class TensorSums {
 public:
  ANYFER_INLINE void add(const Quads<kRows, kColumns>& quads, float*) {
    Split columns[kColumns / 8][2][2];
#pragma unroll
    for (int j = 0; j < kColumns / 8; ++j) {
      const float4 b = quads.columns[j];
      columns[j][0][0] = Split(b.x), columns[j][0][1] = Split(b.y), columns[j][1][0] = Split(b.z),
      columns[j][1][1] = Split(b.w);
    }
#pragma unroll
    for (int i = 0; i < kRows / 16; ++i) {
      const float4 top = quads.rows[2 * i], bottom = quads.rows[2 * i + 1];
      const Split rows[2][4] = {{Split(top.x), Split(bottom.x), Split(top.y), Split(bottom.y)},
                                {Split(top.z), Split(bottom.z), Split(top.w), Split(bottom.w)}};
#pragma unroll
      for (int j = 0; j < kColumns / 8; ++j) {
        float step[4] = {};
        for (int half = 0; half < 2; ++half) {
          multiply_parts<&Split::low, &Split::high>(step, rows[half], columns[j][half]);
          multiply_parts<&Split::high, &Split::low>(step, rows[half], columns[j][half]);
        }
        for (int half = 0; half < 2; ++half)
          multiply_parts<&Split::high, &Split::high>(step, rows[half], columns[j][half]);
        for (int k = 0; k < 4; ++k) sums_[i][j][k] += step[k];
      }
    }
  }

  ANYFER_INLINE void publish(float* memory) const {
#pragma unroll
    for (int i = 0; i < kRows / 8; ++i) {
#pragma unroll
      for (int j = 0; j < kColumns / 8; ++j) {
        const float* pair = sums_[i / 2][j] + i % 2 * 2;
        *reinterpret_cast<float2*>(memory + (8 * i + own_lane() / 4) * (kColumns + kQuad) + 8 * j +
                                   own_lane() % 4 * 2) = {pair[0], pair[1]};
      }
    }
  }

 private:
  float sums_[kRows / 16][kColumns / 8][4] = {};
};
#endif

ANYFER_INLINE void store_quad(const Image& output, int offset, const float (&values)[kQuad]) {
  if (output.dtype == DType::f32) {
    *reinterpret_cast<float4*>(static_cast<float*>(output.data) + offset) = {values[0], values[1], values[2],
                                                                             values[3]};
  } else {
    Halves<kQuad>::of(values).store(output.data, offset);
    check_range(output.overflow, values);
  }
}

/// The epilogue for the first `count` of four neighbouring channels, whose sums have their bias.
ANYFER_INLINE void finish_quad(const FloatConv& params, Pixel at, int channel, int count, float4 sums) {
  const Epilogue& epilogue = params.epilogue;
  float values[] = {sums.x, sums.y, sums.z, sums.w};
  if (!params.has_output_quads) {
    for (int k = 0; k < kQuad; ++k) {
      if (k < count) finish_element(epilogue, at, channel + k, values[k]);
    }
    return;
  }
  const auto load = [&](const Image& image) {
    const int offset = image.offset(at) + channel;
    if (image.dtype == DType::f32) return *reinterpret_cast<const float4*>(static_cast<float*>(image.data) + offset);
    const auto halves = Halves<kQuad>::load(image.data, offset);
    return float4{halves[0], halves[1], halves[2], halves[3]};
  };
  const float4 residual = epilogue.residual_kind == Residual::none ? float4{} : load(epilogue.residual);
  const float extras[] = {residual.x, residual.y, residual.z, residual.w};
  const bool adds_first = epilogue.residual_kind == Residual::before_activation;
  for (int k = 0; k < kQuad; ++k)
    values[k] = epilogue.activation(adds_first ? values[k] + extras[k] : values[k]) + (adds_first ? 0 : extras[k]);
  store_quad(epilogue.output, epilogue.output.offset(at) + channel, values);
}

/// The same for an integer convolution, whose sums also have their scale.
ANYFER_INLINE void requantise_quad(const FloatConv& params, Pixel at, int channel, int count, float (&sums)[kQuad]) {
  const Epilogue& epilogue = params.epilogue;
  const Requantisation& integer = params.integer;
  const int output = epilogue.output.offset(at) + channel, residual = epilogue.residual.offset(at) + channel;
  if (!params.has_output_quads) {
    for (int k = 0; k < kQuad; ++k) {
      if (k < count) requantise_element(epilogue, integer, output + k, residual + k, sums[k]);
    }
    return;
  }
  requantise<true>(sums, epilogue.activation, integer, epilogue.residual_kind, [&] {
    const Image& image = epilogue.residual;
    const auto bytes =
        Bytes<kQuad>::load_if(integer.residual.exists(), static_cast<const uint8_t*>(image.data) + residual);
    for (int k = 0; k < kQuad; ++k)
      sums[k] += integer.residual.exists() ? number_in(bytes, k, integer.residual)
                                           : load_float(image.data, image.dtype, residual + k);
  });
  if (!integer.output.exists()) return store_quad(epilogue.output, output, sums);
  Bytes<kQuad>::of(sums, integer.output).store_if(true, static_cast<uint8_t*>(epilogue.output.data) + output);
}

template <int kRows, int kColumns, template <int, int> class Sums, bool kIsInteger>
ANYFER_INLINE void convolve(const FloatConv& params) {
  constexpr int kWarpFloats = float_warp_floats(kRows, kColumns), kRowQuads = kColumns / kQuad;
  const int sharing = params.sharing.value, warp = warp_number();
  int block = blockIdx.x, row_warp = warp;
  const int column_tile = params.column_tiles.take(block), group = params.groups.take(block);
  const int part = params.sharing.take(row_warp), weight_tile = group * params.column_tiles.value + column_tile;
  const int first_row = (block * params.sharing.divide(blockDim.x / kWarpThreads) + row_warp) * kRows;
  float* memory = shared<float>() + warp * kWarpFloats;

  const QuadLoader<kRows, kColumns, kIsInteger> loader(params, first_row, group, weight_tile);
  const int column = own_lane() % kRowQuads * kQuad;  // Of the quads that this thread stores.
  const float* table = params.epilogue.bias + weight_tile * kColumns + column;
  const float4 bias = __ldg(reinterpret_cast<const float4*>(table));
  Quads<kRows, kColumns> next;
  loader.load_columns(next, part);
  wait_for_inputs();
  loader.load_rows(next, part);
  Sums<kRows, kColumns> sums;
#pragma unroll 1
  for (int step = part + sharing;; step += sharing) {
    const Quads<kRows, kColumns> current = loader.widened(next);
    if (step < params.steps) {
      loader.load_columns(next, step);
      loader.load_rows(next, step);
    }
    sums.add(current, memory);
    if (step >= params.steps) break;
  }
  sums.publish(memory);
  __syncthreads();

  const int in_group = column_tile * kColumns + column;
  const float* first_part = memory - part * kWarpFloats + column;
#pragma unroll 1
  for (int row = (part * kWarpThreads + own_lane()) / kRowQuads; row < kRows;
       row += sharing * (kWarpThreads / kRowQuads)) {
    const Pixel at = params.pixels.pixel(first_row + row);
    if (at.image >= params.pixels.images || in_group >= params.outputs) return;
    float4 total = kIsInteger ? float4{} : bias;
#pragma unroll 4
    for (int other = 0; other < sharing; ++other) {
      const float4 term = *reinterpret_cast<const float4*>(first_part + other * kWarpFloats + row * (kColumns + kQuad));
      total = {total.x + term.x, total.y + term.y, total.z + term.z, total.w + term.w};
    }
    const int channel = group * params.outputs + in_group;
    if constexpr (kIsInteger) {
      const float4 scale = __ldg(reinterpret_cast<const float4*>(table + params.integer.channels));
      float scaled[] = {fmaf(total.x, scale.x, bias.x), fmaf(total.y, scale.y, bias.y), fmaf(total.z, scale.z, bias.z),
                        fmaf(total.w, scale.w, bias.w)};
      requantise_quad(params, at, channel, params.outputs - in_group, scaled);
    } else {
      finish_quad(params, at, channel, params.outputs - in_group, total);
    }
  }
}

}  // namespace

#define ANYFER_DEFINE(name, Sums, is_integer, rows, columns, registers)                    \
  extern "C" __global__ void __maxnreg__(registers) name(ANYFER_PARAMS FloatConv params) { \
    convolve<rows, columns, Sums, is_integer>(params);                                     \
  }
#define ANYFER_DEFINE_PLAIN(rows, columns, registers) \
  ANYFER_DEFINE(conv_plain_##rows##x##columns, PlainSums, false, rows, columns, registers)
#define ANYFER_DEFINE_BYTES(rows, columns, registers) \
  ANYFER_DEFINE(conv_plain_##rows##x##columns##_i8, PlainSums, true, rows, columns, registers)
#define ANYFER_DEFINE_TENSOR(rows, columns, registers) \
  ANYFER_DEFINE(conv_tf32_##rows##x##columns, TensorSums, false, rows, columns, registers)
ANYFER_FLOAT_CONVS(ANYFER_DEFINE_PLAIN)
#if __CUDA_ARCH__ >= 800
ANYFER_FLOAT_CONVS(ANYFER_DEFINE_TENSOR)
#else
ANYFER_FLOAT_CONVS(ANYFER_DEFINE_BYTES)
#endif

}  // namespace anyfer::cuda
