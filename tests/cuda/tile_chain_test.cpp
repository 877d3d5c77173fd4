// Runs the programs of params/tile_chain.hpp on the host, as the kernel does, on a shared memory that starts as NaNs.

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "backends/cuda/offers/conv/region_ends.hpp"
#include "backends/cuda/offers/tile_chain/layout.hpp"
#include "block.hpp"

namespace anyfer::cuda {
namespace {

constexpr Limits kSmallAmpere{80, 3, 99 << 10, false, 100 << 10, 1536};

class Follower {
 public:
  Follower(const ChainLayers& chain, const ChainChoice& choice, Storages& storages)
      : region_(*chain.region),
        pattern_(chain.compiled->pattern),
        storages_(storages),
        item_rows_(choice.function.item_rows),
        memory_(choice.shared_bytes, std::byte{0xFF}) {
    const ChainProgram program = program_of(chain, choice);
    params_ = program.params;
    EXPECT_EQ(params_.tables_at + 4 * program.tables.size(), params_.teams_at);
    std::ranges::copy(pack_chain_weights(chain).bytes(), memory_.begin());
    std::ranges::copy(std::as_bytes(std::span(program.tables)), memory_.begin() + params_.tables_at);
    team_ = params_.teams_at + (params_.teams - 1) * params_.team_bytes;
  }

  void run() {
    for (int number = 0; number < params_.tile_count; ++number) {
      tile_ = params_.tile(number);
      for (int index = 0; index < pattern_.inputs; ++index) load(index);
      for (int index = 0; pattern_.has(index); ++index) {
        const int items = params_.stages[index].items;
        if (pattern_.shapes[index].kind == Kind::max_pool) {
          for (int item = 0; item < round_up(items, kWarpThreads); ++item) pool(index, item);
        } else if (pattern_.shapes[index].kind != Kind::handed) {
          for (int row = 0; row < items * item_rows_; ++row) convolve(index, chain_slot(row), {});
        }
      }
    }
  }

 private:
  using Kind = ChainShape::Kind;

  template <class T>
  T* at(int place, int count = 1) {
    if (place < 0 || place + count * sizeof(T) > memory_.size()) throw std::out_of_range("outside shared memory");
    return reinterpret_cast<T*>(memory_.data() + place);
  }

  int run_channels() const { return kVectorBytes / pattern_.element_bytes(); }
  int word(int table_at, int slot) { return *at<int>(table_at + 4 * slot); }

  /// Element `index` from a place in the team's memory on.
  float read(int place, int index) {
    return pattern_.is_bytes ? *at<uint8_t>(team_ + place + index)
                             : static_cast<float>(*at<Half>(team_ + place + 2 * index));
  }

  void write(int place, int index, float number) {
    if (pattern_.is_bytes) {
      *at<uint8_t>(team_ + place + index) = static_cast<uint8_t>(number);
    } else {
      *at<Half>(team_ + place + 2 * index) = static_cast<Half>(number);
    }
  }

  static float byte_of(float steps, uint32_t flip) {
    return static_cast<uint8_t>(static_cast<int>(std::clamp(std::rint(steps), 0.0F, 255.0F)) ^ flip);
  }

  float& element(const Operand& operand, int offset) {
    Tensor& storage = storages_[operand.storage];
    if (operand.view.offset + offset >= storage.count()) throw std::out_of_range("outside an operand");
    return storage.values<float>()[operand.view.offset + offset];
  }

  void load(int index) {
    const ChainLoad& load = params_.loads[index];
    const bool is_thin = pattern_.shapes[0].kind == Kind::first;
    const int pixel_channels = is_thin ? kChainThinChannels : run_channels(), pixels = is_thin ? kChainThinRun : 1;
    for (int thread = 0; thread < load.shares; ++thread) {
      const ChainLoad::Share share = load.share(thread, tile_, is_thin, run_channels());
      ASSERT_EQ(share.from.x % pixels, 0);
      for (int row = 0; share.row + row < load.rows; row += load.rows_at_once) {
        for (int i = 0; i < pixels * pixel_channels; ++i) {
          const Pixel from = share.from + Pixel{0, row, i / pixel_channels};
          const int channel = share.channel + i % pixel_channels;
          const int offset = static_cast<int>(load.image.offset(from)) + channel * load.image.channel_stride;
          const bool exists = from.is_inside(load.image.size) && channel < load.channels;
          const int place = share.place + row * load.row_bytes;
          const float number = exists    ? element(region_.inputs[index], offset)
                               : is_thin ? 0
                                         : params_.bytes.input_paddings[index] % 256;
          if (!is_thin || !pattern_.is_bytes) {
            write(place, i, number);
            continue;
          }
          const ByteLine& line = params_.bytes.first;
          const float byte = byte_of(number * line.gain + line.offset, line.flip);
          write(place, i / 8 * 16 + i % 8, byte);
          if (i >= 8 || thread % load.columns.value > 0) write(place, i / 8 * 16 + i % 8 - 8, byte);
        }
      }
    }
  }

  void store(int index, int slot, int channel, float result) {
    const ChainStage& stage = params_.stages[index];
    const bool is_in_image = stage.bounds.has(word(stage.positions_at, slot) + stage.bounds.shift(tile_));
    const int place = word(stage.results_at, slot);
    if (place < 0) return;
    if (pattern_.has(index + 1)) {
      const float padding = pattern_.shapes[index + 1].kind == Kind::max_pool ? -INFINITY : 0;
      write(place, channel,
            is_in_image         ? result
            : pattern_.is_bytes ? params_.bytes.stage_paddings[index] % 256
                                : padding);
    } else if (is_in_image && channel < params_.output_channels) {
      element(region_.output, params_.output_offset(tile_) + place + channel) = result;
    }
  }

  void pool(int index, int item) {
    const ChainStage& stage = params_.stages[index];
    const ChainShape& shape = pattern_.shapes[index];
    const int row = item * run_channels() / shape.channels, first = item * run_channels() % shape.channels;
    for (int channel = first; channel < first + run_channels(); ++channel) {
      const int place = word(stage.sources_at[0], row);
      float largest = read(place, channel);
      for (int tap = 1; tap < shape.taps; ++tap) largest = std::max(read(place + stage.offsets[tap], channel), largest);
      store(index, row, channel, largest);
    }
  }

  /// One row's left factors of a part.
  std::vector<float> gather(int index, int slot, int part) {
    const ChainStage& stage = params_.stages[index];
    const ChainShape& shape = pattern_.shapes[index];
    std::vector<float> factors;
    for (int step = 0; step < stage.slices * shape.taps; ++step) {
      const int slice = shape.kind == Kind::grouped ? part : step / shape.taps;
      const int place = shape.taps == 1
                            ? word(stage.sources_at[step], slot) + stage.offsets[step]
                            : word(stage.sources_at[0], slot) + stage.offsets[step % shape.taps] +
                                  slice * kStepChannels * (shape.kind == Kind::first ? 2 : pattern_.element_bytes());
      EXPECT_EQ((team_ + place) % kVectorBytes, 0);
      for (int i = 0; i < kStepChannels; ++i) factors.push_back(read(place, i));
    }
    factors.resize(round_up(factors.size(), 2 * run_channels()));
    return factors;
  }

  /// The product of a row's factors with a column of a part's weights.
  template <class Element>
  float multiply(const std::vector<float>& factors, int weights_at, int columns, int column) {
    constexpr int kInHalf = 2 / sizeof(Element), kDepth = kStepChannels * kInHalf, kVector = kDepth / 2;
    const Element* weights =
        at<Element>(weights_at, columns * static_cast<int>(factors.size())) + weight_place(column, 0) * kInHalf;
    float sum = 0;
    for (const float *x = factors.data(), *end = x + factors.size(); x < end; weights += columns * kDepth) {
      for (int k = 0; k < kDepth; ++k) {
        const int place = k / kVector * weight_place(0, 8) * kInHalf + k % kVector;
        sum += *x++ * weights[place];
      }
    }
    return sum;
  }

  float finish(int index, int slot, int channel, float sum) {
    const ChainStage& stage = params_.stages[index];
    const ChainShape& shape = pattern_.shapes[index];
    const float* table = at<float>(stage.bias_at + 4 * channel);
    const float residual = stage.residuals_at == kChainNowhere ? 0 : read(word(stage.residuals_at, slot), channel);
    const bool is_silu = shape.activation == Activation::Kind::silu;
    if (!pattern_.is_bytes) return stage.activation((sum + table[0]) * (is_silu ? 2 : 1)) + residual;
    const QuickForm& form = params_.bytes.forms[index];
    float x = sum * table[shape.channels] + table[0];
    if (is_silu) x = stage.activation(2 * x) * form.gain + form.offset;
    return byte_of(x + residual * QuickForm::kTiny * form.residual_gain, form.flip);
  }

  /// `handed` is in the order of the next product's depth.
  void convolve(int index, int slot, const std::vector<float>& handed) {
    const ChainShape& shape = pattern_.shapes[index];
    const int columns = shape.columns();
    std::vector<float> results;
    for (int part = 0; part < shape.channels / columns; ++part) {
      std::vector<float> factors = gather(index, slot, part), own(columns);
      factors.insert(factors.end(), handed.begin(), handed.end());
      factors.resize(round_up(factors.size(), 2 * run_channels()));
      const int weights_at = params_.stages[index].weights_at +
                             part * columns * static_cast<int>(factors.size()) * pattern_.element_bytes();
      for (int column = 0; column < columns; ++column) {
        const int channel = channel_of_column(columns, column);
        const float sum = pattern_.is_bytes ? multiply<int8_t>(factors, weights_at, columns, column)
                                            : multiply<Half>(factors, weights_at, columns, column);
        own[channel] = finish(index, slot, part * columns + channel, sum);
        if (!pattern_.hands_on(index)) store(index, slot, part * columns + channel, own[channel]);
      }
      for (int depth = 0; depth < columns; ++depth)
        results.push_back(
            own[pattern_.is_bytes ? channel_of_byte_depth(columns, depth) : channel_of_column(columns, depth)]);
    }
    if (pattern_.hands_on(index)) convolve(index + 1, slot, results);
  }

  const Step& region_;
  const ChainPattern& pattern_;
  Storages& storages_;
  int item_rows_, team_ = 0;
  std::vector<std::byte> memory_;
  TileChain params_;
  Pixel tile_;
};

TEST(TileChains, EveryPatternHasACaseWhoseProgramGivesTheReference) {
  std::set<std::string> patterns;
  for (const testing::ChainCase& each : testing::chain_cases()) {
    SCOPED_TRACE(each.name);
    const Block block(each);
    ASSERT_EQ(block.region.parts.size(), each.layers);
    const Step body = without_opening(block.region).value_or(block.region);
    const ChainLayers chain(body);
    ASSERT_EQ(chain.refusal, "");
    patterns.insert(chain.compiled->name);
    std::vector<ChainChoice> choices;
    for (const Limits& limits : {kSmallAmpere, kSmallHopper}) {
      for (const ChainChoice& choice : chain_choices(chain, limits)) {
        ASSERT_LE(choice.shared_bytes, limits.shared_bytes);
        ASSERT_LE(choice.teams * choice.team_warps * kWarpThreads * choice.function.registers,
                  kMultiprocessorRegisters);
        choices.push_back(choice);
      }
    }
    ASSERT_FALSE(choices.empty());
    Storages storages = block.fresh_storages();
    Follower(chain, choices[0], storages).run();
    EXPECT_TRUE(block.is_matched_by(storages));
  }
#define ANYFER_NAME(name, ...) #name,
  EXPECT_EQ(patterns, std::set<std::string>({ANYFER_TILE_CHAINS(ANYFER_NAME)}));
}

TEST(TileChains, BoundsTellEachSideOfAnImage) {
  const ChainBounds bounds = ChainBounds::of({1, 4, 6}, {1, 9, kChainLongestSide});
  for (const Pixel tile : {Pixel{0, 0, 0}, {0, 2, kChainLongestSide / 6}}) {
    for (int y = -3; y < 7; ++y) {
      for (int x = -3; x < 9; ++x) {
        EXPECT_EQ(bounds.has(ChainBounds::position(y, x) + bounds.shift(tile)),
                  (tile * Pixel{1, 4, 6} + Pixel{0, y, x}).is_inside({1, 9, kChainLongestSide}));
      }
    }
  }
}

}  // namespace
}  // namespace anyfer::cuda
