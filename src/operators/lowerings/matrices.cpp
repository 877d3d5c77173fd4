#include "operators/compose.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

Results gemm(Call& call) {
  const auto matrix = [&](size_t index, const char* is_transposed) {
    return transpose(call.input(index), call.flag(is_transposed) ? std::vector{1, 0} : std::vector{0, 1});
  };
  const Value product = scaled(matrix_product(matrix(0, "transA"), matrix(1, "transB")), call.real("alpha", 1));
  const float beta = call.real("beta", 1);
  return call.optional_input(2) && beta != 0 ? product + scaled(call.input(2), beta) : product;
}

constexpr Operator kOperators[] = {
    {"Gemm", gemm},
    {"MatMul", [](Call& call) -> Results { return matrix_product(call.input(0), call.input(1)); }},
};

}  // namespace

const OperatorFamily kMatrices{"Matrix products", kOperators};

}  // namespace anyfer
