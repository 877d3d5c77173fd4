#include <algorithm>
#include <map>
#include <set>

#include "backends/cuda/offers/operands.hpp"
#include "backends/cuda/offers/tile_chain/layout.hpp"
#include "core/error.hpp"

namespace anyfer::cuda {
namespace {

constexpr int kMostTeams = 8, kMostBlocks = 4;

ChainFunction function_of(const CompiledChain& compiled, const Limits& limits) {
  if (limits.has_wgmma()) return {64, compiled.wgmma_registers};
  return {compiled.mma_rows, compiled.mma_registers};
}

/// Lengths that cut a side into nearly equal pieces.
std::set<int> tile_sides(int64_t side, int multiple) {
  std::set<int> sides;
  for (const int most : {2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, 28, 32})
    sides.insert(static_cast<int>(round_up(ceil_div(side, ceil_div(side, most)), multiple)));
  return sides;
}

/// Those near a square that neither leave most multiprocessors idle, nor are needlessly small.
std::vector<Pixel> tiles_worth_trying(const ChainLayers& chain, const Limits& limits) {
  const Shape& shape = chain.region->output.shape();
  const ChainTensor& first = chain.tensors[0];
  const int64_t share = ceil_div(shape[0] * shape[2] * shape[3], limits.multiprocessors);
  const int64_t fewest = std::min<int64_t>(share / 2, 24), most = std::max<int64_t>(2 * share, 16);
  const std::set<int> widths = tile_sides(shape[3], first.is_thin && first.x.scale % kChainThinRun != 0 ? 2 : 1);
  std::vector<Pixel> tiles;
  for (const int height : tile_sides(shape[2], 1)) {
    for (const int width : widths) {
      const bool is_squarish =
          (width >= height || width == *widths.rbegin()) && (2 * width <= 5 * height || height == shape[2]);
      const bool is_largest = width >= shape[3] && height == shape[2];
      if (is_squarish && (height * width >= fewest || is_largest) && height * width <= most)
        tiles.push_back({1, height, width});
    }
  }
  return tiles;
}

/// Gives a multiprocessor as many teams as it has room and tiles for. Fails if not one fits.
bool fill_multiprocessors(ChainChoice& choice, int64_t constant_bytes, const Limits& limits) {
  const int tiles = choice.tiling.tiles.count(), own_tiles = ceil_div(tiles, limits.multiprocessors);
  const int warps = std::min(kMultiprocessorRegisters / 4 / (choice.function.registers * kWarpThreads) * 4,
                             limits.multiprocessor_threads / kWarpThreads);
  const int most = std::min({warps / choice.team_warps, own_tiles, kMostTeams});
  for (int blocks = 1; blocks <= std::min(most, kMostBlocks); ++blocks) {
    const int room = std::min(limits.multiprocessor_shared_bytes / blocks - kReservedSharedBytes, limits.shared_bytes);
    const int teams = std::min<int64_t>((room - constant_bytes) / choice.tiling.team_bytes, most / blocks);
    if (teams * blocks > choice.teams * choice.neighbours) choice.teams = teams, choice.neighbours = blocks;
  }
  if (choice.teams == 0) return false;
  choice.blocks = std::min(tiles, limits.multiprocessors * choice.neighbours);
  choice.shared_bytes = static_cast<int>(constant_bytes) + choice.teams * choice.tiling.team_bytes;
  return true;
}

/// The cheapest few for each size of team.
class Shortlist {
 public:
  void add(const ChainChoice& choice) {
    constexpr size_t kMost = 3;
    std::vector<ChainChoice>& kind = kinds_[choice.team_warps];
    if (kind.size() == kMost && choice.estimated_us >= kind.back().estimated_us) return;
    if (kind.size() == kMost) kind.pop_back();
    kind.insert(std::ranges::upper_bound(kind, choice.estimated_us, {}, &ChainChoice::estimated_us), choice);
  }

  std::vector<ChainChoice> all() const {
    std::vector<ChainChoice> choices;
    for (const auto& [key, kind] : kinds_) choices.insert(choices.end(), kind.begin(), kind.end());
    std::ranges::stable_sort(choices, {}, &ChainChoice::estimated_us);
    return choices;
  }

 private:
  std::map<int, std::vector<ChainChoice>> kinds_;
};

void add_choices(Shortlist& shortlist, const ChainLayers& chain, const ChainTiling& tiling, const Limits& limits) {
  const ChainFunction function = function_of(*chain.compiled, limits);
  const int64_t constant_bytes = chain_constant_bytes(chain, tiling, function.item_rows);
  for (const int warps : {4, 8, 12, 16}) {
    ChainChoice choice{tiling, function, warps};
    if (widest_load(chain, tiling) > warps * kWarpThreads || !fill_multiprocessors(choice, constant_bytes, limits))
      continue;
    choice.estimated_us = estimate_us(chain, choice, limits);
    shortlist.add(choice);
  }
}

Binder binder_of(const ChainLayers& chain, const ChainChoice& choice, WeightStore& store) {
  std::string format = chain.compiled->name;
  for (const ChainLayer& layer : chain.layers) {
    if (!layer.conv) continue;
    const Fingerprint weights = layer.conv->weights.fingerprint(), bias = layer.conv->bias.fingerprint();
    format += text(" | {:x}.{:x} {:x}.{:x} {} {}", weights[0], weights[1], bias[0], bias[1],
                   to_string(layer.conv->weights.shape()), layer.conv->x.pad_begin);
    if (chain.is_bytes) {
      const Quantisation& input = layer.conv->integer->input;
      format += text(" {} {} {} {}", input.scale, input.zero_point, layer.form.table_gain, layer.form.table_offset);
    }
    for (const ChainSource& source : layer.sources) format += text(" {}+{}", source.first_input, source.channels);
  }
  const auto weights = store.packed(chain.layers[0].conv->weights, format, [&] { return pack_chain_weights(chain); });
  const ChainProgram program = program_of(chain, choice);
  const auto tables = store.plain(
      Tensor::from_bytes({DType::i32, {std::ssize(program.tables)}}, std::as_bytes(std::span(program.tables))));
  return [weights, tables, params = program.params](const Bindings& bindings) {
    TileChain bound = params;
    bound.weights = weights_in<void>(weights);
    bound.tables = weights_in<void>(tables);
    for (size_t index = 0; index < bindings.inputs.size(); ++index)
      bound.loads[index].image.data = pointer_to(bindings.inputs[index]);
    bind_output(bound.output, bindings);
    return bytes_of(bound);
  };
}

}  // namespace

std::vector<ChainChoice> chain_choices(const ChainLayers& chain, const Limits& limits) {
  if (chain.weight_bytes >= limits.shared_bytes) return {};
  Shortlist shortlist;
  for (const Pixel tile : tiles_worth_trying(chain, limits)) {
    // Strides multiply a patch's sides, which must not overflow before the room is checked.
    const auto is_huge = [&](const ChainTensor& tensor) {
      return tensor.is_kept() &&
             int64_t{chain.element_bytes()} * tensor.y.length(tile.y) * tensor.x.length(tile.x) * tensor.channels >
                 limits.shared_bytes;
    };
    if (std::ranges::none_of(chain.tensors, is_huge)) add_choices(shortlist, chain, {chain, tile}, limits);
  }
  return shortlist.all();
}

RegionOffers offer_tile_chain(const Step& region, const Ending& ending, const Limits& limits) {
  const auto* first = region.parts[0].as<Conv>();
  if (!first || (region.precision != Precision::f16 && !first->integer) || ending.decodes() ||
      !limits.has_tensor_cores())
    return {};
  if (const ChainLayers tried(region, ending); !tried.refusal.empty()) return {{}, tried.refusal};
  // The layers refer to their step, and the body of a region does not outlive this call.
  const auto owned = std::make_shared<const Step>(region);
  const auto chain = std::make_shared<const ChainLayers>(*owned, ending);
  RegionOffers found;
  for (const ChainChoice& choice : chain_choices(*chain, limits)) {
    const std::string module = choice.function.is_wgmma() ? "tile_chain_wgmma" : "tile_chain_mma";
    found.offers.push_back(fitted_offer(
        {module, text("tile_chain_{}", chain->compiled->name), choice.blocks,
         choice.teams * choice.team_warps * kWarpThreads, choice.shared_bytes, offsetof(TileChain, is_backwards)},
        text(" tile={}x{} warps={}x{} blocks={}", choice.tiling.tile.y, choice.tiling.tile.x, choice.teams,
             choice.team_warps, choice.blocks),
        cost_of(*chain, choice, limits),
        [owned, chain, choice](WeightStore& store) { return binder_of(*chain, choice, store); }));
  }
  if (found.offers.empty()) found.refusal = "the weights and a tile do not fit in shared memory";
  return found;
}

}  // namespace anyfer::cuda
