#pragma once

// The detectors that predict boxes for every cell of a pyramid and leave the decoding to the program, as data. Each is
// read from outputs in any of the arrangements of pyramid_outputs.hpp.

#include "vision/heads/cell_coding.hpp"
#include "vision/heads/head.hpp"

namespace anyfer {

/// What some of a box's numbers are.
enum class Role : uint8_t {
  box,
  objectness,
  classes,      ///< As many as the other parts leave.
  face,         ///< The score of the only class.
  face_or_not,  ///< Scores or logits of a softmax: the background, and a face.
  face_points,  ///< x and y of the left and right eye in the image, the nose, and the left and right of the mouth.
  scored_face_points,  ///< The same, each with a score.
  stated_points,       ///< As the metadata or the options count them, if they do.
  sum_of_classes,      ///< Exports for NPUs add it, so that a program can skip cells. It is not read.
};

/// What tells a family from others with the same shapes and values. Without it, its head must be named.
enum class Mark : uint8_t { none_needed, never_shown, paddle_names, three_levels_apart, four_levels_joined };

struct DenseFamily {
  Head head;  ///< With its name and its tools' defaults.
  /// In their order in a row, if they lie side by side. Outputs of their own may come in any order.
  std::vector<Role> parts;
  size_t optional_parts = 0;  ///< So many of the last may be missing.
  CellCoding coding;
  std::vector<int> box_widths = {4};  ///< How many numbers a box may have.
  int anchors = 1;
  bool is_anchor_major = false;
  std::vector<float> anchor_sizes;  ///< As in Cells, from stride 8 on.
  bool takes_logits = false;        ///< Its scores, and the sigmoids of its boxes, may be left to the program.
  bool takes_root = false;          ///< A score is the square root of its product with the objectness.
  bool clips_corners = false;       ///< To the input, before NMS.
  Mark mark = Mark::none_needed;
  std::string_view doubt;  ///< The error for a model that fits, where the head has to be named.
};

/// The first that fits a model decides.
std::span<const DenseFamily> dense_families();

}  // namespace anyfer
