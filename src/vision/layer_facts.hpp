#pragma once

// What a network's first and last layers tell of its input and its outputs.

#include "graph/network.hpp"

namespace anyfer {

/// What a network does to its image before anything else.
struct OwnPreprocessing {
  bool reverses_channels = false;
  bool divides_by_255 = false;
};
OwnPreprocessing find_own_preprocessing(const Network& network, std::string image);

/// Whether it squares a part of a sigmoid's result as it is, as YOLOv7's exports do for the sizes of boxes. YOLOv5 and
/// its other kin double that first.
bool decodes_as_yolo_v7(const Network& network);

/// Whether a softmax or a sigmoid is the last arithmetic on the way to the tensor.
bool holds_probabilities(const Network& network, std::string tensor);

/// The largest step to which scores are quantised after the last convolution, or 0.
float coarsest_score_step(const Network& network);

/// How many classes a model chooses among, if its outputs hold the unchanged result of one such choice. Otherwise 0.
int count_classes_chosen_among(const Network& network, const std::vector<Port>& planned_inputs);

}  // namespace anyfer
