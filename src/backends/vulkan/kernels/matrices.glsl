// Cooperative matrices of kM x kN x kK, in f16 with f32 sums.

#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

layout(constant_id = 5) const int kM = 16;
layout(constant_id = 6) const int kN = 16;
layout(constant_id = 7) const int kK = 16;

#define Inputs coopmat<float16_t, gl_ScopeSubgroup, kM, kK, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeSubgroup, kK, kN, gl_MatrixUseB>
#define Products coopmat<float, gl_ScopeSubgroup, kM, kN, gl_MatrixUseAccumulator>
