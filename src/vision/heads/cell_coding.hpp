#pragma once

// How the numbers that a detector gives for a cell of a grid become a box and its points, in the input's pixels.

#include "vision/heads/candidates.hpp"
#include "vision/heads/grid.hpp"

namespace anyfer {

/// The boxes of a pyramid, level after level.
struct Cells {
  std::vector<Grid> grids;
  int anchors = 1;               ///< Boxes in each cell.
  bool is_anchor_major = false;  ///< A level has all cells of its first anchor first, and not all anchors of a cell.
  /// The width and height of each anchor of each level, in pixels. Without them, an anchor is as large as its cell.
  std::vector<float> anchor_sizes;
};

struct CellCoding {
  enum class Form : uint8_t {
    /// The centre is the origin plus `offset_unit` anchors, and a size is exp(t * `logarithm_unit`) anchors.
    logarithms,
    /// YOLOv5's, from sigmoids s: the centre is the origin plus 2s - 0.5 strides, and a size is (2s)^2 anchors.
    squared_sigmoids,
    /// From the origin to the left, top, right and bottom side, in strides.
    distances,
    /// Likewise, each as the logits of a distribution over 0, 1, 2 ... strides.
    distributions,
    /// The centre and the size, like the points, are in pixels already.
    decoded,
  };
  Form form = Form::logarithms;
  float origin = 0;  ///< In strides from a cell's top left corner, along both axes.
  float offset_unit = 1, logarithm_unit = 1;
  /// A point lies so many anchors times its numbers from a place that is `point_origin` strides into the cell.
  float point_unit = 1, point_origin = 0;
  bool are_points_in_strides = false;  ///< And not in anchors.

  /// From [boxes, 4], or for distributions [boxes, 4 * bins].
  Candidates boxes_from(const Value& numbers, const Cells& cells) const;
  /// From [boxes, points * each]. A third number of a point is the logit of its score.
  Value points_from(const Value& numbers, int each, const Cells& cells) const;
};

}  // namespace anyfer
