#pragma once

#include "graph/network.hpp"

namespace anyfer::testing {

/// Takes a network as far as it goes without a device: lowering, every pass and, if it is small, a run of the reference
/// on seeded inputs. It may throw an Error; anything else is a finding.
void exercise(const Network& network, unsigned seed);

}  // namespace anyfer::testing
