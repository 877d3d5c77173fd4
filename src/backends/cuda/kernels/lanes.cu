// Reductions, softmax and normalisation. One routine serves two ways to reach a lane: reading it anew for each sweep,
// whatever its strides, or holding it in registers.

#include "backends/cuda/kernels/common.cuh"
#include "backends/cuda/params/lanes.hpp"

namespace anyfer::cuda {
namespace {

using Kind = Lanes::Kind;

/// A thread's part of a lane. Threads beyond the last lane repeat it without storing, so that all reach the barriers.
struct Part {
  const Lanes& params;
  int number, input, output;
  bool stores;

  ANYFER_INLINE explicit Part(const Lanes& lanes) : params(lanes), number(lanes.part_of(threadIdx.x)) {
    const int lane = params.lane_of(blockIdx.x, threadIdx.x);
    const Index index = params.lanes.index(min(lane, params.lanes.count - 1));
    input = params.input.offset(index);
    output = params.output.offset(index);
    stores = lane < params.lanes.count;
  }

  /// Joins a value from every part of the lane, and gives all of them the result.
  template <class T, class Join>
  ANYFER_INLINE T join_parts(T value, const Join& join) const {
    for (int distance = params.part_distance(); distance < params.part_distance() * params.parts(); distance *= 2) {
      if (distance < kWarpThreads) {
        value = join(value, __shfl_xor_sync(kWholeWarp, value, distance));
        continue;
      }
      __syncthreads();
      shared<T>()[threadIdx.x] = value;
      __syncthreads();
      value = join(value, shared<T>()[threadIdx.x ^ distance]);
    }
    return value;
  }

  template <int kRun>
  ANYFER_INLINE void store(int position, const float (&run)[kRun]) const {
    if (!stores) return;
    if constexpr (kRun == kVectorHalves) {
      if (params.has_vector_output) {
        Vector::of(run).store(params.output.data, output + position);
        return check_range(params.output.overflow, run);
      }
    }
    for (int i = 0; i < kRun; ++i) {
      store_float(params.output, output + (position + i) * params.output_stride, run[i]);
    }
  }
};

struct StreamedPart : Part {
  static constexpr int kRun = 1;
  using Part::Part;

  ANYFER_INLINE void load() {}

  /// Calls visit(position in the lane, the elements from there on) for each of the part's runs.
  template <class Visit>
  ANYFER_INLINE void sweep(const Visit& visit) const {
#pragma unroll 4
    for (int position = number; position < params.length; position += params.parts()) {
      float run[kRun] = {load_float(params.input.data, params.input.dtype, input + position * params.input_stride)};
      visit(position, run);
    }
  }
};

/// For f16 lanes of whole, aligned vectors.
struct StreamedVectors : Part {
  static constexpr int kRun = kVectorHalves;
  using Part::Part;

  ANYFER_INLINE void load() {}

  template <class Visit>
  ANYFER_INLINE void sweep(const Visit& visit) const {
    constexpr int kAtOnce = 8;  // All their loads are in flight together.
    const int spacing = params.parts() * kRun;
    const __half* from = static_cast<const __half*>(params.input.data) + input;
#pragma unroll 1
    for (int64_t first = number * kRun; first < params.length; first += kAtOnce * spacing) {
      Vector vectors[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i)
        vectors[i] = Vector::load_if(first + i * spacing < params.length, from + first + i * spacing);
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        float run[kRun];
        for (int k = 0; k < kRun; ++k) run[k] = vectors[i][k];
        if (first + i * spacing < params.length) visit(first + i * spacing, run);
      }
    }
  }
};

/// The same lanes, if they are short enough.
template <int kVectors>
struct HeldPart : Part {
  static constexpr int kRun = kVectorHalves;
  Vector vectors[kVectors];
  using Part::Part;

  ANYFER_INLINE int position_of(int vector) const { return (vector * params.parts() + number) * kRun; }

  ANYFER_INLINE void load() {
    for (int i = 0; i < kVectors; ++i) {
      if (position_of(i) < params.length) vectors[i] = Vector::load(params.input.data, input + position_of(i));
    }
  }

  template <class Visit>
  ANYFER_INLINE void sweep(const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      float run[kRun];
      for (int k = 0; k < kRun; ++k) run[k] = vectors[i][k];
      if (position_of(i) < params.length) visit(position_of(i), run);
    }
  }
};

/// Joins term(element, position) over the whole lane.
template <class AnyPart, class T, class Join, class Term>
ANYFER_INLINE T fold(const AnyPart& part, T start, const Join& join, const Term& term) {
  part.sweep([&](int position, const auto& run) {
    for (int i = 0; i < AnyPart::kRun; ++i) start = join(start, term(run[i], position + i));
  });
  return part.join_parts(start, join);
}

struct Add {
  ANYFER_INLINE float operator()(float a, float b) const { return a + b; }
};
struct Larger {
  ANYFER_INLINE float operator()(float a, float b) const { return fmaxf(a, b); }
};
struct Itself {
  ANYFER_INLINE float operator()(float x, int) const { return x; }
};

template <class AnyPart>
ANYFER_INLINE void store_single(const AnyPart& part, float value) {
  const float run[] = {value};
  if (part.number == 0) part.store(0, run);
}

template <class AnyPart>
ANYFER_INLINE float squares_about(const AnyPart& part, float centre) {
  return fold(part, 0.0F, Add(), [&](float x, int) { return (x - centre) * (x - centre); });
}

ANYFER_INLINE void store_moments(const Lanes& params, int offset, int spacing, float mean, float variance) {
  const bool spreads = params.kind == Kind::spread;
  const float deviation = sqrtf(variance + params.epsilon);
  store_float(params.output, offset, spreads ? mean - deviation : mean);
  store_float(params.output, offset + spacing, spreads ? mean + deviation : 1 / deviation);
}

/// Or just gives the moments.
template <class AnyPart>
ANYFER_INLINE void normalise(const AnyPart& part) {
  const Lanes& params = part.params;
  const float mean = fold(part, 0.0F, Add(), Itself()) / params.length;
  const float variance = squares_about(part, mean) / params.length;
  if (params.kind != Kind::normalise) {
    if (part.number == 0 && part.stores) store_moments(params, part.output, params.output_stride, mean, variance);
    return;
  }
  const float factor = rsqrtf(variance + params.epsilon);
  part.sweep([&](int position, auto& run) {
    float scale[AnyPart::kRun], shift[AnyPart::kRun];
    load_constants(scale, params.scale + position);
    load_constants(shift, params.shift + position);
    for (int i = 0; i < AnyPart::kRun; ++i) run[i] = (run[i] - mean) * factor * scale[i] + shift[i];
    if constexpr (AnyPart::kRun == 1) run[0] = params.activation(run[0]);  // The other parts take no activation.
    part.store(position, run);
  });
}

template <class AnyPart>
ANYFER_INLINE void softmax(const AnyPart& part) {
  const float largest = fold(part, -INFINITY, Larger(), Itself());
  const float factor = 1 / fold(part, 0.0F, Add(), [&](float x, int) { return __expf(x - largest); });
  part.sweep([&](int position, auto& run) {
    for (float& x : run) x = __expf(x - largest) * factor;
    part.store(position, run);
  });
}

template <class AnyPart>
ANYFER_INLINE void expectation(const AnyPart& part) {
  const float largest = fold(part, -INFINITY, Larger(), Itself());
  float total = 0, weighted = 0;
  part.sweep([&](int position, const auto& run) {
    float values[AnyPart::kRun];
    load_constants(values, part.params.scale + position);
    for (int i = 0; i < AnyPart::kRun; ++i) {
      const float weight = __expf(run[i] - largest);
      total += weight;
      weighted += weight * values[i];
    }
  });
  store_single(part, part.join_parts(weighted, Add()) / part.join_parts(total, Add()));
}

template <class AnyPart>
ANYFER_INLINE void reduce(const AnyPart& part) {
  const Lanes& params = part.params;
  const Kind kind = params.kind;
  if (kind == Kind::sum || kind == Kind::mean) {
    return store_single(part, fold(part, 0.0F, Add(), Itself()) / (kind == Kind::mean ? params.length : 1));
  }
  if (kind == Kind::norm) return store_single(part, sqrtf(squares_about(part, 0)));
  if (kind == Kind::product)
    return store_single(part, fold(part, 1.0F, [](float a, float b) { return a * b; }, Itself()));
  const float sign = kind == Kind::max || kind == Kind::argmax ? 1 : -1;
  const float best = sign * fold(part, -INFINITY, Larger(), [&](float x, int) { return sign * x; });
  if (kind == Kind::max || kind == Kind::min) return store_single(part, best);
  const int first = fold(
      part, params.length, [](int a, int b) { return min(a, b); },
      [&](float x, int position) { return x == best ? position : INT32_MAX; });
  if (part.number == 0 && part.stores) static_cast<int64_t*>(params.output.data)[part.output] = first % params.length;
}

template <class AnyPart>
ANYFER_INLINE void run_on(const Lanes& params) {
  AnyPart part(params);
  wait_for_inputs();
  part.load();
  if (params.kind == Kind::expectation) return expectation(part);
  if (params.kind >= Kind::normalise) return normalise(part);
  if (params.kind == Kind::softmax) return softmax(part);
  reduce(part);
}

/// For f16 lanes that lie side by side, as an image's channels do. Here a lane of the parameters is eight of those, and
/// its parts lie across the block, at most a warp apart. With kSquares it sums squares too. A variance is then taken
/// about the lane's first element, so that a large mean cancels no digits.
template <bool kSquares>
ANYFER_INLINE void sum_abreast(const Lanes& params) {
  constexpr int kAtOnce = 8;  // All their loads are in flight together.
  constexpr int kSums = kSquares ? 2 : 1;
  const Part part(params);
  const __half* from = static_cast<const __half*>(params.input.data) + part.input;
  const bool is_centred = kSquares && params.kind != Kind::norm;
  float sums[kSums][kVectorHalves] = {};
  wait_for_inputs();
  const Vector centres = kSquares ? Vector::load_if(is_centred, from) : Vector();
#pragma unroll 1
  for (int first = part.number; first < params.length; first += kAtOnce * params.parts()) {
    Vector vectors[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int position = first + i * params.parts();
      vectors[i] = Vector::load_if(position < params.length, from + int64_t{position} * params.input_stride);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (kSquares && first + i * params.parts() >= params.length) break;
      for (int k = 0; k < kVectorHalves; ++k) {
        const float term = kSquares ? vectors[i][k] - centres[k] : vectors[i][k];
        sums[0][k] += term;
        if constexpr (kSquares) sums[1][k] += term * term;
      }
    }
  }
  for (int distance = params.part_distance(); distance < kWarpThreads; distance *= 2) {
    for (auto& some : sums) {
      for (float& sum : some) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    }
  }

  // Warp k finishes element k of every vector.
  static_assert(kLaneThreads == kVectorHalves * kWarpThreads);
  auto* partial = shared<float[kSums][kVectorHalves][kWarpThreads]>();  // [warp][sum][element][lane]
  const int warp = threadIdx.x / kWarpThreads, lane = threadIdx.x % kWarpThreads;
  for (int i = 0; i < kSums * kVectorHalves; ++i)
    partial[warp][i / kVectorHalves][i % kVectorHalves][lane] = sums[i / kVectorHalves][i % kVectorHalves];
  const float centre = is_centred ? __half2float(from[warp]) : 0;
  __syncthreads();
  float totals[kSums] = {};
  for (int i = 0; i < kSums * kLaneThreads / kWarpThreads; ++i)
    totals[i % kSums] += partial[i / kSums][i % kSums][warp][lane];
  if (!part.stores || lane >= params.part_distance()) return;
  const int offset = part.output + warp * params.abreast_stride;
  const float mean = totals[0] / params.length, squares = totals[kSums - 1];
  if (is_centred) {
    const float variance = squares / params.length - mean * mean;
    return store_moments(params, offset, params.output_stride, centre + mean, variance < 0 ? 0 : variance);
  }
  store_float(params.output, offset, kSquares ? sqrtf(squares) : params.kind == Kind::mean ? mean : totals[0]);
}

}  // namespace

ANYFER_KERNEL(kLaneThreads, 3) lanes_abreast(ANYFER_PARAMS Lanes params) { sum_abreast<false>(params); }
ANYFER_KERNEL(kLaneThreads, 2) lanes_abreast_squares(ANYFER_PARAMS Lanes params) { sum_abreast<true>(params); }
ANYFER_KERNEL(kLaneThreads) lanes_streamed(ANYFER_PARAMS Lanes params) { run_on<StreamedPart>(params); }
ANYFER_KERNEL(kLaneThreads) lanes_vectors(ANYFER_PARAMS Lanes params) { run_on<StreamedVectors>(params); }
ANYFER_KERNEL(kLaneThreads) lanes_held_2(ANYFER_PARAMS Lanes params) { run_on<HeldPart<2>>(params); }
ANYFER_KERNEL(kLaneThreads) lanes_held_4(ANYFER_PARAMS Lanes params) { run_on<HeldPart<kMaxHeldVectors>>(params); }

}  // namespace anyfer::cuda
