#include "passes/padded_channels.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/error.hpp"
#include "graph/builder.hpp"
#include "passes/rewrite.hpp"

namespace anyfer {
namespace {

constexpr int kMostVisits = 128;  ///< Of one search, which keeps the pass linear.

bool is_finite(const Tensor& numbers) {
  return std::ranges::all_of(numbers.to_floats(), [](float number) { return std::isfinite(number); });
}

/// Whether all its channels are a convolution's results, or what channelwise steps made of such and of finite
/// constants.
bool has_finite_channels(const Value& x, int& visits) {
  if (x.constant()) return is_finite(*x.constant());
  if (--visits < 0) return false;
  if (const auto* conv = x.as<Conv>())
    return is_finite(conv->bias) && (conv->residual == Residual::none || has_finite_channels(x->inputs[1], visits));
  return (x.as<Concat>() || x.as<Slice>() || x.as<Broadcast>() || is_channelwise(x)) &&
         std::ranges::all_of(x->inputs, [&](const Value& part) { return has_finite_channels(part, visits); });
}

/// Of ShuffleNet's channel shuffle, which transposes [groups, channels / groups]. Zero for anything else.
int64_t shuffled_groups(const Value& x) {
  const auto* turn = x.as<Reshape>() && x.rank() == 4 ? x->inputs[0].as<Transpose>() : nullptr;
  if (!turn || turn->permutation != AxisOrder{0, 2, 1, 3, 4}) return 0;
  const Value& grouped = x->inputs[0]->inputs[0];
  const Shape &shape = x.shape(), &split = grouped.shape();
  const bool splits_channels = grouped.as<Reshape>() && grouped->inputs[0].shape() == shape &&
                               split == Shape{shape[0], split[1], shape[1] / split[1], shape[2], shape[3]};
  return splits_channels ? split[1] : 0;
}

bool gathers_channels(const Value& x) {
  return x.as<Gather>() && x.as<Gather>()->axis == 1 && x->inputs[1].constant() &&
         x->inputs[1].shape()[1] == x->inputs[1].type().count();
}

/// Whether it moves channels other than in whole vectors.
bool is_ragged(const Value& x, int& visits) {
  if (--visits < 0) return false;
  if (const auto* part = x.as<Slice>(); part && part->axis == 1 && part->step == 1)
    return !fills_vectors(part->start) || !fills_vectors(part->length) || is_ragged(x->inputs[0], visits);
  if (x.as<Concat>() && x.as<Concat>()->axis == 1) {
    return std::ranges::any_of(
        x->inputs, [&](const Value& part) { return !fills_vectors(part.shape()[1]) || is_ragged(part, visits); });
  }
  return shuffled_groups(x) > 0 || gathers_channels(x);
}

bool is_ragged(const Value& x) {
  int visits = kMostVisits;
  return is_ragged(x, visits);
}

/// A channel of the image that is being traced, and which it is of the value at hand.
struct Traced {
  int64_t own, channel;
};

struct Source {
  Value image;
  std::vector<Traced> channels;
};

/// Follows channels back to the images that compute them.
void trace(const Value& x, std::vector<Traced> channels, std::vector<Source>& sources, int& visits) {
  if (channels.empty()) return;
  if (--visits < 0 || !is_ragged(x)) {
    auto known = std::ranges::find(sources, x, &Source::image);
    if (known == sources.end()) known = sources.insert(known, {x});
    known->channels.insert(known->channels.end(), channels.begin(), channels.end());
    return;
  }
  if (x.as<Concat>()) {
    for (int64_t start = 0; const Value& part : x->inputs) {
      std::vector<Traced> inside;
      for (const auto [own, channel] : channels) {
        if (channel >= start && channel < start + part.shape()[1]) inside.push_back({own, channel - start});
      }
      trace(part, std::move(inside), sources, visits);
      start += part.shape()[1];
    }
    return;
  }
  const int64_t groups = shuffled_groups(x);
  const Value& before = groups > 0 ? x->inputs[0]->inputs[0]->inputs[0] : x->inputs[0];
  const int64_t count = before.shape()[1];
  for (auto& [own, channel] : channels) {
    if (groups > 0) {
      channel = channel % groups * (count / groups) + channel / groups;
    } else if (x.as<Slice>()) {
      channel += x.as<Slice>()->start;
    } else {
      const int64_t index = x->inputs[1].constant()->values<int64_t>()[channel];
      channel = std::clamp<int64_t>(index < 0 ? index + count : index, 0, count - 1);
    }
  }
  trace(before, std::move(channels), sources, visits);
}

}  // namespace

bool is_channelwise(const Value& value) {
  using enum ScalarOp;
  if (value.rank() < 2 || value->inputs.empty()) return false;
  if (value.as<Pointwise>()) {
    return std::ranges::any_of(std::array{add, sub, mul, min, max, sigmoid, silu, gelu, hard_swish, tanh},
                               [&](ScalarOp op) { return is_op(value, op); });
  }
  const Shape& input = value->inputs[0].shape();
  if (input.size() < 2 || input[0] != value.shape()[0] || input[1] != value.shape()[1]) return false;
  if (const auto* op = value.as<Reduce>()) return op->kind == Reduce::Kind::mean || op->kind == Reduce::Kind::max;
  if (const auto* op = value.as<Interpolate>()) return op->axis > 1;
  return value.as<Pool>() || value.as<Reshape>() || (value.as<Broadcast>() && input.size() == value.shape().size());
}

Padded Padded::first_of(Value whole, int64_t count) {
  Padded padded{std::move(whole), std::vector<int64_t>(count)};
  std::iota(padded.places.begin(), padded.places.end(), 0);
  return padded;
}

Value Padded::select(const Value& other) const {
  constexpr size_t kMostRuns = 8;  // Each is a copy, if no later layer takes the spare channels.
  std::vector<Value> runs;
  for (auto first = places.begin(), end = first; first != places.end() && runs.size() <= kMostRuns; first = end) {
    for (end = first + 1; end != places.end() && *end == end[-1] + 1;) ++end;
    runs.push_back(slice(other, 1, *first, end - first));
  }
  if (runs.size() <= kMostRuns) return concat(runs, 1);
  Shape shape(other.rank(), 1);
  shape[1] = std::ssize(places);
  return make_node(Gather{1}, {other, constant(Tensor::from_ints(shape, places))});
}

Tensor Padded::spread(const Tensor& numbers, int axis) const {
  TensorType type = numbers.type();
  type.shape[axis] = whole.shape()[1];
  const auto fill = [type, axis, at = places](InputTensors sources) {
    Tensor spread(type);
    const int64_t run = element_count({type.shape.begin() + axis + 1, type.shape.end()});
    const float* from = sources[0].values<float>().data();
    for (int64_t first = 0; first < spread.count(); first += type.shape[axis] * run) {
      for (const int64_t place : at)
        std::copy_n(std::exchange(from, from + run), run, &spread.values<float>()[first + place * run]);
    }
    return spread;
  };
  return Tensor::deferred(type, text("spread along {} to {}", axis, to_string(places)), {numbers}, fill);
}

std::optional<Padded> find_padded(const Value& image) {
  if (image.as<Reshape>() && is_channelwise(image) && shuffled_groups(image) == 0) {
    std::optional<Padded> padded = find_padded(image->inputs[0]);
    if (!padded) return {};
    Shape shape = image.shape();
    shape[1] = padded->whole.shape()[1];
    padded->whole = reshape(padded->whole, shape);
    return padded;
  }
  if (!is_ragged(image) || image.type().count() == 0) return {};
  const int64_t count = image.shape()[1];
  std::vector<Traced> all(count);
  for (int64_t i = 0; i < count; ++i) all[i] = {i, i};
  std::vector<Source> sources;
  int visits = kMostVisits;
  trace(image, std::move(all), sources, visits);

  Padded padded{{}, std::vector<int64_t>(count), sources.size() > 1};
  std::vector<Value> parts;
  int64_t start = 0;
  for (auto& [source, channels] : sources) {
    std::ranges::sort(channels, {}, &Traced::channel);
    const int64_t first = channels[0].channel / kVectorChannels * kVectorChannels;
    const int64_t length = round_up(channels.back().channel + 1, kVectorChannels) - first;
    visits = kMostVisits;
    if (!fills_vectors(source.shape()[1]) ||
        std::ranges::adjacent_find(channels, {}, &Traced::channel) != channels.end() ||
        (length > std::ssize(channels) && !has_finite_channels(source, visits)))
      return {};
    for (const auto [own, channel] : channels) padded.places[own] = start + channel - first;
    parts.push_back(slice(source, 1, first, length));
    start += length;
  }
  if (start > 2 * (count + kVectorChannels * std::ssize(sources))) return {};  // Copies would cost less.
  padded.whole = concat(parts, 1);
  return padded;
}

}  // namespace anyfer
