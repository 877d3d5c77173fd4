// Images, videos and folders as people really have them.

#include <linux/videodev2.h>

#include <csignal>
#include <filesystem>

#include "core/error.hpp"
#include "media/image_file.hpp"
#include "media/video/inputs.hpp"
#include "video_fixture.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
namespace fs = std::filesystem;

class OrdinaryFiles : public VideoTest {
 protected:
  OrdinaryFiles() { save("square.png", with_square(kRed, 8, 16)); }

  static std::string shared_case(const std::string& name) {
    return fs::absolute(corpus_path("../cases/files/" + name));
  }

  /// The tags of a video, and its Y, U and V averaged over a part at the right of its first frame.
  std::pair<Words, std::string> look_of(const std::string& path) const {
    return {probe(path, "v", "stream=color_space,color_transfer,color_primaries"),
            shell(text("ffmpeg -i {} -frames:v 1 -vf crop=8:8:iw-12:ih-12,scale=2:2:flags=area:out_range=tv -pix_fmt "
                       "yuv420p -f rawvideo -",
                       path))
                .out};
  }

  void expect_same_look(const std::string& source, const std::string& set_up = "") const {
    SCOPED_TRACE(source);
    const Outcome outcome = shell(set_up + "detect --conf 1 -o copy.mp4 " + source);
    ASSERT_EQ(outcome.exit_code, 0) << outcome.err;
    const auto [tags, samples] = look_of(source);
    const auto [copy_tags, copy_samples] = look_of(scratch.path("copy.mp4"));
    EXPECT_EQ(copy_tags, tags);
    ASSERT_EQ(copy_samples.size(), 6);
    for (int i = 0; i < 6; ++i)
      EXPECT_NEAR(static_cast<uint8_t>(copy_samples[i]), static_cast<uint8_t>(samples.at(i)), 3);
  }
};

TEST_F(OrdinaryFiles, WhatWorksWhenNamedWorksInAFolderAndAList) {
  const Words images{"a.jfif", "b.bmp", "c.TIF", "d.gif", "e.ppm", "f.pgm", "g.tga", "h.jp2", "i", "j.v2"};
  ASSERT_EQ(
      shell("mkdir in; for name in b.bmp c.TIF d.gif e.ppm f.pgm g.tga h.jp2; do ffmpeg -i square.png in/$name; done;"
            "cp square.png in/i; cp in/b.bmp in/j.v2")
          .exit_code,
      0);
  save("in/a.jfif", with_square(kRed, 8, 16));
  save("in/k.recording", contents_of(clip("k.mkv", 2)));
  make_video(scratch.path("in/l.gif"), moving_square(3));
  ASSERT_EQ(shell("ls in/* >list.txt").exit_code, 0);
  const std::vector<Json> frames = frames_of({scratch.path("in"), "-o", scratch.path("out")});
  ASSERT_EQ(frames.size(), images.size() + 2 + 3);
  for (size_t i = 0; i < images.size(); ++i) {
    EXPECT_FALSE(frames[i].contains("time"));
    EXPECT_EQ(frames[i]["detections"].at(0)["xyxy"], Json({8, 16, 24, 32})) << images[i];
    EXPECT_EQ(frames_of({scratch.path("in/" + images[i])}).at(0), frames[i]);
  }
  EXPECT_EQ(frames_of({scratch.path("list.txt")}), frames);
  EXPECT_THAT(files_in("out"), ElementsAre("a.jfif", "b.bmp", "c.TIF", "d.gif", "e.ppm", "f.jpg", "g.jpg", "h.jpg",
                                           "i.jpg", "j.jpg", "k.mp4", "l.mp4"));
  ASSERT_EQ(shell("detect square.png -o painted.png").exit_code, 0);
  for (const char* name : {"out/b.bmp", "out/c.TIF", "out/e.ppm"}) {
    EXPECT_EQ(read_image(scratch.path(name)), read_image(scratch.path("painted.png"))) << name;
  }
  EXPECT_EQ(read_image(scratch.path("out/d.gif")).width(), 64);
}

TEST_F(OrdinaryFiles, ATruncatedOneIsRefused) {
  for (const std::string name : {"a.bmp", "a.tif", "a.gif", "a.ppm"}) {
    const std::string whole = contents_of(save(name, read_image("samples/coffee.png")));
    const Outcome outcome = run(detect({save(name, whole.substr(0, whole.size() / 2))}));
    EXPECT_EQ(outcome.exit_code, 1) << name;
    EXPECT_EQ(outcome.out, "") << name;
  }
}

TEST_F(OrdinaryFiles, ATiffIsTurnedUprightAndOneOfJpegIsRefused) {
  // Two grey pixels in a row, which orientation 6 makes a column. The directory lies beyond the first 64 KiB.
  std::string tiff =
      std::string("II*\0\0\0\2\0\x10\x20", 10) + std::string((2 << 16) - 10, '\0') + std::string("\x08\0", 2);
  for (const auto& [tag, value] : {std::pair{0, 2}, {1, 1}, {2, 8}, {6, 1}, {17, 8}, {18, 6}, {22, 1}, {23, 2}}) {
    tiff += {static_cast<char>(tag), 1, 3, 0, 1, 0, 0, 0, static_cast<char>(value), 0, 0, 0};
  }
  const Image image = read_image(save("turned.tif", tiff + std::string(4, '\0')));
  EXPECT_EQ(image.size(), (Size{1, 2}));
  EXPECT_THAT(std::vector(image.row(0), image.row(2)), ElementsAre(16, 16, 16, 32, 32, 32));
  tiff.replace(tiff.size() - 12, 12, std::string{3, 1, 3, 0, 1, 0, 0, 0, 7, 0, 0, 0});
  EXPECT_THAT(run(detect({save("jpeg.tif", tiff)})).err, HasSubstr("JPEG compression"));
}

TEST_F(OrdinaryFiles, LinkedFoldersAreSearchedOnceAndTheRestIsCounted) {
  for (const char* name : {"in/z/a.png", "elsewhere/b.png", "in/.hidden/c.png"}) save(name, with_square(kRed, 0, 0));
  for (const char* name : {"in/a.txt", "in/b.TXT", "in/c.pdf"}) save(name, "text");
  const Outcome outcome =
      shell("cd in; ln -s ../elsewhere linked; ln -s z again; ln -s . loop; ln -s .. up; cd ..; detect in --json");
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_THAT(column(parse_lines(outcome.out), "source").get<Words>(), ElementsAre("in/linked/b.png", "in/z/a.png"));
  EXPECT_THAT(outcome.err,
              ::testing::EndsWith("passed over 7 in the folders: 1 .pdf, 2 .txt, 1 hidden, 3 linked again\n"));
}

TEST_F(OrdinaryFiles, ListsAsWindowsAndSpreadsheetsSaveThem) {
  save("in/sub/a, b.png", with_square(kRed, 8, 16));
  for (const std::string line : {".\\sub\\a, b.png\r\n", "\xEF\xBB\xBF\"sub\\a, b.png\"\r\n\r\n",
                                 "\"sub/a, b.png\",,\r\n,,\r\n", "sub/a, b.png\t\r", "sub/a, b.png;\r\n"}) {
    EXPECT_EQ(frames_of({save("in/LIST.TXT", line)}).size(), 1) << line;
  }
  expect_refusal(detect({save("in/wide.txt", std::string("\xFF\xFE"
                                                         "a\0",
                                                         4))}),
                 1, "if it is UTF-16, save it as UTF-8");
  expect_refusal(detect({save("in/outer.txt", "LIST.TXT")}), 1, "a list cannot name a list");
}

TEST_F(OrdinaryFiles, AJpegMayLackItsEndMarkerButNothingElse) {
  for (const std::string name : {"progressive.jpg", "grey.jpg", "cmyk.jpg"}) {
    const std::string path = "tests/vision/images/" + name, whole = contents_of(path);
    EXPECT_EQ(read_image(save(name, whole.substr(0, whole.size() - 2))), read_image(path));
    for (const size_t size : {whole.rfind("\xFF\xDA"), whole.size() - 6}) {
      EXPECT_THAT([&] { read_image(save(name, whole.substr(0, size))); },
                  ::testing::ThrowsMessage<Error>(HasSubstr("truncated")));
    }
  }
}

TEST_F(OrdinaryFiles, ADarkOneScoresTheSameBesideABrightOneInADynamicallyQuantisedModel) {
  SKIP_WITHOUT_CORPUS();
  const Outcome outcome =
      run({"detect", "-m", shared_case("dynq.onnx"), "--batch", "2", shared_case("dark.png"), shared_case("t.jpg")});
  EXPECT_THAT(outcome.out, ::testing::AllOf(HasSubstr("a 0.877"), HasSubstr("a 1.000"))) << outcome.err;
}

TEST_F(OrdinaryFiles, AHeicIsReadWholeOrRefused) {
  SKIP_WITHOUT_CORPUS();
  const std::string heic = contents_of(shared_case("tiled.heic"));
  for (const char* name : {"a.heic", "misnamed.jpg", "bare"}) {
    const Json frame = frames_of({save(name, heic)}).at(0);
    EXPECT_EQ(Json({frame["width"], frame["height"]}), Json({1280, 720})) << name;
  }
  const std::string one_tile =
      R"(case "$*" in *ppm*) exec "$real" -f lavfi -i color=s=512x512 -frames:v 1 -c:v ppm -f image2pipe -;; esac)";
  EXPECT_THAT(shell(with_ffmpeg(one_tile) + "detect a.heic").err, HasSubstr("decodes only 512x512"));
  EXPECT_THAT(shell("cp a.heic a.mp4; detect a.mp4").err, HasSubstr("a HEIC or AVIF image is read only"));
}

TEST_F(OrdinaryFiles, AVideoThatChangesItsSizeKeepsEachFramesShape) {
  std::string video;
  for (const auto& [size, start] : {std::pair{"128x64", "0"}, {"64x128", "0.3"}, {"256x128", "0.6"}}) {
    video +=
        contents_of(make_video(scratch.path(text("{}.ts", size)), text("color=red:s={}:r=10:d=0.3", size),
                               {"-c:v", "libx264", "-qp", "0", "-preset", "ultrafast", "-output_ts_offset", start}));
  }
  const std::vector<Json> frames = frames_of({save("resized.ts", video), "-o", scratch.path("out.mp4"), "--conf", "1"});
  EXPECT_THAT(column(frames, "width").get<std::vector<int>>(), ElementsAre(128, 128, 128, 64, 64, 64, 256, 256, 256));
  EXPECT_THAT(column(frames, "height").get<std::vector<int>>(), ElementsAre(64, 64, 64, 128, 128, 128, 128, 128, 128));
  EXPECT_EQ(frames_of({scratch.path("out.mp4")}).at(4)["detections"].at(0)["xyxy"], Json({48, 0, 80, 64}));
  for (const Json& frame : frames_of({scratch.path("resized.ts"), "--stride", "2"})) {
    EXPECT_EQ(frame["time"], frames.at(frame["frame"])["time"]);
  }
}

TEST_F(OrdinaryFiles, APaintedVideoKeepsTheColoursOfItsSource) {
  for (const std::string tags :
       {"unknown:color_trc=unknown", "bt709:color_primaries=bt709:color_trc=bt709", "smpte170m",
        "bt2020nc:color_primaries=bt2020:color_trc=smpte2084", "bt709:range=pc"}) {
    fs::remove(scratch.path("source.mp4"));
    expect_same_look(make_video(scratch.path("source.mp4"),
                                "color=0xB43232:s=64x64:d=0.1,format=yuv420p,setparams=colorspace=" + tags));
  }
  SKIP_WITHOUT_CORPUS();
  for (const char* name : {"bars_untagged709.mp4", "bars_hlg.mp4"}) expect_same_look(shared_case(name));
}

TEST_F(OrdinaryFiles, AnFfmpegWithoutLibx264WritesVideo) {
  clip("a.mkv", 5);
  for (const auto& [missing, codec] : {std::pair{"x264", "h264"}, {"264", "mpeg4"}}) {
    const std::string set_up = with_ffmpeg(
        text(R"(case "$*" in -encoders) "$real" -encoders | grep -v {}; exit;; *x264*) exit 1;; esac)", missing));
    for (const std::string name : {"out.mp4", "out.mov", "out.mkv"}) {
      EXPECT_EQ(shell(text("{}detect -q a.mkv -o {}", set_up, name)).err, "");
      EXPECT_THAT(probe(scratch.path(name), "v", "stream=codec_name,nb_read_frames"), ElementsAre(text("{},5", codec)));
    }
  }
}

TEST_F(OrdinaryFiles, AFileOnAServerIsReadOnceThoughItStatesNoDuration) {
  clip("a.mkv", 30);
  const std::string recording = shell("ffmpeg -i a.mkv -live 1 -f webm -").out,
                    photo = contents_of(save("a.jpg", with_square(kRed, 0, 0)));
  const LoopbackServer server([&](const Connection& client) {
    const std::string request = client.request();
    const std::string& body = request.starts_with("GET /video") ? recording : photo;
    const bool is_sized = !request.starts_with("GET /unsized");
    client.send(text("HTTP/1.0 200 OK\r\n{}\r\n{}", is_sized ? text("content-length: {}\r\n", body.size()) : "", body));
  });
  for (const auto& [path, count] :
       {std::pair{"/video", 30}, {"/video?key=secret", 30}, {"/photo", 1}, {"/unsized?id=7", 1}}) {
    Running running(detect({"http://" + server.host() + path, "--json"}), errors());
    ASSERT_FALSE(running.next_frame().contains("dropped")) << path;
    const Outcome rest = running.finish(0);
    EXPECT_EQ(rest.exit_code, 0);
    EXPECT_EQ(1 + parse_lines(rest.out).size(), count) << path;
  }
}

TEST(Webcam, KeepsTheFormatThatItIsSetTo) {
  EXPECT_THAT(camera_format(V4L2_PIX_FMT_MJPEG, 1920, 1080),
              ElementsAre("-video_size", "1920x1080", "-input_format", "mjpeg"));
  EXPECT_THAT(camera_format(V4L2_PIX_FMT_YUYV, 640, 480),
              ElementsAre("-video_size", "640x480", "-input_format", "yuyv422"));
}

}  // namespace
}  // namespace anyfer::testing
