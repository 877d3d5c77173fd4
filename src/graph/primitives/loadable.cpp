#include "graph/primitives/loadable.hpp"

#include "core/error.hpp"

namespace anyfer {

Tensor Loadable::reference(InputTensors, const TensorType&) const {
  fail("a DLA loadable has no reference; compare its outputs with those of the model that it was made from");
}

}  // namespace anyfer
