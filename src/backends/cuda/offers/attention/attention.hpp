#pragma once

#include "backends/cuda/offers/offers.hpp"
#include "backends/cuda/params/attention.hpp"

namespace anyfer::cuda {

void bind_operands(AttentionOperands& operands, const Bindings& bindings);

/// Adds those of attention_wgmma, whose keys and values are padded to `depth` and `width`, if the copy engine can read
/// the operands.
void add_warpgroup_offers(Offers& offers, const AttentionOperands& operands, int depth, int width,
                          const Limits& limits);

}  // namespace anyfer::cuda
