// The lane primitives. Each is written once, over either of two ways to lay vectors on lanes.

namespace anyfer::cpu::HWY_NAMESPACE {

/// A vector holds neighbouring elements of one contiguous lane.
struct AlongLane {
  static constexpr int kStep = kLanes;
  const float* input;
  float* output;
  int64_t length;

  /// `value`, with `filler` beyond the end of the lane.
  Vector padded(int64_t i, Vector value, Vector filler) const {
    return i + kLanes <= length ? value : hn::IfThenElse(hn::FirstN(kFloats, length - i), value, filler);
  }
  Vector load(int64_t i) const { return load_up_to(input + i, length - i); }
  Vector load_output(int64_t i) const { return load_up_to(output + i, length - i); }
  Vector parameter(const float* values, int64_t i) const { return load_up_to(values + i, length - i); }
  void store(int64_t i, Vector value) const { store_up_to(value, output + i, length - i); }
  void store_result(Vector value, int64_t i = 0) const { store_up_to(value, output + i, 1); }
  static auto position(int64_t i) { return hn::Iota(kInts, i); }

  /// Joins the partial results in a vector, and gives the whole in each of its elements.
  template <class Join>
  static Vector join(Vector value, const Join& function) {
    HWY_UNROLL(4) for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      const auto partners = hn::IndicesFromVec(kFloats, hn::Xor(hn::Iota(kInts, 0), hn::Set(kInts, distance)));
      value = function(value, hn::TableLookupLanes(value, partners));
    }
    return value;
  }
};

/// A vector holds one element of each of `count` neighbouring lanes.
struct AcrossLanes {
  static constexpr int kStep = 1;
  const float* input;
  float* output;
  int64_t length, count, input_stride, output_stride;

  static Vector padded(int64_t, Vector value, Vector) { return value; }
  Vector load(int64_t i) const { return load_up_to(input + i * input_stride, count); }
  Vector load_output(int64_t i) const { return load_up_to(output + i * output_stride, count); }
  static Vector parameter(const float* values, int64_t i) { return splat(values[i]); }
  void store(int64_t i, Vector value) const { store_up_to(value, output + i * output_stride, count); }
  void store_result(Vector value, int64_t i = 0) const { store(i, value); }
  static auto position(int64_t i) { return hn::Set(kInts, static_cast<int32_t>(i)); }

  template <class Join>
  static Vector join(Vector value, const Join&) {
    return value;
  }
};

/// Joins term(i) over the lane. It goes in stretches, so that the rounding error of a long sum stays small.
template <class Lanes, class Term, class Join>
HWY_INLINE Vector fold(const Lanes& lanes, Vector identity, const Term& term, const Join& join) {
  constexpr int64_t kStretch = 1024 * Lanes::kStep;
  Vector total = identity;
  for (int64_t start = 0; start < lanes.length; start += kStretch) {
    Vector part = identity;
    for (int64_t i = start, end = std::min(start + kStretch, lanes.length); i < end; i += Lanes::kStep) {
      part = join(lanes.padded(i, term(i), identity), part);
    }
    total = join(part, total);
  }
  return Lanes::join(total, join);
}

template <class Lanes, class Term>
HWY_INLINE Vector sum_of(const Lanes& lanes, const Term& term) {
  return fold(lanes, splat(0), term, [](Vector a, Vector b) HWY_ATTR { return a + b; });
}

template <class Lanes>
HWY_INLINE Vector sum_of(const Lanes& lanes) {
  return sum_of(lanes, [&](int64_t i) HWY_ATTR { return lanes.load(i); });
}

template <class Lanes>
HWY_INLINE Vector mean_of(const Lanes& lanes) {
  return sum_of(lanes) / splat(static_cast<float>(lanes.length));
}

template <class Lanes>
HWY_INLINE Vector product_of(const Lanes& lanes) {
  return fold(
      lanes, splat(1), [&](int64_t i) HWY_ATTR { return lanes.load(i); },
      [](Vector a, Vector b) HWY_ATTR { return a * b; });
}

template <bool kLargest, class Lanes>
HWY_INLINE Vector extreme_of(const Lanes& lanes) {
  return fold(
      lanes, splat(kLargest ? -INFINITY : INFINITY), [&](int64_t i) HWY_ATTR { return lanes.load(i); },
      [](Vector a, Vector b) HWY_ATTR { return kLargest ? hn::Max(a, b) : hn::Min(a, b); });
}

/// The first position that holds `wanted`, or 0, as the bits of an int32.
template <class Lanes>
HWY_INLINE Vector position_of(const Lanes& lanes, Vector wanted) {
  const auto ints = [](Vector bits) HWY_ATTR { return hn::BitCast(kInts, bits); };
  const Vector nowhere = hn::BitCast(kFloats, hn::Set(kInts, INT32_MAX));
  const Vector first = fold(
      lanes, nowhere,
      [&](int64_t i) HWY_ATTR {
        return hn::IfThenElse(lanes.load(i) == wanted, hn::BitCast(kFloats, Lanes::position(i)), nowhere);
      },
      [&](Vector a, Vector b) HWY_ATTR { return hn::BitCast(kFloats, hn::Min(ints(a), ints(b))); });
  return hn::IfThenZeroElse(hn::RebindMask(kFloats, ints(first) == ints(nowhere)), first);
}

/// e^(x - largest): the shift keeps it from overflowing.
HWY_INLINE Vector softmax_weight(Vector x, Vector largest) { return power_of_two((x - largest) * splat(kLog2E)); }

template <class Lanes>
HWY_INLINE void softmax(const Lanes& lanes) {
  const Vector largest = extreme_of<true>(lanes);
  const Vector scale = splat(1) / sum_of(lanes, [&](int64_t i) HWY_ATTR {
                         const Vector weight = softmax_weight(lanes.load(i), largest);
                         lanes.store(i, weight);
                         return weight;
                       });
  for (int64_t i = 0; i < lanes.length; i += Lanes::kStep) lanes.store(i, lanes.load_output(i) * scale);
}

template <class Lanes>
HWY_INLINE Vector expectation_of(const Lanes& lanes, const float* values) {
  const Vector largest = extreme_of<true>(lanes);
  Vector moment = splat(0);
  const Vector total = sum_of(lanes, [&](int64_t i) HWY_ATTR {
    const Vector weight = lanes.padded(i, softmax_weight(lanes.load(i), largest), splat(0));
    moment = hn::MulAdd(weight, lanes.parameter(values, i), moment);
    return weight;
  });
  return Lanes::join(moment, [](Vector a, Vector b) HWY_ATTR { return a + b; }) / total;
}

template <class Lanes>
HWY_INLINE Vector squares_about(const Lanes& lanes, Vector centre) {
  return sum_of(lanes, [&](int64_t i) HWY_ATTR {
    const Vector deviation = lanes.load(i) - centre;
    return deviation * deviation;
  });
}

template <class Lanes>
HWY_INLINE Vector deviation_of(const Lanes& lanes, Vector mean, float epsilon) {
  return hn::Sqrt(squares_about(lanes, mean) / splat(static_cast<float>(lanes.length)) + splat(epsilon));
}

template <class Lanes>
HWY_INLINE void normalise(const Lanes& lanes, const LaneBlock& block) {
  const Vector mean = mean_of(lanes), scale = splat(1) / deviation_of(lanes, mean, block.epsilon);
  with_activation(block.activation, [&](auto activate) HWY_ATTR {
    for (int64_t i = 0; i < lanes.length; i += Lanes::kStep) {
      const Vector standard = (lanes.load(i) - mean) * scale;
      lanes.store(i, activate(hn::MulAdd(standard, lanes.parameter(block.scale, i), lanes.parameter(block.shift, i))));
    }
  });
}

template <class Lanes>
HWY_INLINE void moments(const Lanes& lanes, const LaneBlock& block) {
  const Vector mean = mean_of(lanes), deviation = deviation_of(lanes, mean, block.epsilon);
  lanes.store_result(block.op == LaneOp::spread ? mean - deviation : mean, 0);
  lanes.store_result(block.op == LaneOp::spread ? mean + deviation : splat(1) / deviation, 1);
}

template <class Lanes>
HWY_INLINE void map_lane(const Lanes& lanes, const LaneBlock& block) {
  // clang-format off
  switch (block.op) {
    case LaneOp::sum: return lanes.store_result(sum_of(lanes));
    case LaneOp::mean: return lanes.store_result(mean_of(lanes));
    case LaneOp::product: return lanes.store_result(product_of(lanes));
    case LaneOp::max: return lanes.store_result(extreme_of<true>(lanes));
    case LaneOp::min: return lanes.store_result(extreme_of<false>(lanes));
    case LaneOp::argmax: return lanes.store_result(position_of(lanes, extreme_of<true>(lanes)));
    case LaneOp::argmin: return lanes.store_result(position_of(lanes, extreme_of<false>(lanes)));
    case LaneOp::norm: return lanes.store_result(hn::Sqrt(squares_about(lanes, splat(0))));
    case LaneOp::expectation: return lanes.store_result(expectation_of(lanes, block.scale));
    case LaneOp::softmax: return softmax(lanes);
    case LaneOp::normalise: return normalise(lanes, block);
    case LaneOp::spread: case LaneOp::standardising: return moments(lanes, block);
  }
  // clang-format on
}

inline void along_lanes(const LaneBlock& block) {
  for (int64_t lane = 0; lane < block.count; ++lane) {
    map_lane(AlongLane{block.input.at(lane, 0), block.output.at(lane, 0), block.length}, block);
  }
}

inline void across_lanes(const LaneBlock& block) {
  for (int64_t lane = 0; lane < block.count; lane += kLanes) {
    map_lane(AcrossLanes{block.input.at(lane, 0), block.output.at(lane, 0), block.length, block.count - lane,
                         block.input.column_stride, block.output.column_stride},
             block);
  }
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
