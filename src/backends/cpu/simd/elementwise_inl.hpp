// Copies between layouts and float widths, and the instructions of a Pointwise program.

namespace anyfer::cpu::HWY_NAMESPACE {

inline void copy_elements(Matrix<const float> from, Matrix<float> to, int64_t rows, int64_t columns) {
  if (columns < 8 && rows > columns) return copy_elements(from.transposed(), to.transposed(), columns, rows);
  for (int64_t r = 0; r < rows; ++r) {
    const float* source = from.at(r, 0);
    float* target = to.at(r, 0);
    HWY_UNROLL(4) for (int64_t c = 0; c < columns; ++c, source += from.column_stride, target += to.column_stride) {
      *target = *source;
    }
  }
}

/// To contiguous rows, from rows that are contiguous or repeat one element.
inline void copy_rows(Matrix<const float> from, Matrix<float> to, int64_t rows, int64_t columns) {
  for (; rows > 0; --rows, from.data += from.row_stride, to.data += to.row_stride) {
    for (int64_t c = 0; c < columns; c += kLanes) {
      const Vector value = from.column_stride == 0 ? splat(*from.data) : load_up_to(from.data + c, columns - c);
      store_up_to(value, to.data + c, columns - c);
    }
  }
}

/// To contiguous rows, from contiguous columns, in squares of 4.
inline void copy_transposing(Matrix<const float> from, Matrix<float> to, int64_t rows, int64_t columns) {
  constexpr hn::FixedTag<float, 4> kFour;
  const int64_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
  for (int64_t r = 0; r < whole_rows; r += 4) {
    for (int64_t c = 0; c < whole_columns; c += 4) {
      const auto column = [&](int i) HWY_ATTR { return hn::LoadU(kFour, from.at(r, c + i)); };
      const auto c0 = column(0), c1 = column(1), c2 = column(2), c3 = column(3);
      const auto top_even = hn::InterleaveLower(kFour, c0, c2), top_odd = hn::InterleaveLower(kFour, c1, c3);
      const auto bottom_even = hn::InterleaveUpper(kFour, c0, c2), bottom_odd = hn::InterleaveUpper(kFour, c1, c3);
      hn::StoreU(hn::InterleaveLower(kFour, top_even, top_odd), kFour, to.at(r, c));
      hn::StoreU(hn::InterleaveUpper(kFour, top_even, top_odd), kFour, to.at(r + 1, c));
      hn::StoreU(hn::InterleaveLower(kFour, bottom_even, bottom_odd), kFour, to.at(r + 2, c));
      hn::StoreU(hn::InterleaveUpper(kFour, bottom_even, bottom_odd), kFour, to.at(r + 3, c));
    }
  }
  copy_elements(from.starting_at(0, whole_columns), to.starting_at(0, whole_columns), whole_rows,
                columns - whole_columns);
  copy_elements(from.starting_at(whole_rows, 0), to.starting_at(whole_rows, 0), rows - whole_rows, columns);
}

inline void copy(Matrix<const float> from, Matrix<float> to, int64_t rows, int64_t columns) {
  if (to.column_stride != 1 && to.row_stride == 1) return copy(from.transposed(), to.transposed(), columns, rows);
  if (to.column_stride != 1) return copy_elements(from, to, rows, columns);
  if (from.column_stride == 0 || from.column_stride == 1) return copy_rows(from, to, rows, columns);
  if (from.row_stride == 1) return copy_transposing(from, to, rows, columns);
  copy_elements(from, to, rows, columns);
}

constexpr hn::Rebind<hwy::float16_t, decltype(kFloats)> kHalves;
constexpr hn::Rebind<uint16_t, decltype(kFloats)> kHalfBits;
/// Highway's emulation for other instruction sets loses infinities and NaNs.
constexpr bool kConvertsHalves = (HWY_TARGET & (HWY_AVX3 | HWY_AVX2 | HWY_ALL_NEON)) != 0;

inline void widen(const uint16_t* halves, float* floats, int64_t count) {
  if constexpr (kConvertsHalves) {
    for (int64_t i = 0; i < count; i += kLanes) {
      hn::Store(hn::PromoteTo(kFloats, hn::BitCast(kHalves, hn::Load(kHalfBits, halves + i))), kFloats, floats + i);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) floats[i] = std::bit_cast<_Float16>(halves[i]);
  }
}

inline void narrow(const float* floats, uint16_t* halves, int64_t count) {
  if constexpr (kConvertsHalves) {
    for (int64_t i = 0; i < count; i += kLanes) {
      hn::Store(hn::BitCast(kHalfBits, hn::DemoteTo(kHalves, hn::Load(kFloats, floats + i))), kHalfBits, halves + i);
    }
  } else {
    for (int64_t i = 0; i < count; ++i) halves[i] = std::bit_cast<uint16_t>(static_cast<_Float16>(floats[i]));
  }
}

inline void widen_bytes(const uint8_t* bytes, bool are_signed, float* floats, int64_t count) {
  constexpr hn::Rebind<uint8_t, decltype(kFloats)> kNarrow;
  const auto flip = hn::Set(kInts, are_signed ? 0x80 : 0);
  for (int64_t i = 0; i < count; i += kLanes) {
    const auto words = (hn::PromoteTo(kInts, hn::Load(kNarrow, bytes + i)) ^ flip) - flip;
    hn::Store(hn::ConvertTo(kFloats, words), kFloats, floats + i);
  }
}

inline void narrow_to_bytes(const float* floats, uint8_t* bytes, int64_t count) {
  constexpr hn::Rebind<uint8_t, decltype(kFloats)> kNarrow;
  constexpr hn::RebindToUnsigned<decltype(kFloats)> kUnsigned;
  for (int64_t i = 0; i < count; i += kLanes) {
    // From 2^31 on, a float's low byte is zero, until 64 bits saturate.
    const Vector x = hn::Load(kFloats, floats + i);
    const Vector small =
        hn::IfThenElse(x >= splat(0x1p63F), splat(-1), hn::IfThenElseZero(hn::Abs(x) < splat(0x1p31F), x));
    hn::Store(hn::TruncateTo(kNarrow, hn::BitCast(kUnsigned, hn::ConvertInRangeTo(kInts, small))), kNarrow, bytes + i);
  }
}

inline void apply(const Instruction& instruction, const float* a, const float* b, float* result, int64_t count) {
  const auto each = [=](const auto& function) HWY_ATTR {
    HWY_UNROLL(4) for (int64_t i = 0; i < count; i += kLanes) {
      hn::StoreU(function(hn::LoadU(kFloats, a + i), hn::LoadU(kFloats, b + i)), kFloats, result + i);
    }
  };
  const ScalarOp op = instruction.op;
  // Highway's functions hold only within a range.
  const auto within = [=](float low, float high, const auto& function) HWY_ATTR {
    for (int64_t i = 0; i < count; i += kLanes) {
      const Vector x = hn::LoadU(kFloats, a + i);
      if (hn::AllTrue(kFloats, hn::And(x >= splat(low), x <= splat(high)))) {
        hn::StoreU(function(x), kFloats, result + i);
      } else {
        for (int64_t j = i; j < std::min(i + kLanes, count); ++j) result[j] = evaluate_float(op, a[j], 0);
      }
    }
  };
  constexpr float kLargestAngle = 39'000;
  const Vector literal = splat(instruction.literal);
  using V = Vector;
  // clang-format off
  switch (op) {
    case ScalarOp::literal: return each([=](V, V) HWY_ATTR { return literal; });
    case ScalarOp::cast: return each([](V x, V) HWY_ATTR { return x; });
    case ScalarOp::neg: return each([](V x, V) HWY_ATTR { return hn::Neg(x); });
    case ScalarOp::abs: return each([](V x, V) HWY_ATTR { return hn::Abs(x); });
    case ScalarOp::round: return each([](V x, V) HWY_ATTR { return hn::Round(x); });
    case ScalarOp::sqrt: return each([](V x, V) HWY_ATTR { return hn::Sqrt(x); });
    case ScalarOp::exp: return each([](V x, V) HWY_ATTR { return exponential(x); });
    case ScalarOp::log: return within(FLT_MIN, FLT_MAX, [](V x) HWY_ATTR { return hn::Log(kFloats, x); });
    case ScalarOp::sin: return within(-kLargestAngle, kLargestAngle, [](V x) HWY_ATTR { return hn::Sin(kFloats, x); });
    case ScalarOp::cos: return within(-kLargestAngle, kLargestAngle, [](V x) HWY_ATTR { return hn::Cos(kFloats, x); });
    case ScalarOp::tanh: return each([](V x, V) HWY_ATTR { return hyperbolic_tangent(x); });
    case ScalarOp::erf: return each([](V x, V) HWY_ATTR { return error_function(x); });
    case ScalarOp::sigmoid: return each([](V x, V) HWY_ATTR { return sigmoid(x); });
    case ScalarOp::silu: return each([](V x, V) HWY_ATTR { return silu(x); });
    case ScalarOp::gelu: return each([](V x, V) HWY_ATTR { return gelu(x); });
    case ScalarOp::hard_swish: return each([](V x, V) HWY_ATTR { return hard_swish(x); });
    case ScalarOp::add: return each([](V x, V y) HWY_ATTR { return x + y; });
    case ScalarOp::sub: return each([](V x, V y) HWY_ATTR { return x - y; });
    case ScalarOp::mul: return each([](V x, V y) HWY_ATTR { return x * y; });
    case ScalarOp::div: return each([](V x, V y) HWY_ATTR { return x / y; });
    case ScalarOp::min: return each([](V x, V y) HWY_ATTR { return keep_nan(x, hn::IfThenElse(x < y, x, y)); });
    case ScalarOp::max: return each([](V x, V y) HWY_ATTR { return keep_nan(x, hn::IfThenElse(x > y, x, y)); });
    default: for (int64_t i = 0; i < count; ++i) result[i] = evaluate_float(op, a[i], b[i]);
  }
  // clang-format on
}

}  // namespace anyfer::cpu::HWY_NAMESPACE
