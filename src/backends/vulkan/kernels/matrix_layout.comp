#version 460
// Tells which elements of a matrix of weights each lane of a subgroup holds, which Vulkan leaves to the driver. The
// source is a matrix by columns. The target gets a lane's count of elements, and then the elements of each lane.

#include "common.glsl"
#include "floats.glsl"
#include "matrices.glsl"

shared uvec4 columns[kK * kN / 8];

void main() {
  for (int i = own_thread(); i < kK * kN / 8; i += kThreads) columns[i] = load_vector(addresses.sources[0], i, 16);
  barrier();
  Weights weights;
  coopMatLoad(weights, columns, 0, kK / 8, gl_CooperativeMatrixLayoutColumnMajor);
  if (own_thread() == 0) store_float(addresses.target, kF32, 0, weights.length());
  for (int i = 0; i < weights.length(); ++i) {
    store_float(addresses.target, kF32, 1 + int(gl_SubgroupInvocationID) * weights.length() + i, float(weights[i]));
  }
}
