#pragma once

// Reading an image between its pixels, at coordinates that are computed as the model runs.

#include "operators/call.hpp"

namespace anyfer {

/// One term of an interpolation. The two broadcast together, with one element for each place that is sampled.
struct Tap {
  Value index;   ///< i64, inside the axis.
  Value weight;  ///< f32
};

enum class Filter : uint8_t { nearest, linear, cubic };

/// What lies beyond the ends of an axis. A mirror stands on the outermost pixel's centre, or on its edge.
enum class Beyond : uint8_t { zeros, border, mirror_on_centre, mirror_on_edge };

/// The taps that read an axis at `coordinate`, where pixel i lies at i.
std::vector<Tap> taps_at(const Value& coordinate, int64_t length, Filter filter, Beyond beyond);

/// The taps into two axes that are merged into one.
std::vector<Tap> merge_taps(const std::vector<Tap>& outer, const std::vector<Tap>& inner, int64_t inner_length);

/// [N, C, spatial...] as [N, pixels, C].
Value pixel_table(const Value& x);

/// Combines, with `op`, each tap's weight times its row of `table` [N, rows, C]. The result is [N, places, C], where
/// the taps hold N times `places` elements.
Value sample(const Value& table, const std::vector<Tap>& taps, ScalarOp op = ScalarOp::add);

}  // namespace anyfer
