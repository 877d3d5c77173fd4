#pragma once

// Non-maximum suppression as detectors hold it inside: on the device, with a fixed number of rows.

#include "core/detection.hpp"
#include "operators/call.hpp"

namespace anyfer {

struct Suppressor {
  NmsRule rule;
  int64_t limit = 0;                   ///< Of all that is kept.
  int64_t class_limit = kMaxElements;  ///< Of what one class keeps.
  /// Only so many of a class's best boxes compete; with `best_class_only`, so many in all.
  int64_t candidates = kMaxElements;
  bool best_class_only = false;  ///< A box competes for one class, and not for each.
  int64_t images = 1;            ///< How often it is applied, which bounds the graph together with the classes.
};

struct Survivors {
  Value rows;   ///< [limit, 6]: a DetectionRow for each, best first, and then zeros.
  Value count;  ///< f32 [1]
};

/// For one image: corners [n, 1 or classes, 4] and scores [n, classes]. A row's class is a column of the scores.
Survivors suppress(const Suppressor& suppressor, const Value& boxes, const Value& scores);

/// Booleans [length]: true for the first `count` [1].
Value first_of(int64_t length, const Value& count);

}  // namespace anyfer
