#include "backends/cuda/offers/tile_chain/layout.hpp"

#include <algorithm>

#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/operands.hpp"

namespace anyfer::cuda {
namespace {

constexpr int kBankBytes = 128, kNoPadding = 30;

void pad_rows(ChainPatch& patch, const ChainLayer& reader, int reader_width) {
  patch.row_bytes = round_up(patch.place(0, patch.width), kVectorBytes);
  const int64_t after_row = patch.place(0, reader_width * static_cast<int>(reader.x.stride));
  for (int padding = 0; padding < kBankBytes; padding += kVectorBytes) {
    if (((patch.row_bytes + padding) * reader.y.stride - after_row) % kBankBytes != 0) continue;
    patch.row_bytes += padding;
    return;
  }
}

/// A warp takes the vectors of some rows of a pool, and may go beyond the last.
int table_rows(const ChainLayer& layer, const ChainPatch& result, int item_rows) {
  return round_up(result.pixels() + (layer.conv ? 0 : kWarpThreads), item_rows);
}

int load_columns(const ChainTensor& input, const ChainPatch& patch) {
  return input.is_thin ? patch.width / kChainThinRun : patch.width * patch.pixel_bytes / kVectorBytes;
}

/// Writes a choice's parameter and tables.
class Writer {
 public:
  Writer(const ChainLayers& chain, const ChainChoice& choice) : chain_(chain), choice_(choice) {}

  ChainProgram write() {
    const ChainTiling& tiling = choice_.tiling;
    TileChain& params = program_.params;
    params.output = image_of(chain_.region->output);
    params.output_channels = static_cast<int>(chain_.region->output.shape()[1]);
    params.ending = chain_.ending;
    params.tile_strides = params.output.strides * tiling.tile;
    params.tiles = tiling.tiles;
    params.tile_count = tiling.tiles.count();
    params.tables_at = static_cast<int>(chain_.weight_bytes);
    params.teams_at = static_cast<int>(chain_constant_bytes(chain_, tiling, choice_.function.item_rows));
    params.team_bytes = tiling.team_bytes;
    params.team_warps = Divisor::of(choice_.team_warps);
    params.teams = choice_.teams;
    for (int index = 0; index < std::ssize(chain_.inputs()); ++index) params.loads[index] = load_of(index);
    for (int index = 0; index < std::ssize(chain_.layers); ++index) params.stages[index] = stage_of(index);
    if (chain_.is_bytes) params.bytes = bytes_of_chain();
    return std::move(program_);
  }

 private:
  const ChainPatch& patch_of(int tensor) const { return choice_.tiling.patches[tensor]; }
  Pixel tile_of(const ChainTensor& tensor) const {
    return choice_.tiling.tile * Pixel{1, tensor.y.scale, tensor.x.scale};
  }

  ChainBytes bytes_of_chain() const {
    const auto padding_of = [&](size_t tensor) { return chain_.tensors[tensor].padding.value_or(0) * kEachByte; };
    ChainBytes bytes{ByteLine::to(rounding_of(chain_.layers[0].conv->integer->input))};
    for (size_t index = 0; index < chain_.inputs().size(); ++index) bytes.input_paddings[index] = padding_of(index);
    for (size_t index = 0; index < chain_.layers.size(); ++index) {
      bytes.stage_paddings[index] = padding_of(chain_.layers[index].result);
      bytes.forms[index] = chain_.layers[index].form;
    }
    return bytes;
  }

  ChainLoad load_of(int index) const {
    const ChainTensor& tensor = chain_.tensors[index];
    const ChainPatch& patch = patch_of(index);
    const int columns = load_columns(tensor, patch);
    const int rows_at_once = std::min(choice_.team_warps * kWarpThreads / columns, patch.height);
    return {.image = image_of(*tensor.operand),
            .tile = tile_of(tensor),
            .first_corner = {0, -tensor.y.before, -tensor.x.before},
            .columns = Divisor::of(columns),
            .pixel_runs = Divisor::of(ceil_div(patch.pixel_bytes, kVectorBytes)),
            .shares = columns * rows_at_once,
            .rows = patch.height,
            .rows_at_once = rows_at_once,
            .channels = static_cast<int>(tensor.operand->shape()[1]),
            .place = patch.at,
            .row_bytes = patch.row_bytes,
            .padding_shift = patch.padding_shift};
  }

  /// Adds a table with word_of(y, x) for each pixel of the layer's result. Spare rows have `spare`, or else the last
  /// pixel's word.
  template <class WordOf>
  int add_table(const ChainLayer& layer, const WordOf& word_of, std::optional<int> spare = {}) {
    const ChainPatch& result = patch_of(layer.result);
    const int first = static_cast<int>(program_.tables.size());
    const int rows = table_rows(layer, result, choice_.function.item_rows);
    program_.tables.resize(first + rows);
    for (int row = 0; row < rows; ++row) {
      // Each eight rows of a product take their pixels in bit-reversed order, so that their stores do not conflict.
      const int number = layer.conv ? row / 8 * 8 + (0x73516240 >> row % 8 * 4 & 7) : row;
      const int pixel = std::min(number, result.pixels() - 1);
      program_.tables[first + (layer.conv ? chain_slot(row) : row)] =
          number != pixel && spare ? *spare : static_cast<int>(word_of(pixel / result.width, pixel % result.width));
    }
    return program_.params.tables_at + 4 * first;
  }

  /// The first tap, in a source's patch, of the first pixel of the layer's result.
  Pixel first_tap(const ChainLayer& layer, const ChainSource& source, const Window& y, const Window& x) const {
    const ChainTensor &from = chain_.tensors[source.tensor], &to = chain_.tensors[layer.result];
    return {0, static_cast<int>(from.y.before + y.input_index(-to.y.before, 0)),
            static_cast<int>(from.x.before + x.input_index(-to.x.before, 0))};
  }

  void add_sources(const ChainLayer& layer, ChainStage& stage) {
    const Sliding sliding = sliding_of(layer.y, layer.shape.kind == ChainShape::Kind::first ? Window{1, 2} : layer.x);
    int step = 0;
    for (const ChainSource& source : layer.sources) {
      if (chain_.tensors[source.tensor].is_handed) continue;
      const ChainPatch& patch = patch_of(source.tensor);
      const Pixel first = first_tap(layer, source, layer.y, layer.x);
      const auto place = [&](Pixel at) { return patch.place(first.y + at.y, first.x + at.x); };
      const int table_at = add_table(layer, [&](int y, int x) {
        return place(Pixel{0, y, x} * sliding.stride) + chain_.element_bytes() * source.first_channel;
      });
      const bool has_taps = layer.shape.taps > 1;
      for (int i = 0; i < (has_taps ? layer.shape.taps : layer.slices(source)); ++i, ++step) {
        stage.sources_at[step] = table_at;
        stage.offsets[step] =
            has_taps ? place(sliding.tap_offset(i)) - place({}) : i * kStepChannels * chain_.element_bytes();
      }
    }
    if (!layer.residual) return;
    const Pixel first = first_tap(layer, *layer.residual, {}, {});
    stage.residuals_at = add_table(layer, [&](int y, int x) {
      return patch_of(layer.residual->tensor).place(first.y + y, first.x + x) +
             chain_.element_bytes() * layer.residual->first_channel;
    });
  }

  void add_results(const ChainLayer& layer, ChainStage& stage) {
    const ChainTensor& result = chain_.tensors[layer.result];
    stage.bounds = ChainBounds::of(tile_of(result), image_of(*result.operand).size);
    stage.positions_at =
        add_table(layer, [&](int y, int x) { return ChainBounds::position(y - result.y.before, x - result.x.before); });
    const auto place_of = [&](int y, int x) -> int64_t {
      if (result.is_kept()) return patch_of(layer.result).place(y, x);
      return program_.params.output.offset({0, y, x});
    };
    stage.results_at = add_table(layer, place_of, kChainNowhere);
  }

  ChainStage stage_of(int index) {
    const ChainLayer& layer = chain_.layers[index];
    const int pixels = patch_of(layer.result).pixels(), channels = layer.shape.channels;
    ChainStage stage{.items = layer.conv ? static_cast<int>(ceil_div(pixels, choice_.function.item_rows))
                                         : pixels * channels * chain_.element_bytes() / kVectorBytes,
                     .weights_at = weights_at_,
                     .bias_at = weights_at_ + layer.products() * channels * kColumnStepBytes,
                     .slices = layer.shape.slices,
                     .activation = layer.conv ? layer.conv->activation : Activation()};
    weights_at_ += static_cast<int>(chain_weight_bytes(layer));
    add_sources(layer, stage);
    if (!chain_.tensors[layer.result].is_handed) add_results(layer, stage);
    return stage;
  }

  const ChainLayers& chain_;
  const ChainChoice& choice_;
  ChainProgram program_;
  int weights_at_ = 0;
};

}  // namespace

ChainTiling::ChainTiling(const ChainLayers& chain, Pixel size) : tile(size) {
  const Shape& shape = chain.region->output.shape();
  tiles = Box::of({static_cast<int>(shape[0]), static_cast<int>(ceil_div(shape[2], tile.y)),
                   static_cast<int>(ceil_div(shape[3], tile.x))});
  const int count = static_cast<int>(chain.tensors.size());
  for (int index = 0; index < count; ++index) {
    const ChainTensor& tensor = chain.tensors[index];
    const int pixel_bytes = tensor.channels * (tensor.is_thin ? 2 : chain.element_bytes());
    const bool is_odd = pixel_bytes / kVectorBytes % 2 != 0;
    patches[index] = {
        .height = tensor.y.length(tile.y),
        .width = tensor.x.length(tile.x),
        .pixel_bytes = pixel_bytes,
        .padding_shift = tensor.is_thin || (is_odd && !tensor.is_paired) ? kNoPadding : int{tensor.is_paired}};
  }
  // Each takes the first room that no patch has which is still to be read.
  const auto end_of = [&](int index) { return patches[index].at + patches[index].height * patches[index].row_bytes; };
  for (int index = 0; index < count; ++index) {
    const ChainTensor& tensor = chain.tensors[index];
    if (!tensor.is_kept()) continue;
    const ChainLayer& reader = chain.layers[tensor.main_reader];
    pad_rows(patches[index], reader, patches[reader.result].width);
    int since = tensor.writer;  // No barrier comes before a handed layer.
    while (since > 0 && chain.layers[since].shape.kind == ChainShape::Kind::handed) --since;
    for (int other = 0; other < index; ++other) {
      const ChainTensor& earlier = chain.tensors[other];
      const bool is_alive = earlier.is_kept() && earlier.last_reader >= since;
      if (is_alive && patches[other].at < end_of(index) && patches[index].at < end_of(other))
        patches[index].at = end_of(other), other = -1;
    }
    team_bytes = std::max(team_bytes, end_of(index));
  }
}

int widest_load(const ChainLayers& chain, const ChainTiling& tiling) {
  int widest = 0;
  for (size_t index = 0; index < chain.inputs().size(); ++index)
    widest = std::max(widest, load_columns(chain.tensors[index], tiling.patches[index]));
  return widest;
}

int64_t chain_constant_bytes(const ChainLayers& chain, const ChainTiling& tiling, int item_rows) {
  int64_t bytes = chain.weight_bytes;
  for (const ChainLayer& layer : chain.layers) {
    const int64_t tables = std::ssize(layer.sources) - (layer.shape.kind == ChainShape::Kind::handed) +
                           layer.residual.has_value() + (chain.tensors[layer.result].is_handed ? 0 : 2);
    bytes += 4 * tables * table_rows(layer, tiling.patches[layer.result], item_rows);
  }
  return bytes;
}

ChainProgram program_of(const ChainLayers& chain, const ChainChoice& choice) { return Writer(chain, choice).write(); }

}  // namespace anyfer::cuda
