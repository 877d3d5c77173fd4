// Decoding, encoding and resizing. opencv.json holds OpenCV's results, and make_images.py wrote it.

#include <gmock/gmock.h>
#include <zlib.h>

#include <nlohmann/json.hpp>

#include "graph/builder.hpp"
#include "media/bicubic.hpp"
#include "media/image_file.hpp"
#include "runtime/execution.hpp"
#include "support/corpus.hpp"
#include "support/devices.hpp"
#include "support/framing.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::StartsWith;

const std::string kFolder = "tests/vision/";

nlohmann::json opencv(const char* section) {
  return nlohmann::json::parse(contents_of(kFolder + "opencv.json")).at(section);
}

int64_t checksum(const Image& image) { return crc32(0, image.bytes().data(), image.bytes().size()); }

Image noise(int width, int height) {
  Image image(width, height);
  for (uint64_t i = 0; i < image.bytes().size(); ++i) image.row(0)[i] = i * i * 2654435761 >> 13;
  return image;
}

void expect_opencv_pixels(const char* section, const std::string& folder) {
  const std::map<std::string, std::vector<int64_t>> files = opencv(section);
  ASSERT_GE(files.size(), 8);
  for (const auto& [name, expected] : files) {
    const Image image = read_image(folder + name);
    EXPECT_EQ((std::vector<int64_t>{image.width(), image.height(), checksum(image)}), expected) << name;
  }
}

TEST(Bicubic, IsWithinOneLevelOfOpenCv) {
  constexpr uint8_t kLevels[3][5] = {{0, 255, 40, 200, 10}, {250, 3, 90, 0, 255}, {30, 180, 255, 60, 120}};
  Image whole(7, 4);
  for (int y = 0; y < 3; ++y) {
    for (int x = 0; x < 5; ++x) whole.pixel(x, y)[1] = kLevels[y][x];
  }
  const auto expect_green = [&](Size size, const std::vector<int>& expected) {
    const Image resized = resize_bicubically(whole.crop({.size = {5, 3}}), size);
    ASSERT_EQ(resized.bytes().size(), Image::kChannels * expected.size());
    for (size_t i = 0; i < resized.bytes().size(); ++i)
      EXPECT_NEAR(resized.bytes()[i], i % Image::kChannels == 1 ? expected[i / Image::kChannels] : 0, 1) << i;
  };
  expect_green({7, 4}, {0,   176, 235, 36,  181, 140, 0,   193, 123, 56,  54,  49,  115, 191,
                        211, 94,  59,  155, 20,  81,  252, 0,   110, 241, 255, 116, 62,  114});
  expect_green({3, 2}, {113, 46, 102, 97, 219, 111});
}

TEST(ImageFile, DecodesGreyCmykAlphaAndTurnedFilesAsOpenCv) { expect_opencv_pixels("own", kFolder); }

TEST(ImageFile, DecodesPngSuiteAndEveryOrientationAsOpenCv) {
  SKIP_WITHOUT_CORPUS();
  expect_opencv_pixels("corpus", corpus_path(""));
}

TEST(ImageFile, RefusesEveryTruncation) {
  const Scratch scratch;
  for (const char* name : {"progressive.jpg", "cmyk.jpg", "turned.png", "lossy.webp", "alpha.webp"}) {
    const std::string file = contents_of(kFolder + "images/" + name);
    for (size_t size = 0; size + 2 < file.size(); size += 7) {
      const std::string path = scratch.write(name, file.substr(0, size));
      EXPECT_THAT(error_of([&] { read_image(path); }), StartsWith(path + ": ")) << size << " bytes";
    }
  }
}

TEST(ImageFile, NamesTheCause) {
  const Scratch scratch;
  const auto error_for = [](const std::string& path) { return error_of([&] { read_image(path); }); };
  EXPECT_THAT(error_for(scratch.path("none.jpg")), AllOf(HasSubstr("none.jpg"), HasSubstr("No such file")));
  EXPECT_THAT(error_for(scratch.write("empty.jpg", "")), HasSubstr("empty.jpg: the file is empty"));
  EXPECT_THAT(error_for(scratch.write("text.jpg", "<html>")), HasSubstr("not an image in a known format"));

  std::string huge = contents_of(kFolder + "images/grey.jpg");
  huge.replace(huge.find("\xFF\xC0") + 5, 4, "\xF0\xF0\xF0\xF0");  // The height and the width.
  EXPECT_THAT(error_for(scratch.write("huge.jpg", huge)), HasSubstr("61680x61680 exceeds the limit"));
}

TEST(ImageFile, TellsTheFormatFromTheContent) {
  const Scratch scratch;
  const std::string png = kFolder + "images/turned.png";
  EXPECT_EQ(read_image(scratch.write("misnamed.jpg", contents_of(png))), read_image(png));
}

TEST(ImageFile, WritesWhatItReads) {
  const Scratch scratch;
  const Image photo = read_image("samples/coffee.png");
  for (const auto& [name, tolerance] : {std::pair{"a.png", 0}, {"b.JPG", 3}, {"c.jpeg", 3}, {"d.webp", 3}}) {
    write_image(scratch.path(name), photo);
    const Image copy = read_image(scratch.path(name));
    ASSERT_EQ(copy.size(), photo.size());
    double error = 0;
    for (size_t i = 0; i < photo.bytes().size(); ++i) error += std::abs(copy.bytes()[i] - photo.bytes()[i]);
    EXPECT_LE(error / photo.bytes().size(), tolerance) << name;
  }
  EXPECT_THAT(error_of([&] { write_image(scratch.path("e.heic"), photo); }), HasSubstr("must end in .jpg"));
  EXPECT_EQ(scratch.names().size(), 4);
}

Image resize(const Image& source, Size size, const std::shared_ptr<Device>& device) {
  const Tensor frame = Tensor::from_bytes({DType::u8, {std::ssize(source.bytes())}}, std::as_bytes(source.bytes()));
  const Tensor framing = tensor_of({source.width(), source.height(), size.width, size.height, 0, 0});
  Graph graph;
  const Value planes = make_node(Letterbox{size.height, size.width}, {add_input(graph, "frame", frame.type()),
                                                                      add_input(graph, "framing", framing.type())});
  graph.outputs = {{"pixels", transpose(planes, {0, 2, 3, 1})}};

  Execution request(std::make_shared<ExecutionPlan>(graph, std::make_shared<WeightStore>(device), Precision::f32));
  request.set_input(0, frame);
  request.set_input(1, framing);
  request.submit();
  Image resized(size.width, size.height);
  std::ranges::copy(request.output(0).converted(DType::u8).values<uint8_t>(), resized.row(0));
  return resized;
}

TEST(Resize, IsBitExactWithOpenCv) {
  const std::vector<std::array<int64_t, 5>> cases = opencv("resized");
  ASSERT_GE(cases.size(), 40);
  for (const auto& [width, height, new_width, new_height, expected] : cases) {
    const Size size{static_cast<int>(new_width), static_cast<int>(new_height)};
    const Image source = noise(width, height);
    for (const std::shared_ptr<Device>& device : usable_devices()) {
      EXPECT_EQ(checksum(resize(source, size, device)), expected)
          << device->info().id << ": " << width << "x" << height << " to " << new_width << "x" << new_height;
    }
  }
}

}  // namespace
}  // namespace anyfer::testing
