// Follows the copy engine through the second map of a convolution that joins two images.

#include "backends/cuda/offers/conv/joined.hpp"

#include <map>

#include "block.hpp"

namespace anyfer::cuda {
namespace {

/// For the offset of each pixel of the region's output, that of the pixel that the copy reads for it.
std::map<int64_t, int64_t> sources_of(const Step& region) {
  std::vector<int64_t> copied;
  const View &from = region.parts[0].inputs[0].view, &to = region.output.view;
  for_each_offset(from, [&](int64_t offset) { copied.push_back(offset - from.offset); });
  const int64_t pixels = to.shape[2] * to.shape[3], channels = region.parts[0].output.shape()[1];
  std::map<int64_t, int64_t> sources;
  for_each_offset(to.sliced(1, 0, 1), [&](int64_t offset) {
    const int64_t number = std::ssize(sources);
    sources[offset - to.offset] = copied[number / pixels * pixels * channels + number % pixels];
  });
  return sources;
}

std::map<int64_t, int64_t> follow_map(const ConvChoice& choice) {
  const TiledConv& conv = choice.conv;
  const std::vector<MapAxis> axes = joined_axes(choice.joined, conv.tiling);
  std::map<int64_t, int64_t> sources;
  for (int number = 0; number < conv.tiling.tiles.count(); ++number) {
    const TileEntry tile = conv.tile_entry(number);
    const Pixel corner = join_of(choice).place_of(tile.first_tap);
    const int starts[] = {0, corner.x, corner.y, corner.image};
    for (int row = 0; row < conv.rows; ++row) {
      if (!tile.spot.has(conv.row_spot(row))) continue;
      int64_t& offset = sources[tile.spot.output + conv.row_spot(row).output];
      for (int axis = 0, rest = row; axis < std::ssize(axes); rest /= axes[axis++].box) {
        const int at = starts[axis] + rest % axes[axis].box;
        EXPECT_LT(at, axes[axis].size);
        offset += int64_t{at} * axes[axis].stride;
      }
    }
  }
  return sources;
}

TEST(JoinedConv, ReadsWhatTheCopyWould) {
  for (const testing::ChainCase& each : testing::joined_cases()) {
    SCOPED_TRACE(each.name);
    const Step region = Block(each).region;
    ASSERT_EQ(region.parts.size(), each.layers);
    const ConvChoices choices = shortlist_of(joined_choices(region, kSmallHopper));
    ASSERT_FALSE(choices.empty());
    for (const ConvChoice& choice : choices) {
      EXPECT_EQ(choice.joined.is_doubled, each.name.find("neck") != std::string::npos);
      EXPECT_EQ(follow_map(choice), sources_of(region));
      const WgmmaJoin join = join_of(choice);
      const int chunk = choice.conv.tiling.chunk_slices, seam = static_cast<int>(region.parts[1].pieces[0][0].channels);
      for (int channel = 0; channel < choice.conv.inputs; ++channel) {
        ASSERT_EQ(join.has(channel / choice.conv.step_channels() / chunk * chunk),
                  !region.parts[1].pieces[0][channel < seam ? 0 : 1].is_input);
      }
    }
  }
}

}  // namespace
}  // namespace anyfer::cuda
