// Runs the programs of params/tile_chain.hpp on the host, as the kernel does, on a shared memory that starts as NaNs.

#include <gtest/gtest.h>

#include <cmath>
#include <set>

#include "backends/cuda/offers/tile_chain/layout.hpp"
#include "graph/builder.hpp"
#include "passes/regions.hpp"
#include "support/chains.hpp"
#include "support/tensors.hpp"

namespace anyfer::cuda {
namespace {

constexpr Limits kSmallAmpere{80, 3, 99 << 10, false, 100 << 10, 1536};
constexpr Limits kSmallHopper{90, 7, 227 << 10, true, 228 << 10, 2048};

/// A schedule's storages, each as floats.
using Storages = std::vector<Tensor>;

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

  int word(int table_at, int slot) { return *at<int>(table_at + 4 * slot); }

  float& element(const Operand& operand, int offset) {
    Tensor& storage = storages_[operand.storage];
    if (operand.view.offset + offset >= storage.count()) throw std::out_of_range("outside an operand");
    return storage.values<float>()[operand.view.offset + offset];
  }

  void load(int index) {
    const ChainLoad& load = params_.loads[index];
    const bool is_thin = pattern_.shapes[0].kind == Kind::first;
    const int pixel_channels = is_thin ? kChainThinChannels : kVectorHalves, pixels = is_thin ? kChainThinRun : 1;
    for (int thread = 0; thread < load.shares; ++thread) {
      const ChainLoad::Share share = load.share(thread, tile_, is_thin);
      ASSERT_EQ(share.from.x % pixels, 0);
      for (int row = 0; share.row + row < load.rows; row += load.rows_at_once) {
        for (int i = 0; i < pixels * pixel_channels; ++i) {
          const Pixel from = share.from + Pixel{0, row, i / pixel_channels};
          const int channel = share.channel + i % pixel_channels;
          const int offset = static_cast<int>(load.image.offset(from)) + channel * load.image.channel_stride;
          const bool exists = from.is_inside(load.image.size) && channel < load.channels;
          *at<Half>(team_ + share.place + row * load.row_bytes + 2 * i) =
              static_cast<Half>(exists ? element(region_.inputs[index], offset) : 0);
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
      *at<Half>(team_ + place + 2 * channel) = static_cast<Half>(is_in_image ? result : padding);
    } else if (is_in_image && channel < params_.output_channels) {
      element(region_.output, params_.output_offset(tile_) + place + channel) = result;
    }
  }

  void pool(int index, int item) {
    const ChainStage& stage = params_.stages[index];
    const ChainShape& shape = pattern_.shapes[index];
    const int row = item * kVectorHalves / shape.channels, first = item * kVectorHalves % shape.channels;
    for (int channel = first; channel < first + kVectorHalves; ++channel) {
      const int place = team_ + word(stage.sources_at[0], row) + 2 * channel;
      float largest = *at<Half>(place);
      for (int tap = 1; tap < shape.taps; ++tap)
        largest = std::max<float>(*at<Half>(place + stage.offsets[tap]), largest);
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
      const int place = shape.taps == 1 ? word(stage.sources_at[step], slot) + stage.offsets[step]
                                        : word(stage.sources_at[0], slot) + stage.offsets[step % shape.taps] +
                                              slice * kColumnStepBytes;
      EXPECT_EQ((team_ + place) % kVectorBytes, 0);
      const Half* halves = at<Half>(team_ + place, kStepChannels);
      factors.insert(factors.end(), halves, halves + kStepChannels);
    }
    return factors;
  }

  /// `handed` is in the order of the columns.
  void convolve(int index, int slot, const std::vector<float>& handed) {
    const ChainStage& stage = params_.stages[index];
    const ChainShape& shape = pattern_.shapes[index];
    const int columns = shape.columns();
    std::vector<float> results;
    for (int part = 0; part < shape.channels / columns; ++part) {
      std::vector<float> factors = gather(index, slot, part);
      factors.insert(factors.end(), handed.begin(), handed.end());
      const int depth = static_cast<int>(factors.size());
      for (int column = 0; column < columns; ++column) {
        const int channel = part * columns + channel_of_column(columns, column);
        float sum = *at<float>(stage.bias_at + 4 * channel);
        const Half* weights = at<Half>(stage.weights_at + 2 * part * columns * depth, columns * depth);
        weights += weight_place(column, 0);
        for (const float *x = factors.data(), *end = x + depth; x < end; weights += columns * kStepChannels) {
          for (int k = 0; k < kStepChannels; ++k) sum += *x++ * weights[k / 8 * weight_place(0, 8) + k % 8];
        }
        sum = stage.activation(shape.activation == Activation::Kind::silu ? 2 * sum : sum);
        if (stage.residuals_at != kChainNowhere) sum += *at<Half>(team_ + word(stage.residuals_at, slot) + 2 * channel);
        results.push_back(sum);
        if (!pattern_.hands_on(index)) store(index, slot, channel, sum);
      }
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

/// The longest region of a case, with random inputs and the output that its steps give one by one.
struct Block {
  Step region;
  Storages inputs;
  Tensor expected;

  explicit Block(const testing::ChainCase& block) {
    Graph graph;
    const Value output = block.build([&](const Shape& shape) { return add_input(graph, "x", {DType::f32, shape}); });
    graph.outputs.push_back({"y", output});
    const Schedule schedule = make_steps(graph, Precision::f16);
    for (int first = 0; first < std::ssize(schedule.steps); ++first) {
      for (const Region& found : regions_from(schedule, find_readers(schedule), first, kLongestRegion)) {
        if (found.members.size() > region.parts.size()) region = found.step;
      }
    }
    for (const Storage& storage : schedule.storages)
      inputs.push_back(testing::random_tensor({DType::f32, {static_cast<int64_t>(storage.bytes / 2)}}, inputs.size()));
    Storages storages = fresh_storages();
    for (const Step& part : region.parts) {
      std::vector<Tensor> operands;
      operands.reserve(part.inputs.size());
      for (const Operand& input : part.inputs) operands.push_back(read_view(storages[input.storage], input.view));
      write_view(storages[part.output.storage], part.output.view,
                 run_reference(part.op, operands, {DType::f32, part.output.shape()}));
    }
    expected = output_in(storages);
  }

  Storages fresh_storages() const {
    Storages copies;
    for (const Tensor& storage : inputs) copies.push_back(Tensor::from_bytes(storage.type(), storage.bytes()));
    return copies;
  }
  Tensor output_in(const Storages& storages) const {
    return read_view(storages[region.output.storage], region.output.view);
  }
};

TEST(TileChains, EveryPatternHasACaseWhoseProgramGivesTheReference) {
  std::set<std::string> patterns;
  for (const testing::ChainCase& each : testing::chain_cases()) {
    SCOPED_TRACE(each.name);
    const Block block(each);
    ASSERT_EQ(block.region.parts.size(), each.layers);
    const ChainLayers chain(block.region);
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
    EXPECT_TRUE(testing::tensors_near(block.output_in(storages), block.expected, 3e-3));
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
