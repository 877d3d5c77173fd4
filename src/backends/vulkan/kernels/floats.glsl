// Loads and stores of f32, f16 and bytes as floats, singly and in runs of eight. What is stored as a byte must be one.

#define Run mat2x4
#define ELEMENT(run, i) run[(i) >> 2][(i) & 3]
const int kRun = 8;

Run run_of(float value) { return Run(vec4(value), vec4(value)); }

const float kBeyondHalf = 65520;  // The least that rounds to an infinite f16.

// See Bindings in backends/device.hpp.
void report_overflow() {
  if (!is_null(addresses.overflow)) OutWord(addresses.overflow).value = 1;
}

bvec4 are_beyond_half(vec4 values) {
  return bvec4(uvec4(greaterThanEqual(abs(values), vec4(kBeyondHalf))) & uvec4(not(isinf(values))));
}

uint pack_halves(vec2 pair) {
#if HAS_F16
  return packFloat2x16(f16vec2(pair));
#else
  return packHalf2x16(pair);
#endif
}

uint pack_half(float value) {
  if (both(abs(value) >= kBeyondHalf, !isinf(value))) report_overflow();
  return pack_halves(vec2(value, 0));
}

uvec4 pack_run(Run run) {
  // The first test is the cheaper, and nearly always the last.
  const vec4 sizes = abs(run[0]) + abs(run[1]);
  if (!(sizes.x + sizes.y + sizes.z + sizes.w < kBeyondHalf)) {
    if (any(are_beyond_half(run[0])) || any(are_beyond_half(run[1]))) report_overflow();
  }
  return uvec4(pack_halves(run[0].xy), pack_halves(run[0].zw), pack_halves(run[1].xy), pack_halves(run[1].zw));
}

Run unpack_run(uvec4 words) {
  return Run(unpackHalf2x16(words.x), unpackHalf2x16(words.y), unpackHalf2x16(words.z), unpackHalf2x16(words.w));
}

Run run_from_bits(uvec4 low, uvec4 high) { return Run(uintBitsToFloat(low), uintBitsToFloat(high)); }

bool is_byte(int dtype) { return kHasBytes && (dtype == kU8 || dtype == kI8); }

float byte_of(uint word, int dtype, int place) {
  return dtype == kI8 ? float(bitfieldExtract(int(word), 8 * place, 8)) : float(bitfieldExtract(word, 8 * place, 8));
}

vec4 unpack_bytes(uint word, int dtype) {
  return vec4(byte_of(word, dtype, 0), byte_of(word, dtype, 1), byte_of(word, dtype, 2), byte_of(word, dtype, 3));
}

// Added to 1.5 * 2^23, a whole number is in the lowest bits.
uint pack_bytes(vec4 values) {
  const uvec4 bits = floatBitsToUint(values + 12582912.0);
  return bitfieldInsert(bitfieldInsert(bitfieldInsert(bits.x, bits.y, 8, 8), bits.z, 16, 8), bits.w, 24, 8);
}

// For offsets that are not negative.
uvec4 load_vector(Address start, int offset, int bytes) { return InVector(advance(start, uint(offset) * uint(bytes))).value; }

float load_float(Address start, int dtype, int offset) {
  if (is_byte(dtype)) return byte_of(load_byte(address_of(start, offset, 1)), dtype, 0);
  if (dtype == kF32) return uintBitsToFloat(InWord(address_of(start, offset, 4)).value);
  return unpackHalf2x16(load_short(address_of(start, offset, 2))).x;
}

void store_float(Address start, int dtype, int offset, float value) {
  if (is_byte(dtype)) {
    store_byte(address_of(start, offset, 1), uint(int(value)));
  } else if (dtype == kF32) {
    OutWord(address_of(start, offset, 4)).value = floatBitsToUint(value);
  } else {
    store_short(address_of(start, offset, 2), pack_half(value));
  }
}

// `count` elements that are `step` apart, or a whole vector. Elements beyond the count are zero or repeat the first.
Run load_run(Address start, int dtype, int offset, int step, int count, int is_vector) {
  if (is_vector != 0) {
    if (is_byte(dtype)) {
      const uvec2 words = InLong(address_of(start, offset, 1)).value;
      return Run(unpack_bytes(words.x, dtype), unpack_bytes(words.y, dtype));
    }
    if (dtype == kF16) return unpack_run(InVector(address_of(start, offset, 2)).value);
    const Address first = address_of(start, offset, 4);
    return run_from_bits(InVector(first).value, InVector(advance(first, 16)).value);
  }
  Run run = run_of(0);
  if (kIsSpecialised) {
    [[unroll]] for (int i = 0; i < kRun; ++i) ELEMENT(run, i) = load_float(start, dtype, offset + (i < count ? i : 0) * step);
  } else {
    for (int i = 0; i < min(count, kRun); ++i) ELEMENT(run, i) = load_float(start, dtype, offset + i * step);
  }
  return run;
}

void store_run(Address start, int dtype, int offset, int step, int count, int is_vector, Run run) {
  if (is_vector != 0 && is_byte(dtype)) {
    OutLong(address_of(start, offset, 1)).value = uvec2(pack_bytes(run[0]), pack_bytes(run[1]));
  } else if (is_vector != 0 && dtype == kF16) {
    OutVector(address_of(start, offset, 2)).value = pack_run(run);
  } else if (is_vector != 0) {
    const Address first = address_of(start, offset, 4);
    OutVector(first).value = floatBitsToUint(run[0]);
    OutVector(advance(first, 16)).value = floatBitsToUint(run[1]);
  } else {
    [[unroll]] for (int i = 0; i < (kIsSpecialised ? kRun : min(count, kRun)); ++i) {
      if (i < count) store_float(start, dtype, offset + i * step, ELEMENT(run, i));
    }
  }
}

// Of packed f32 weights, which are padded to whole runs.
Run load_constants(Address start, int offset) {
  return run_from_bits(load_vector(start, offset, 4), load_vector(start, offset + 4, 4));
}

// Row r and column c of a matrix whose batch has been added to `start`.
float load_entry(Address start, Matrix matrix, int row, int column) {
  return load_float(start, matrix.dtype, row * matrix.row_stride + column * matrix.column_stride);
}

void store_entry(Address start, Matrix matrix, int row, int column, float value) {
  store_float(start, matrix.dtype, row * matrix.row_stride + column * matrix.column_stride, value);
}
