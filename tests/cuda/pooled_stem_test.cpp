// Follows params/pooled_stem.hpp on the host, with the layouts that wgmma gives its operands.

#include "backends/cuda/offers/conv/pooled_stem.hpp"

#include "backends/cuda/offers/conv/region_ends.hpp"
#include "block.hpp"

namespace anyfer::cuda {
namespace {

class StemFollower {
 public:
  StemFollower(const Step& region, int band_rows, Storages& storages)
      : stem_(pooled_stem_params(region, {}, band_rows)),
        side_(region.parts[0].as<Conv>()->y.size > 3 ? 7 : 3),
        weights_(pack_pooled_stem(*region.parts[0].as<Conv>(), side_).to_floats()),
        table_(pooled_stem_table(*region.parts[0].as<Conv>()).to_floats()),
        input_(storages[region.inputs[0].storage].values<float>().subspan(region.inputs[0].view.offset)),
        output_(storages[region.output.storage].values<float>().subspan(region.output.view.offset)) {}

  void run() {
    for (int block = 0; block < stem_.bands.count(); ++block) {
      const PooledStem::Band band = stem_.band(block);
      for (int place = 0; place < band.rows * PooledStem::kSlots * stem_.outputs; ++place) {
        const int pixel = place / stem_.outputs, row = pixel / PooledStem::kSlots, slot = pixel % PooledStem::kSlots;
        if (stem_.stores(band, slot)) store(band, row, slot, place % stem_.outputs);
      }
    }
  }

 private:
  float sum_at(const PooledStem::Band& band, int row, int column, int channel) const {
    const int row_steps = PooledStem::row_steps(side_);
    float sum = 0;
    for (int k = 0; k < side_ * row_steps * 16; ++k) {
      const int step = k / 16, depth = k % 16, cell = column + step % row_steps * 2 + depth / 8;
      const Pixel at = band.tap + Pixel{0, 2 * row + step / row_steps, 2 * cell + depth % 8 / 4};
      if (!at.is_inside(stem_.input.size) || depth % 4 >= stem_.inputs) continue;
      const float x = input_[stem_.input.offset(at) + depth % 4 * stem_.input.channel_stride];
      const int thread = channel / 2 * 4 + depth % 8 / 2, half = depth / 8 * 4 + channel % 2 * 2 + depth % 2;
      sum += (stem_.steps.exists() ? stem_.steps.steps(x) : x) *
             weights_[(step * PooledStem::kThreads + thread) * kVectorHalves + half];
    }
    return sum;
  }

  void store(const PooledStem::Band& band, int row, int slot, int channel) {
    float greatest = -INFINITY;
    for (int tap = 0; tap < 9; ++tap) {
      const Pixel at{0, 2 * row + tap / 3, 2 * slot - 1 + tap % 3};
      if (at.x >= 0 && (band.sum + at).is_inside(stem_.sums))
        greatest = std::max(greatest, sum_at(band, at.y, at.x, channel));
    }
    float x = std::clamp(greatest * table_[2 * channel] + table_[2 * channel + 1], stem_.low, stem_.high);
    if (is_byte(stem_.output.dtype)) {
      const auto byte =
          static_cast<uint8_t>(std::clamp(std::rint(x * stem_.line.gain + stem_.line.offset), 0.F, 255.F));
      x = static_cast<uint8_t>(byte ^ stem_.line.flip);
    }
    output_[stem_.output.offset(band.slot + Pixel{0, row, slot}) + channel] = x;
  }

  PooledStem stem_;
  int side_;
  std::vector<float> weights_, table_;
  std::span<float> input_, output_;
};

TEST(PooledStems, IndexArithmeticGivesTheReference) {
  for (const testing::ChainCase& each : testing::pooled_stem_cases()) {
    SCOPED_TRACE(each.name);
    const Block block(each);
    ASSERT_EQ(block.region.parts.size(), each.layers);
    const Step body = without_opening(block.region).value_or(block.region);
    EXPECT_FALSE(offer_pooled_stem(body, {}, kSmallHopper).offers.empty());
    Storages storages = block.fresh_storages();
    StemFollower(body, 2, storages).run();
    EXPECT_TRUE(block.is_matched_by(storages));
  }
}

}  // namespace
}  // namespace anyfer::cuda
