#pragma once

// What can be said about a step without running it.

#include "graph/step.hpp"

namespace anyfer {

/// "conv 3x3, stride 2x2, silu"
std::string describe_operation(const Step& step);

/// Text that differs between steps for which different kernels may be fastest.
std::string describe_problem(const Step& step);

/// Whether it is a convolution or a matrix product.
bool is_product(const Step& step);

/// f16 if it multiplies or stores in that, f32 for other work on floats, and else the type of its output.
DType working_type(const Step& step);

/// Two for each multiply-add of a product, and else one for each element of the largest operand.
double flops_of(const Step& step);

/// The least that it must move: each element of its operands and weights, once.
double bytes_of(const Step& step);

}  // namespace anyfer
