// Follows the tensor-core convolutions' index arithmetic and packed weights on the host, where there is no GPU to run
// them.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <random>

#include "backends/cuda/offers/conv/choices.hpp"
#include "backends/cuda/offers/conv/direct.hpp"
#include "backends/cuda/offers/conv/floats.hpp"
#include "backends/cuda/offers/conv/groups.hpp"
#include "backends/cuda/offers/conv/integers.hpp"
#include "backends/cuda/offers/conv/stem.hpp"
#include "backends/cuda/offers/conv/weights.hpp"
#include "passes/natural_views.hpp"
#include "support/tensors.hpp"

namespace anyfer::cuda {
namespace {

constexpr Limits kTuring{75, 4, 64 << 10, false, 64 << 10, 1024}, kAmpere{80, 6, 99 << 10, false, 100 << 10, 1536};
constexpr Limits kHopper{90, 5, 227 << 10, true, 228 << 10, 2048};

/// A convolution with its input and its right output, each channels-last.
struct Problem {
  Step step;
  std::vector<float> input;
  Tensor expected;

  Problem(const Shape& shape, int64_t outputs, Window y, Window x, int64_t groups = 1) {
    const auto random = [](const Shape& size) {
      return testing::random_tensor({DType::f16, size}, size[0], 1).converted(DType::f32);
    };
    const Conv conv{random({outputs, shape[1] / groups, y.size, x.size}), random({outputs}), y, x, groups};
    pose(conv, random(shape), DType::f16);
  }

  /// The same in integers, with weights from `lowest` on.
  Problem in_bytes(int lowest) const {
    const auto bytes = [](const Shape& shape, float from) {
      Tensor numbers = testing::random_tensor({DType::f32, shape}, 1, 127);
      for (float& number : numbers.values<float>()) number = std::round(number) + 128 + from;
      return numbers;
    };
    Conv whole = conv();
    whole.weights = bytes(whole.weights.shape(), static_cast<float>(lowest));
    whole.integer = {{0.25F, 77}, Tensor::from_floats(whole.bias.shape(), std::vector<float>(whole.bias.count(), 1))};
    whole.bias = bytes(whole.bias.shape(), 0);
    Problem other = *this;
    other.pose(whole, bytes(step.inputs[0].shape(), 0).converted(DType::u8), DType::u8);
    return other;
  }

  void pose(const Conv& conv, const Tensor& image, DType stored) {
    const Shape& shape = image.shape();
    const Shape result{shape[0], conv.output_channels(), conv.y.output_length(shape[2]),
                       conv.x.output_length(shape[3])};
    const auto to_channels_last = [](const Tensor& planes) {
      return read_view(planes, View::row_major(planes.shape()).transposed({0, 2, 3, 1}));
    };
    step = {conv, {{stored, channels_last(shape)}}, {DType::f16, channels_last(result)}, Precision::f16};
    input = to_channels_last(image).to_floats();
    expected = to_channels_last(run_reference(conv, {image}, {DType::f32, result}));
  }

  const Conv& conv() const { return *step.as<Conv>(); }
};

/// The input pixel, from the patch's corner, that a row reads for a tap, found as each kernel finds it.
Pixel source_of(const ConvChoice& choice, int row, int tap) {
  const ConvTiling& tiling = choice.conv.tiling;
  const int pixel_bytes = tiling.chunk_slices * kColumnStepBytes;
  if (!choice.is_wgmma) {
    const MmaConv params = mma_params(choice);
    int phase = choice.conv.row_spot(row).place + params.step_place(tap) / params.pixel_bytes;
    const int in_phase = params.phase_pixels.take(phase);
    return tiling.patch_source(phase, in_phase);
  }
  const WgmmaConv params = wgmma_params(choice);
  const int eight_bytes = (params.patch_layout & 0x3FFF) * kVectorBytes;
  const int byte = params.group_bytes[row / 64] + row % 64 / 8 * eight_bytes + row % 8 * pixel_bytes +
                   params.tap_vectors[tap] * kVectorBytes;
  return tiling.patch_source(byte / params.phase_bytes, byte % params.phase_bytes / pixel_bytes);
}

Tensor follow(const Problem& problem, const ConvChoice& choice) {
  const TiledConv& conv = choice.conv;
  const ConvTiling& tiling = conv.tiling;
  const int columns = choice.tile_columns(), group_tiles = ceil_div(conv.outputs, columns);
  const std::vector<float> weights =
      pack_weights(problem.conv(), packing_of(tiling, columns, choice.warp_columns)).to_floats();
  const Requantisation& integer = conv.integer;
  const Tensor table = pack_table(problem.conv(), choice.packing(), conv.borders);
  const int depths = conv.step_channels(), in_half = depths / kStepChannels;
  const float padding = conv.input_run > 0 ? 0 : integer.input.zero_point;
  std::vector<Pixel> sources;
  sources.reserve(tiling.tile.count() * tiling.taps);
  for (int i = 0; i < tiling.tile.count() * tiling.taps; ++i)
    sources.push_back(source_of(choice, i / tiling.taps, i % tiling.taps));

  const auto sum_of = [&](const TileEntry& tile, int column_tile, int row, int column) {
    float sum = 0;
    Iteration iteration;
    do {
      for (int step = 0; step < iteration.slices(tiling) * tiling.taps; ++step) {
        const Pixel at = tile.first_tap + iteration.tap + sources[row * tiling.taps + step % tiling.taps];
        const int first = (iteration.first_slice + step / tiling.taps) * depths;
        const int filters = (column_tile * tiling.steps + iteration.first_step + step) * columns * depths;
        const int offset = static_cast<int>(conv.input.offset(at)) + conv.first_input(column_tile) + first;
        for (int depth = 0; depth < std::min(depths, conv.inputs - first); ++depth) {
          sum += (at.is_inside(conv.input.size) ? problem.input.at(offset + depth) : padding) *
                 weights.at(filters + weight_place(column, depth / in_half) * in_half + depth % in_half);
        }
      }
    } while (iteration.advance(tiling));
    return sum;
  };

  TiledConv directed = conv;
  directed.is_backwards = choice.ring.has_resident_weights;  // Any property that about half of the choices have.
  std::vector<float> output(problem.expected.count());
  for (int block = 0; block < choice.blocks(); ++block) {
    int first_tile = block;
    const int column_tile = conv.column_tiles.take(first_tile);
    for (int turn = 0; turn < conv.tiles_from(first_tile); ++turn) {
      const TileEntry tile = directed.tile_entry(first_tile + turn * conv.tile_stride.value);
      for (int place = 0; place < conv.rows * columns; ++place) {
        const int row = place / columns, column = place % columns, in_warp = column % choice.warp_columns;
        const int in_tile = column - in_warp + channel_of_column(choice.warp_columns, in_warp);
        const int channel = column_tile % group_tiles * columns + in_tile;
        if (channel >= conv.outputs || !tile.spot.has(conv.row_spot(row))) continue;
        const auto in_row = [&](int number) {
          return table.values<float>()[number * integer.channels + column_tile * columns + in_tile];
        };
        float sum = sum_of(tile, column_tile, row, column);
        if (tile.has_borders) {
          const int border = conv.border_class(tile, conv.row_spot(row));
          sum += border > 0 ? static_cast<float>(std::bit_cast<int>(in_row(1 + border))) : 0;
        }
        output.at(tile.spot.output + conv.row_spot(row).output + column_tile / group_tiles * conv.outputs + channel) +=
            in_row(0) + sum * (integer.exists() ? in_row(1) : 1);
      }
    }
  }
  return Tensor::from_floats(problem.expected.shape(), output);
}

Tensor follow(const Problem& problem, const StemChoice& choice) {
  const StemConv& params = choice.params;
  const int columns = choice.columns;
  const std::vector<float> weights = pack_weights(problem.conv(), {Packing::Steps::stem, columns, columns}).to_floats();
  std::vector<float> output(problem.expected.count());
  for (int block = 0; block < params.tiles.count() * params.column_tiles.value; ++block) {
    int tile = block;
    const int first_column = params.column_tiles.take(tile) * columns;
    for (int i = 0; i < params.tile_height * kStemWidth * columns; ++i) {
      const Pixel in_tile{0, i / columns / kStemWidth, i / columns % kStemWidth},
          to = params.tile_origin(tile) + in_tile;
      const int channel = first_column + channel_of_column(columns, i % columns);
      if (channel >= params.outputs || !to.is_inside(params.epilogue.output.size)) continue;
      float& sum = output.at(params.epilogue.output.offset(to) + channel) +=
          problem.conv().bias.values<float>()[channel];
      for (int k = 0; k < params.steps * kStepChannels; ++k) {
        const int step = k / kStepChannels, depth = k % kStepChannels;
        const int place = params.place_of(in_tile * params.sliding.stride) +
                          params.tap_place(step * kStemStepTaps + stem_tap_of_depth(depth));
        const Pixel from = params.patch_origin(params.tile_origin(tile)) + params.run_start(place / kStemRun) +
                           Pixel{0, 0, place % kStemRun};
        if (place / kStemRun >= params.runs) sum = NAN;
        if (!from.is_inside(params.input.size) || stem_channel_of_depth(depth) >= params.inputs) continue;
        sum += problem.input.at(params.input.offset(from) + stem_channel_of_depth(depth)) *
               weights.at((first_column * params.steps + step * columns) * kStepChannels +
                          weight_place(i % columns, depth));
      }
    }
  }
  return Tensor::from_floats(problem.expected.shape(), output);
}

Tensor follow_direct(const Problem& problem, int columns) {
  const DirectConv params = direct_params(problem.step, columns);
  const std::vector<float> weights =
      pack_weights(problem.conv(), {Packing::Steps::direct, columns, columns}).to_floats();
  std::vector<float> output(problem.expected.count());
  for (int i = 0; i < params.pixels.count() * params.column_tiles.value * columns; ++i) {
    int row = i / columns;
    const int column = i % columns, tile = params.column_tiles.take(row);
    const int channel = tile * columns + channel_of_column(columns, column);
    if (channel >= params.outputs) continue;
    const Pixel to = params.pixels.pixel(row);
    float& sum = output.at(params.epilogue.output.offset(to) + channel) += problem.conv().bias.values<float>()[channel];
    for (int step = 0; step < params.steps; ++step) {
      const auto [tap, first] = params.source_of(step);
      const Pixel from = params.sliding.first_tap(to) + tap;
      for (int k = 0; k < kDirectChannels && first + k < params.inputs && from.is_inside(params.input.size); ++k) {
        sum += problem.input.at(params.input.offset(from) + first + k) *
               weights.at(((tile * params.steps + step) * columns + column) * kDirectChannels + k);
      }
    }
  }
  return Tensor::from_floats(problem.expected.shape(), output);
}

Tensor follow_floats(const Problem& problem, int columns) {
  const FloatConv params = float_params(problem.step, columns, 1);
  const std::vector<float> weights = pack_float_weights(problem.conv(), columns).to_floats();
  std::vector<float> output(problem.expected.count());
  for (int i = 0; i < std::ssize(output); ++i) {
    const int channel = i % params.outputs, group = i / params.outputs % params.groups.value;
    const int tile = group * params.column_tiles.value + channel / columns;
    const Pixel corner = params.sliding.first_tap(params.pixels.pixel(i / params.outputs / params.groups.value));
    output[i] = problem.conv().bias.values<float>()[group * params.outputs + channel];
    for (int quad = 0; quad < params.steps * kStepQuads; ++quad) {
      const auto [tap, first, count] = params.source_of(quad);
      const int filter =
          ((tile * params.steps + quad / kStepQuads) * columns + channel % columns) * kStepQuads + quad % kStepQuads;
      for (int k = 0; k < std::min(count, kQuad) && (corner + tap).is_inside(params.input.size); ++k)
        output[i] += problem.input.at(params.input.offset(corner + tap) + group * params.inputs + first + k) *
                     weights.at(filter * kQuad + k);
    }
  }
  return Tensor::from_floats(problem.expected.shape(), output);
}

std::vector<Problem> problems() {
  const Window same{3, 1, 1, 1, 1}, halving{3, 2, 1, 1, 1};
  return {{{2, 16, 9, 10}, 16, same, same},
          {{1, 40, 9, 19}, 16, halving, halving},
          {{3, 80, 5, 4}, 48, {}, {}},
          {{2, 16, 9, 7}, 24, {1, 2}, {1, 3}},
          {{1, 8, 8, 21}, 8, {3, 1, 2, 2, 0}, {3, 3, 2, 1, 4}},
          {{1, 48, 4, 5}, 32, same, same, 2},
          {{2, 10, 5, 6}, 14, {2}, {4, 2, 1, 3, 1}, 2}};
}

TEST(TiledConv, IndexArithmeticGivesTheReference) {
  std::mt19937 random(3);
  for (const Problem& problem : problems()) {
    ConvChoices choices = conv_choices(problem.step, kHopper);
    std::ranges::shuffle(choices, random);
    int followed[2][2] = {};
    for (const ConvChoice& choice : choices) {
      if (followed[choice.is_wgmma][choice.conv.tiling.taps > 1]++ >= 2) continue;
      EXPECT_TRUE(testing::tensors_near(follow(problem, choice), problem.expected, 1e-4))
          << choice.is_wgmma << " " << choice.warp_rows << "x" << choice.warp_columns;
    }
    EXPECT_GT(followed[0][0], 0);
    EXPECT_EQ(followed[1][0] > 0, problem.conv().weights.shape()[1] % kVectorHalves == 0);
  }
}

TEST(TiledConv, IntegerSumsAreExactWithAnyZeroPoints) {
  std::mt19937 random(4);
  for (const Problem& floats : problems()) {
    for (const int lowest : {-128, -200, 0}) {
      const Problem problem = floats.in_bytes(lowest);
      EXPECT_EQ(has_two_parts(problem.conv()), lowest != -128);
      ConvChoices choices = conv_choices(problem.step, kHopper);
      ASSERT_FALSE(choices.empty());
      std::ranges::shuffle(choices, random);
      bool is_followed[2][2] = {};
      for (const ConvChoice& choice : choices) {
        if (std::exchange(is_followed[choice.is_wgmma][choice.conv.tiling.taps > 1], true)) continue;
        EXPECT_TRUE(testing::tensors_near(follow(problem, choice), problem.expected, 0)) << lowest;
      }
    }
  }
}

TEST(TiledConv, EveryChoiceFitsItsGeneration) {
  for (const Problem& problem : problems()) {
    for (const Limits& limits : {kTuring, kAmpere, kHopper}) {
      const ConvChoices choices = conv_choices(problem.step, limits);
      ASSERT_FALSE(choices.empty());
      for (const ConvChoice& choice : choices) {
        ASSERT_LE(choice.shared_bytes, limits.shared_bytes);
        ASSERT_TRUE(!choice.is_wgmma || limits.has_wgmma());
        ASSERT_TRUE(std::isfinite(choice.estimated_us));
        const int partial_sums = (choice.depth_warps - 1) * choice.conv.rows * choice.tile_columns() * sizeof(float);
        ASSERT_LE(choice.is_wgmma ? wgmma_params(choice).barriers_at + (1 + 2 * choice.ring.stages) * 8
                                  : mma_params(choice).partial_sums_at + partial_sums,
                  choice.shared_bytes);
      }
    }
  }
}

TEST(TiledConv, TheSearchForOnlyTheCheapestFindsIt) {
  for (const Problem& problem : problems()) {
    for (const int multiprocessors : {1, 3, 132}) {  // With few, these small images take many turns.
      for (Limits limits : {kTuring, kAmpere, kHopper}) {
        limits.multiprocessors = multiprocessors;
        for (const ConvChoice& choice : conv_choices(problem.step, limits))
          ASSERT_LE(least_us(choice, limits), choice.estimated_us);
        const auto least = [&] {
          return std::ranges::min(offers_for(problem.step, limits), {}, &Offer::estimated_us).estimated_us;
        };
        const double of_all = least();
        limits.lists_only_cheapest = true;
        EXPECT_EQ(least(), of_all);
      }
    }
  }
}

TEST(DirectConv, IndexArithmeticGivesTheReference) {
  for (const Problem& problem : problems()) {
    if (problem.conv().groups > 1) continue;
    for (const int columns : {32, 64})
      EXPECT_TRUE(testing::tensors_near(follow_direct(problem, columns), problem.expected, 1e-4));
  }
}

TEST(DirectConv, TakesSmallLayersWhereTheSetUpOfTilesIsExposed) {
  const Conv conv{Tensor({DType::f32, {128, 256, 1, 1}}), Tensor({DType::f32, {128}})};
  const Step step{conv,
                  {{DType::f16, channels_last({1, 256, 20, 20})}},
                  {DType::f16, channels_last({1, 128, 20, 20})},
                  Precision::f16};
  Limits limits = kAmpere;
  limits.multiprocessors = 82;
  EXPECT_EQ(std::ranges::min(offers_for(step, limits), {}, &Offer::estimated_us).launch.module, "conv_direct");
}

TEST(FloatConv, IndexArithmeticGivesTheReference) {
  for (const Problem& problem : problems()) {
    for (const int columns : {16, 32})
      EXPECT_TRUE(testing::tensors_near(follow_floats(problem, columns), problem.expected, 1e-4));
  }
}

TEST(NarrowGroups, AreJoinedIntoEqualWideOnes) {
  const Problem problem({1, 32, 4, 5}, 48, {2}, {3}, 8);
  const Step wide = with_wide_groups(problem.step);
  EXPECT_EQ(wide.as<Conv>()->groups, 2);
  const Tensor image = testing::random_tensor({DType::f32, wide.inputs[0].shape()}, 1);
  const TensorType output{DType::f32, wide.output.shape()};
  EXPECT_TRUE(testing::tensors_near(run_reference(wide.op, {image}, output),
                                    run_reference(problem.step.op, {image}, output), 1e-6));
}

TEST(StemConv, IndexArithmeticGivesTheReference) {
  for (const Problem& problem : {Problem({2, 3, 11, 70}, 16, {3, 2, 1, 1, 1}, {3, 2, 1, 1, 1}),
                                 Problem({1, 4, 9, 9}, 72, {2, 1, 3}, {7, 1, 1, 5, 3})}) {
    for (int height : {4, 16}) {
      EXPECT_TRUE(testing::tensors_near(follow(problem, stem_choice(problem.step, height)), problem.expected, 1e-4));
    }
  }
}

}  // namespace
}  // namespace anyfer::cuda
