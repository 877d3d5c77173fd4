#pragma once

#include <iterator>

#include "core/dtype.hpp"
#include "core/error.hpp"

namespace anyfer {

/// The element type that ONNX numbers `code`, as files and the attributes of layers do. Fails, naming it, on one that
/// we lack.
inline DType element_type(int64_t code) {
  // clang-format off
  switch (code) {
    case 1: return DType::f32;
    case 2: return DType::u8;
    case 3: return DType::i8;
    case 4: return DType::u16;
    case 5: return DType::i16;
    case 6: return DType::i32;
    case 7: return DType::i64;
    case 8: fail("the element type string is not supported");
    case 9: return DType::boolean;
    case 10: return DType::f16;
    case 11: return DType::f64;
    case 12: return DType::u32;
    case 13: return DType::u64;
    default: break;
  }
  // clang-format on
  constexpr int64_t kFirstNamed = 14;
  constexpr const char* kNames[] = {"complex64",  "complex128",     "bfloat16", "float8e4m3fn", "float8e4m3fnuz",
                                    "float8e5m2", "float8e5m2fnuz", "uint4",    "int4",         "float4e2m1",
                                    "float8e8m0", "uint2",          "int2"};
  if (code < kFirstNamed || code >= kFirstNamed + std::ssize(kNames))
    fail("the element type {} is not supported", code);
  fail("the element type {} is not supported", kNames[code - kFirstNamed]);
}

inline int element_code(DType dtype) {
  constexpr int kCodes[] = {1, 10, 11, 3, 2, 5, 4, 6, 12, 7, 13, 9};
  return kCodes[static_cast<int>(dtype)];
}

}  // namespace anyfer
