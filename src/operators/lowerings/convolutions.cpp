#include "operators/compose.hpp"
#include "operators/convolve.hpp"
#include "operators/table.hpp"

namespace anyfer {
namespace {

Results convolution(Call& call) {
  return convolve(call, call.float_input(0), call.float_input(1), call.optional_input(2));
}

constexpr Operator kOperators[] = {
    {"Conv", convolution},
};

}  // namespace

const OperatorFamily kConvolutions{"Convolutions", kOperators};

}  // namespace anyfer
