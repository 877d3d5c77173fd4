#include "backends/cuda/offers/offers.hpp"

namespace anyfer::cuda {

Offers offers_for(const Step&, const Limits&) { return {}; }

}  // namespace anyfer::cuda
