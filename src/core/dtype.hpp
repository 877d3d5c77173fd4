#pragma once

// Also compiled into GPU kernels.

#include <cstdint>

#ifdef __CUDACC__
#define ANYFER_HOST_DEVICE __host__ __device__
#else
#define ANYFER_HOST_DEVICE
#endif

namespace anyfer {

/// An element type. A boolean takes one byte that holds 0 or 1.
enum class DType : uint8_t { f32, f16, f64, i8, u8, i16, u16, i32, u32, i64, u64, boolean };

ANYFER_HOST_DEVICE constexpr bool is_float(DType type) { return type <= DType::f64; }

ANYFER_HOST_DEVICE constexpr int size_of(DType type) {
  using enum DType;
  if (type == f32 || type == i32 || type == u32) return 4;
  if (type == f16 || type == i16 || type == u16) return 2;
  return type == f64 || type == i64 || type == u64 ? 8 : 1;
}

const char* name_of(DType type);

}  // namespace anyfer
