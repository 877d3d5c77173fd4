#include "backends/vulkan/offers/conv/tiling.hpp"

#include <algorithm>
#include <map>

namespace anyfer::vulkan {
namespace {

constexpr int kWinogradPlaces = 16;
/// Where channels are planes, a narrower tile uses too little of each cache line.
constexpr int kPlanarWidth = 16;
/// What a thread keeps for loading the next chunk.
constexpr int kChunkRegisters = 12;
/// A group that takes no more shared memory than this leaves room for several others beside it.
constexpr int kModestBytes = 16 << 10;
/// Of f16 products summed as f16. Longer sums lose more than storing the result does.
constexpr int kPackedSteps = 4;
/// Which axes of the window lie along the depth. That fills the vectors of a layer with few channels, and needs no
/// halo.
enum class Folding : uint8_t { none, x, both };

/// How a group's threads are laid over its tile: `down` by `across` each, in `rows` by `columns` by `slices`.
struct Team {
  int down, across, rows, columns, slices;
};

int largest_divisor(int of, int at_most) {
  int divisor = std::max(1, std::min(of, at_most));
  while (of % divisor != 0) --divisor;
  return divisor;
}

/// With a tile of one output. The span is 64 bits wide until it is known to be small.
std::optional<TileAxis> axis_of(const Slide& slide, bool is_folded) {
  const int64_t reach = is_folded ? 0 : int64_t{slide.size - 1} * slide.dilation;
  if (reach > 256) return std::nullopt;
  return TileAxis{.outputs = 1,
                  .taps = is_folded ? 1 : slide.size,
                  .folded = is_folded ? slide.size : 1,
                  .planes = static_cast<int>(std::min<int64_t>(slide.stride, reach + 1)),
                  .span = static_cast<int>(1 + reach / slide.stride)};
}

class Search {
 public:
  Search(const Sliding& conv, Method method, const Limits& limits)
      : conv_(conv), method_(method), limits_(limits), has_matrices_(method.arithmetic == Arithmetic::matrices) {}

  void try_folding(Folding folding) {
    const auto y = axis_of(conv_.y, folding == Folding::both), x = axis_of(conv_.x, folding != Folding::none);
    if (!y || !x) return;
    single_ = {.conv = conv_, .y = *y, .x = *x};
    shapes_.clear();
    for (const Team& team : has_matrices_ ? matrix_teams() : method_.broadcasts ? broadcast_teams() : plain_teams())
      try_team(team);
  }

  std::vector<Tiling> found;

 private:
  using Counts = std::initializer_list<int>;

  // A general pipeline is compiled for each size of a group and of a thread's tile, so few of those are tried for it.
  std::vector<Team> matrix_teams() const {
    std::vector<Team> teams;
    for (const int down : {1, 2, 4}) {
      for (const int across : {1, 2, 3, 4, 5}) {
        if (limits_.broadcast_lanes > 0 && (down > 2 || across > 1)) continue;  // Any larger spills.
        if (down * across > 10 || (!limits_.specialises && (down != 2 || across != 2))) continue;
        add_teams(teams, down, across, {1, 2, 4, 8}, {1, 2, 4}, {1, 2, 3, 4, 5, 8, 16});
      }
    }
    return teams;
  }

  std::vector<Team> plain_teams() const {
    std::vector<Team> teams;
    for (const int down : {2, 4, 8}) {
      if (!limits_.specialises && down != 4) continue;
      if (method_.is_winograd) {
        add_teams(teams, down, 1, {1, 2, 4, 8}, {2, 4, 8}, {kWinogradPlaces});
      } else {
        add_teams(teams, down, 1, {2, 4, 8, 16, 32, 64}, {1, 2, 3, 4, 5, 8, 10, 16}, {1, 2, 4, 8, 16});
      }
    }
    return teams;
  }

  /// A lane has 16 sums, as Mesa spills more. With only 8 channels to a pixel, more of the loop is spent on loading it.
  std::vector<Team> broadcast_teams() const {
    const Counts rows{1, 2, 4, 8, 16}, columns{1, 2, 3, 4, 5, 8, 16}, slices{1, 2, 4, 8};
    std::vector<Team> teams;
    add_teams(teams, 1, 2, rows, columns, slices);
    if (limits_.specialises && conv_.group_outputs <= kRun) add_teams(teams, 2, 1, rows, columns, slices);
    return teams;
  }

  void add_teams(std::vector<Team>& teams, int down, int across, Counts rows, Counts columns, Counts slices) const {
    for (const int row_count : rows) {
      for (const int column_count : columns) {
        for (const int slice_count : slices) {
          const int members = row_count * column_count * slice_count;
          if (has_good_size(members)) teams.push_back({down, across, row_count, column_count, slice_count});
        }
      }
    }
  }

  /// A member of a team is a subgroup, or a single thread.
  int threads_of(int members) const {
    return members * (has_matrices_        ? limits_.matrices->subgroup_size
                      : method_.broadcasts ? limits_.broadcast_lanes
                                           : 1);
  }

  bool has_good_size(int members) const {
    if (threads_of(members) > std::min(limits_.threads, 512)) return false;
    const bool has_subgroups = has_matrices_ || method_.broadcasts;
    if (!limits_.specialises) return members == (has_subgroups ? 4 : 64);
    return has_subgroups ? members >= 2 && members <= (has_matrices_ ? 16 : 32) : members >= 64 && members % 32 == 0;
  }

  /// A unit has 64K registers, and deals them out to 256 threads at a time.
  int registers_for(const Tiling& tiling) const {
    // Intel's lanes share a fixed file, so those of a narrower subgroup have more.
    if (limits_.broadcast_lanes > 0) return limits_.registers * limits_.broadcast_lanes / threads_of(1);
    return std::min(limits_.registers, tiling.threads > 256 ? 128 : 256);
  }

  /// The tile of `slots` that covers the image with the fewest tiles, then with the smallest patch, and then the
  /// widest.
  const std::optional<TiledConv>& shape_for(int slots) {
    const auto [entry, is_new] = shapes_.try_emplace(slots);
    std::optional<TiledConv>& best = entry->second;
    if (!is_new) return best;
    const int side = method_.is_winograd ? 2 : 1, halo = single_.x.span - 1;
    const int height = ceil_div(conv_.y.outputs, side), width = ceil_div(conv_.x.outputs, side);
    const auto cost = [](const TiledConv& tile) {
      return std::pair(int64_t{tile.y.tiles} * tile.x.tiles, tile.y.span * tile.x.span);
    };
    const int narrowest = conv_.source.channel_stride == 1 ? 1 : std::min({slots, width, kPlanarWidth});
    for (int across = narrowest; across <= std::min(slots, width); ++across) {
      TiledConv tile = single_;
      // The rows of a matrix are evenly spaced in the patch, so one that runs into the next row runs over the halo.
      tile.row_slots = has_matrices_ && across % limits_.matrices->m != 0 ? across + halo : across;
      const int down = std::min(height, (slots - across) / tile.row_slots + 1);
      tile.slots = slots;
      tile.y.outputs = side * down, tile.y.tiles = ceil_div(height, down), tile.y.span += down - 1;
      tile.x.outputs = side * across, tile.x.tiles = ceil_div(width, across), tile.x.span += across - 1;
      if (!best || cost(tile) <= cost(*best)) best = tile;
    }
    return best;
  }

  void try_team(const Team& team) {
    const int unit_rows = has_matrices_ ? limits_.matrices->m : threads_of(1),
              unit_columns = has_matrices_ ? limits_.matrices->n : kRun;
    Tiling tiling{.method = method_,
                  .params = *shape_for(team.rows * team.down * unit_rows),
                  .threads = threads_of(team.rows * team.columns * team.slices),
                  .down = team.down,
                  .across = team.across};
    if (tiling.least_registers(limits_) > registers_for(tiling)) return;
    TiledConv& params = tiling.params;
    params.columns = team.columns * team.across * unit_columns;
    params.column_tiles = ceil_div(conv_.group_outputs, params.columns);
    params.slices = team.slices;
    const bool is_wasteful = params.columns >= 2 * round_up(conv_.group_outputs, 2 * kRun);
    if ((is_wasteful && limits_.specialises) || params.columns > 4 * tiling.threads) return;

    int last_chunk = 0;
    for (const int bytes : {kModestBytes, limits_.shared_bytes}) {
      if (!fit_into(tiling, bytes / kVectorBytes) || params.chunk == last_chunk) continue;
      last_chunk = params.chunk;
      if (params.chunks > 1 && tiling.threads > 256 &&
          tiling.least_registers(limits_) + kChunkRegisters > registers_for(tiling))
        continue;
      choose_batches(tiling);
      tiling.estimated_us = estimate_us(tiling, limits_);
      found.push_back(tiling);
    }
  }

  /// Cuts the depth into as few chunks as fit, and sets the size of the shared memory.
  bool fit_into(Tiling& tiling, int room) const {
    TiledConv& params = tiling.params;
    const int64_t depth = int64_t{conv_.group_inputs} * params.y.folded * params.x.folded;
    const int64_t vectors = ceil_div(depth, method_.vector_length());
    const int unit = method_.is_winograd ? 2 : step_vectors(method_, limits_) * params.slices;
    if (params.slices > 1 && vectors < unit) return false;

    // A matrix's spare rows may read beyond the patch. The biases and scales of conv_matrix lie after all else.
    const int last_slot = (params.slots - 1) / params.row_slots * params.x.span + (params.slots - 1) % params.row_slots;
    const int last_output = (params.y.outputs - 1) * params.x.span + params.x.outputs - 1;
    const int pixels = tiling.patch_pixels() + (has_matrices_ ? std::max(0, last_slot - last_output) : 0);
    const int biases = has_matrices_ ? params.columns / 4 * (conv_.roundings.source.scale != 0 ? 2 : 1) : 0;
    if (method_.broadcasts) room -= kMostBroadcastSteps * sizeof(int) / kVectorBytes;
    int most_units = ((room - biases) / pixels - 1) / unit;
    if (method_.broadcasts)
      most_units = std::min<int64_t>(most_units, kMostBroadcastSteps / (int64_t{params.y.taps} * params.x.taps));
    if (most_units < 1) return false;
    params.chunks = ceil_div(vectors, most_units * unit);
    params.chunk = round_up(ceil_div(vectors, params.chunks), unit);
    params.pitch = params.chunk | 1;  // Odd, so that neighbouring pixels lie in different banks.

    if (method_.broadcasts) {
      if (tiling.steps(limits_) == 1 && params.chunks * params.slices > 1) return false;  // It would hardly multiply.
      tiling.shared_vectors =
          std::max(pixels * params.pitch, (params.slices - 1) * params.slots * (params.columns / 4 + 1));
      return tiling.shared_vectors <= room;
    }
    const int sum_vectors = params.slices * params.slots * (params.columns / 4 + 1);
    tiling.pixels_at_once =
        has_matrices_ ? tiling.down : largest_divisor(tiling.down, room / (sum_vectors / tiling.down));
    if (!has_matrices_ && !limits_.specialises) tiling.pixels_at_once = 2;
    tiling.shared_vectors = std::max(pixels * params.pitch, sum_vectors / tiling.down * tiling.pixels_at_once) + biases;
    return tiling.shared_vectors <= room;
  }

  /// How much a thread has in flight, within the registers that its sums leave.
  void choose_batches(Tiling& tiling) const {
    // Winograd's products, and a first layer's of raw pixels, are large and mostly cancel, so f16 sums only one step.
    if (method_.arithmetic == Arithmetic::packed && !method_.is_winograd && conv_.group_inputs >= kRun)
      tiling.steps_at_once = kPackedSteps;
    if (!limits_.specialises) return;
    const int chunk = tiling.params.chunk;
    const int loads = tiling.takes_pixels() ? chunk : ceil_div(tiling.patch_pixels() * chunk, tiling.threads);
    const bool has_few_registers = limits_.broadcast_lanes > 0;
    const int most_loads = has_few_registers         ? (conv_.source.is_vector && !has_matrices_ ? 3 : 1)
                           : !conv_.source.is_vector ? 4
                           : has_matrices_
                               ? std::clamp((registers_for(tiling) - tiling.least_registers(limits_)) / 6, 1, 12)
                               : 6;
    tiling.loads_at_once = ceil_div(loads, ceil_div(loads, most_loads));
    if (!has_matrices_ || has_few_registers) return;

    const int spare_registers =
        std::min(registers_for(tiling) - tiling.least_registers(limits_) - 4 * tiling.loads_at_once, 72);
    const int step_registers = tiling.across * limits_.matrices->lane_elements / 2;
    tiling.steps_at_once = largest_divisor(tiling.steps(limits_), 1 + spare_registers / step_registers);
  }

  const Sliding& conv_;
  Method method_;
  const Limits& limits_;
  bool has_matrices_;
  TiledConv single_;  // A tile of one output.
  std::map<int, std::optional<TiledConv>> shapes_;
};

}  // namespace

int64_t Tiling::groups() const {
  return int64_t{params.conv.images} * params.y.tiles * params.x.tiles * params.conv.groups * params.column_tiles;
}

int Tiling::patch_pixels() const {
  if (method.is_winograd) return kWinogradPlaces * params.slots;
  return params.y.planes * params.y.span * params.x.planes * params.x.span;
}

int Tiling::least_registers(const Limits& limits) const {
  constexpr int kForAddresses = 28;
  if (method.broadcasts) {
    // An f16 takes half a register. A step has its inputs and its weights twice, as loaded and
    // as unpacked.
    const int sums = down * across * kRun, parts = method.arithmetic != Arithmetic::packed ? 0 : sums / 2;
    return sums + parts +
           (method.arithmetic == Arithmetic::halves ? 10 : 6) * (down + static_cast<int>(ceil_div(across, 2))) + 12;
  }
  // For each pixel eight sums, the inputs and the packed sums or the widened inputs; and a step's weights.
  if (method.arithmetic != Arithmetic::matrices) return down * (method.is_half() ? 16 : 12) + 32 + kForAddresses;
  const MatrixShape& shape = *limits.matrices;
  return down * across * shape.m * shape.n / shape.subgroup_size + (down + across) * shape.lane_elements / 2 +
         kForAddresses;
}

bool Tiling::takes_pixels() const {
  return params.conv.source.channel_stride != 1 || params.y.folded * params.x.folded > 1;
}

int Tiling::steps(const Limits& limits) const {
  if (method.is_winograd) return params.chunk;
  return params.y.taps * params.x.taps * params.chunk / (step_vectors(method, limits) * params.slices);
}

int step_vectors(Method method, const Limits& limits) {
  return method.arithmetic == Arithmetic::matrices ? limits.matrices->k / method.vector_length() : 1;
}

std::vector<Tiling> tilings_of(const Sliding& conv, Method method, const Limits& limits) {
  Search search(conv, method, limits);
  search.try_folding(Folding::none);
  if (!method.is_winograd && (conv.group_inputs < 2 * kRun || search.found.empty())) {
    if (conv.x.size > 1 && conv.y.size > 1) search.try_folding(Folding::x);
    if (conv.x.size > 1 || conv.y.size > 1) search.try_folding(Folding::both);
  }
  std::ranges::stable_sort(search.found, {}, &Tiling::estimated_us);
  return std::move(search.found);
}

}  // namespace anyfer::vulkan
