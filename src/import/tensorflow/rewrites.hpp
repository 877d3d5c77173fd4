#pragma once

#include "import/tensorflow/graph.hpp"

namespace anyfer::tensorflow {

/// tf.map_fn runs its body once for each image of a batch. For a batch of one, reading an item is dropping an axis and
/// stacking the results is adding one, and no loop is left. This rewrites the loops that resize or suppress so, and
/// says whether there were any. Whatever else such a loop carries from trip to trip stays, and is refused if it is
/// needed.
bool unroll_loops_over_images(Graph& graph);

/// TensorFlow writes a dilated convolution as a plain one between SpaceToBatchND and BatchToSpaceND. This undoes that.
void restore_dilations(Graph& graph);

}  // namespace anyfer::tensorflow
