#include "passes/regions.hpp"

#include <algorithm>
#include <numeric>
#include <set>

namespace anyfer {
namespace {

bool slides_a_window(const Step& step) { return step.as<Conv>() || step.as<Pool>(); }

bool copies_images(const Step& step) {
  const auto* program = step.as<Pointwise>();
  return program && program->is_copy() && step.output.shape().size() >= 4;
}

/// The operand as [batch, channels, height, width], if strides can express that. Its last axes are the height and the
/// width, so many before them the channels, and all others the batch.
std::optional<Operand> as_image(const Operand& operand, int channel_axes) {
  const auto first = operand.shape().begin(), height = operand.shape().end() - 2, channels = height - channel_axes;
  const std::optional<View> view = operand.view.reshaped(
      {element_count({first, channels}), element_count({channels, height}), height[0], height[1]});
  return view ? std::optional(Operand{operand.dtype, *view, operand.storage}) : std::nullopt;
}

/// The image that a step reads, if it may close a region.
std::optional<Operand> closing_image(const Step& step) {
  const auto* mean = step.as<Expectation>();
  if (step.inputs.size() != 1 || !(mean || step.as<Quantise>() || step.as<Pointwise>())) return {};
  const int rank = static_cast<int>(step.inputs[0].shape().size());
  if (rank < (mean ? 5 : 4) || (mean && mean->axis != rank - 3)) return {};
  return as_image(step.inputs[0], mean ? 2 : 1);
}

/// By how many channels `other` lies after `image`, if the two are channels of the same pixels.
std::optional<int64_t> channel_distance(const Operand& image, const Operand& other) {
  const View &a = image.view, &b = other.view;
  if (image.storage == other.storage && a == b) return 0;
  if (image.storage != other.storage || !a.is_contiguous_along(1) || !b.is_contiguous_along(1)) return {};
  const int64_t distance = b.offset - a.offset;
  const int64_t span = std::max(a.shape[1], distance + b.shape[1]) - std::min<int64_t>(distance, 0);
  for (const int axis : {0, 2, 3}) {
    if (a.shape[axis] != b.shape[axis]) return {};
    if (a.shape[axis] > 1 && (a.strides[axis] != b.strides[axis] || a.strides[axis] < span)) return {};
  }
  return distance;
}

/// A region as it grows.
class Growth {
 public:
  Growth(const Schedule& schedule, const std::vector<std::vector<int>>& readers)
      : schedule_(schedule), readers_(readers) {}

  /// Fails if the step cannot be a part, or reads one in another shape than it was written in.
  bool add(int member) {
    const Step& step = schedule_.steps[member];
    const std::optional<Operand> image = closing_image(step);
    const bool may_open = (step.as<Quantise>() && step.output.shape().size() == 4) || copies_images(step);
    if (is_closed() || !(slides_a_window(step) || (parts_.empty() ? may_open : image.has_value()))) return false;
    if (!parts_.empty() && step.precision != parts_[0].precision) return false;
    if (parts_.size() == 1 && copies_images(parts_[0]) && !see_copy_as_input_of(step)) return false;
    Step part = step;
    for (const Operand& input : image ? std::span(&*image, 1) : std::span(step.inputs)) {
      for (const int writer : schedule_.after[member]) {
        if (!has(writer)) continue;
        const Operand& written = parts_[std::ranges::lower_bound(members_, writer) - members_.begin()].output;
        if (written.storage == input.storage && !channel_distance(input, written)) return false;
      }
      part.pieces.push_back(pieces_of(input));
    }
    members_.push_back(member);
    parts_.push_back(std::move(part));
    return true;
  }

  /// The earliest step outside that waits for a member.
  std::optional<int> next() const {
    std::optional<int> earliest;
    for (const int member : members_) {
      for (const int reader : readers_[member]) {
        if (!has(reader)) earliest = std::min(earliest.value_or(reader), reader);
      }
    }
    return earliest;
  }

  /// Nothing if the results that others read are not one operand, or one and a side output.
  std::optional<Region> region() const {
    std::vector<int> escaping;
    for (int part = 0; part < std::ssize(parts_); ++part) {
      if (escapes(part)) escaping.push_back(part);
    }
    if (is_closed() && escaping.size() > 1) return {};
    std::ranges::sort(escaping, {}, [&](int part) { return parts_[part].output.view.offset; });
    std::optional<Operand> output = joined_outputs(escaping);
    const bool has_side_output = !output && parts_.size() == 2;
    if (has_side_output) output = parts_[1].output, escaping = {1};
    if (!output) return {};
    Step whole{parts_.back().op, inputs_, *output, parts_[0].precision, parts_[0].layer, {}, parts_, escaping};
    whole.has_side_output = has_side_output;
    for (const Step& part : parts_)
      whole.fused_layers.insert(whole.fused_layers.end(), part.fused_layers.begin(), part.fused_layers.end());
    return Region{members_, std::move(whole)};
  }

 private:
  bool is_closed() const { return parts_.size() > 1 && (!slides_a_window(parts_.back()) || copies_images(parts_[0])); }

  std::optional<Operand> joined_outputs(std::span<const int> parts) const {
    Operand output = parts_[parts[0]].output;
    for (const int part : parts.subspan(1)) {
      if (channel_distance(output, parts_[part].output) != output.shape()[1]) return {};
      output.view.shape[1] += parts_[part].output.shape()[1];
      output.view.strides[1] = 1;
    }
    return output;
  }

  /// A copy may have more axes than an image, such as those along which it repeats pixels.
  bool see_copy_as_input_of(const Step& reader) {
    if (!reader.as<Conv>()) return false;
    View& written = parts_[0].output.view;
    Shape shape = reader.inputs[0].shape();
    shape[1] = element_count(written.shape) / (shape[0] * shape[2] * shape[3]);
    const auto view = element_count(shape) == element_count(written.shape) ? written.reshaped(shape) : std::nullopt;
    if (view) written = *view;
    return view.has_value();
  }

  bool has(int step) const { return std::ranges::binary_search(members_, step); }

  bool escapes(int part) const {
    return !read_parts_.contains(part) ||
           schedule_.storages[parts_[part].output.storage].kind != Storage::Kind::arena ||
           !std::ranges::all_of(readers_[members_[part]], [&](int reader) { return has(reader); });
  }

  /// Channels that neither a part nor an input has become a new input.
  std::vector<Piece> pieces_of(const Operand& operand) {
    std::vector<Piece> pieces;
    const int64_t channels = operand.shape()[1];
    for (int64_t at = 0; at < channels; at += pieces.back().channels) {
      std::optional<Piece> found;
      int64_t next_known = channels;
      const auto consider = [&](const Operand& known, bool is_input, int index) {
        const std::optional<int64_t> start = channel_distance(operand, known);
        if (!start || found) return;
        const int64_t end = std::min(*start + known.shape()[1], channels);
        if (*start > at) next_known = std::min(next_known, *start);
        if (*start <= at && at < end) found = {is_input, index, at - *start, end - at};
      };
      for (int index = 0; index < std::ssize(parts_); ++index) consider(parts_[index].output, false, index);
      for (int index = 0; index < std::ssize(inputs_); ++index) consider(inputs_[index], true, index);
      pieces.push_back(found.value_or(Piece{true, static_cast<int>(inputs_.size()), 0, next_known - at}));
      if (!found) inputs_.push_back({operand.dtype, operand.view.sliced(1, at, next_known - at), operand.storage});
      if (!pieces.back().is_input) read_parts_.insert(pieces.back().index);
    }
    return pieces;
  }

  const Schedule& schedule_;
  const std::vector<std::vector<int>>& readers_;
  std::vector<int> members_;
  std::vector<Step> parts_;
  std::vector<Operand> inputs_;
  std::set<int> read_parts_;
};

}  // namespace

std::vector<std::vector<int>> find_readers(const Schedule& schedule) {
  std::vector<std::vector<int>> readers(schedule.steps.size());
  for (size_t step = 0; step < readers.size(); ++step) {
    for (const int writer : schedule.after[step]) readers[writer].push_back(static_cast<int>(step));
  }
  return readers;
}

std::vector<Region> regions_from(const Schedule& schedule, const std::vector<std::vector<int>>& readers, int first,
                                 int longest) {
  std::vector<Region> regions;
  if (std::optional<Region> pair = longest < 2 ? std::nullopt : pair_from(schedule, readers, first))
    regions.push_back(std::move(*pair));
  Growth growth(schedule, readers);
  if (longest < 2 || !growth.add(first)) return regions;
  regions.reserve(longest);
  for (int length = 2; length <= longest; ++length) {
    const std::optional<int> next = growth.next();
    if (!next || !growth.add(*next)) break;
    if (std::optional<Region> region = growth.region()) regions.push_back(std::move(*region));
  }
  std::ranges::reverse(regions);
  return regions;
}

std::vector<int> merge_regions(Schedule& schedule, const std::vector<Region>& regions) {
  std::vector<int> owners(schedule.steps.size());  // The step in whose place each one runs.
  std::iota(owners.begin(), owners.end(), 0);
  if (regions.empty()) return owners;
  for (const Region& region : regions) {
    for (const int member : region.members) owners[member] = region.members.back();
    schedule.steps[region.members.back()] = region.step;
  }
  std::vector<int> kept, numbers(owners.size());
  std::vector<std::set<int>> waits(owners.size());
  std::vector<Step> steps;
  steps.reserve(owners.size());
  std::vector<std::vector<int>> after;
  for (int step = 0; step < std::ssize(owners); ++step) {
    for (const int earlier : schedule.after[step]) {
      if (owners[earlier] != owners[step]) waits[owners[step]].insert(numbers[owners[earlier]]);
    }
    if (owners[step] != step) continue;
    numbers[step] = static_cast<int>(kept.size());
    kept.push_back(step);
    steps.push_back(std::move(schedule.steps[step]));
    after.emplace_back(waits[step].begin(), waits[step].end());
  }
  schedule.steps = std::move(steps);
  schedule.after = std::move(after);
  return kept;
}

}  // namespace anyfer
