#pragma once

// Finds an image's channels in one whose channels fill vectors, through the slices, joins and shuffles between the two.

#include <optional>
#include <vector>

#include "passes/natural_views.hpp"

namespace anyfer {

inline bool fills_vectors(int64_t channels) { return channels % kVectorChannels == 0; }

/// An image in whole vectors, and the places of another's channels in it. Its other channels are spare, and finite.
struct Padded {
  Value whole;
  std::vector<int64_t> places;
  bool is_joined = false;  ///< Whether `whole` is a new Concat.

  /// With the places from 0 on.
  static Padded first_of(Value whole, int64_t count);

  /// The same channels of another value that has as many as `whole`.
  Value select(const Value& other) const;
  /// A constant with the channels along `axis` at these places, and zeros between them.
  Tensor spread(const Tensor& numbers, int axis) const;
};

/// Nothing if the image is in whole vectors as it stands, or no spare channels are at hand.
std::optional<Padded> find_padded(const Value& image);

/// Whether it works on each channel of its first input alone, and keeps finite numbers finite.
bool is_channelwise(const Value& value);

}  // namespace anyfer
