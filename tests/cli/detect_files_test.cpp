// `detect` on still images: sources, outputs and settings.

#include <filesystem>

#include "core/error.hpp"
#include "detect_fixture.hpp"
#include "media/image_file.hpp"
#include "vision/paint.hpp"

namespace anyfer::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
namespace fs = std::filesystem;

const Image kRedSquare = with_square(kRed, 8, 16), kBlueSquare = with_square(kBlue, 32, 0);
const Image kThreeSquares = with_square(kBlue, 40, 40, 102, with_square(kGreen, 8, 18, 153, kRedSquare));
const std::string kRedLine = "8.0 16.0 24.0 32.0: red 1.000\n", kBlueLine = "32.0 0.0 48.0 16.0: blue 1.000\n";

using DetectSources = FinderTest;
using DetectOutputs = FinderTest;
using DetectSettings = FinderTest;

TEST_F(DetectSources, AFolderIsSearchedInOrderAndABadFileSkipped) {
  save("in/b/deep.PNG", kBlueSquare);
  save("in/a.png", kRedSquare);
  save("in/._a.png", "what macOS leaves");
  save("in/notes.txt", "a.png");
  save("in/b/cut.png", contents_of(scratch.path("in/a.png")).substr(0, 60));
  save("in/c.bmp", "BM");
  fs::create_directory_symlink(scratch.path("in"), scratch.path("in/loop"));
  const Outcome outcome = shell("detect in");
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_EQ(outcome.out, "in/a.png:\n" + kRedLine + "in/b/deep.PNG:\n" + kBlueLine);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("error: in/b/cut.png: "), HasSubstr("error: in/c.bmp: not an image")));
  expect_refusal(detect({fs::path(save("empty/notes.txt", "")).parent_path()}), 1, "the folder holds no");
}

TEST_F(DetectSources, ListsAndStandardInput) {
  save("in/a b.png", kRedSquare);
  save("in/list.txt", "\xEF\xBB\xBF\r\na b.png \r\n\r\n");
  EXPECT_EQ(shell("detect in/list.txt").out, "in/a b.png:\n" + kRedLine);
  EXPECT_EQ(shell("detect " + save("windows.txt", "\"in\\a b.png\"\r\n")).out,
            scratch.path("in/a b.png:\n") + kRedLine);
  EXPECT_EQ(shell("ls in/*.png | detect --list -").out, "in/a b.png:\n" + kRedLine);
  EXPECT_EQ(shell("cat in/*.png | detect -").out, kRedLine);
  EXPECT_EQ(shell("detect - < 'in/a b.png'").out, kRedLine);
  EXPECT_THAT(shell(": | detect -").err, HasSubstr("the file is empty"));
  expect_refusal(detect({save("none.txt", "\n")}), 1, "none.txt: the list is empty");
}

TEST_F(DetectSources, OnlyVideoNeedsFfmpeg) {
  const Outcome outcome =
      run(detect({save("clip.mp4", "..."), save("a.png", kRedSquare)}), {"PATH=" + scratch.path("")});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.out, HasSubstr(kRedLine));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("clip.mp4: "), HasSubstr("apt install ffmpeg")));
}

TEST_F(DetectSources, OtherDevicesAndSchemesAreRefused) {
  expect_refusal(detect({"/dev/null"}), 1, "not a V4L2 camera");
  expect_refusal(detect({"nosuch://me:hunter2@127.0.0.1/"}), 1, "nosuch://127.0.0.1/: an address must start");
  expect_refusal(detect({save("l.txt", "#rtsp://me:hunter2@127.0.0.1/")}), 1, "#rtsp://127.0.0.1/: No such");
  expect_refusal(detect({save("a.png", kRedSquare), "-o", "rtsp://me:hunter2@127.0.0.1/"}), 1,
                 "rtsp://127.0.0.1/: -o takes a file");
}

TEST_F(DetectSources, AnImageBeyondTheLimitIsRefusedFromItsHeader) {
  std::string jpeg = contents_of(save("huge.jpg", kRedSquare));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\x40\x01\x40\x01");
  const Outcome outcome = run(detect({save("huge.jpg", jpeg)}));
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err, HasSubstr("huge.jpg: an image of 16385x16385 exceeds the limit of 268435456 pixels"));
}

TEST_F(DetectSources, ManyImagesKeepTheirOrderAndTheirOwnBoxesInBatches) {
  constexpr int kImages = 301;
  for (int i = 0; i < kImages; ++i) save(text("in/{:03}.png", i), with_square(Colour(i % 3), i % 47, i % 43));
  for (const Words& options : {Words{}, Words{"--batch", "4"}}) {
    Words arguments = options;
    arguments.push_back(scratch.path("in"));
    const std::vector<Json> frames = frames_of(arguments);
    ASSERT_EQ(frames.size(), kImages);
    for (int i = 0; i < kImages; ++i) {
      EXPECT_EQ(column(frames[i]["detections"], "xyxy"), Json({{i % 47, i % 43, i % 47 + 16, i % 43 + 16}})) << i;
      EXPECT_EQ(frames[i]["detections"][0]["class"], i % 3);
    }
  }
}

TEST_F(DetectSources, WithSeveralDevicesEachResultNamesItsOwn) {
  for (int i = 0; i < 300; ++i) save(text("in/{:03}.png", i), kRedSquare);
  const std::string other = usable_devices().back(), group = "multi:cpu," + other;
  const std::vector<Json> frames = frames_of({scratch.path("in"), "-d", group});
  EXPECT_EQ(frames.size(), 300);
  EXPECT_THAT(column(frames, "device").get<Words>(), ::testing::Each(::testing::AnyOf("cpu", other)));
  const Outcome outcome = shell("detect in/000.png -d " + group);
  EXPECT_THAT(outcome.out, ::testing::MatchesRegex("in/000.png on (cpu|" + other + "):\n" + kRedLine));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("device: cpu"), HasSubstr("device: " + other)));
}

TEST_F(DetectOutputs, EachFormatHoldsTheBoxes) {
  save("in/007.png", kRedSquare);
  save("in/=x,\"y\".png", kBlueSquare);
  save("in/none.png", Image(8, 8));
  const Outcome outcome = shell(
      "cd in; ln -s ../finder.afe .; detect *.png -d cpu --quiet --output ../r.csv "
      "-o ../r.jsonl -o ../r.json -o ../painted --yolo-labels ../labels");
  EXPECT_EQ(outcome.exit_code, 0);
  EXPECT_EQ(outcome.out + outcome.err, "");
  EXPECT_EQ(contents_of(scratch.path("r.csv")), R"(source,frame,time,x1,y1,x2,y2,class,name,score,track,device
"007.png",0,,8.00,16.00,24.00,32.00,0,"red",1.0000,,"cpu"
"'=x,""y"".png",0,,32.00,0.00,48.00,16.00,2,"blue",1.0000,,"cpu"
)");
  const std::vector<Json> frames = parse_lines(contents_of(scratch.path("r.jsonl")));
  EXPECT_EQ(column(frames, "source"), Json({"007.png", "=x,\"y\".png", "none.png"}));
  EXPECT_EQ(frames.at(0), R"({"source": "007.png", "frame": 0, "width": 64, "height": 64, "device": "cpu",
      "precision": "f32", "detections": [{"xyxy": [8, 16, 24, 32], "class": 0, "name": "red", "score": 1}]})"_json);
  EXPECT_EQ(Json::parse(contents_of(scratch.path("r.json")))[0],
            R"({"file_name": "007.png", "image_id": 7, "category_id": 0, "bbox": [8, 16, 16, 16], "score": 1})"_json);
  EXPECT_THAT(files_in("labels"), ElementsAre("007.txt", "=x,\"y\".txt", "none.txt"));
  EXPECT_EQ(contents_of(scratch.path("labels/007.txt")), "0 0.250000 0.375000 0.250000 0.250000\n");
  Image painted = kRedSquare;
  paint(painted, {Object{{{8, 16, 24, 32}, kRed, 1}}}, {"red"});
  EXPECT_EQ(read_image(scratch.path("painted/007.png")), painted);
}

TEST_F(DetectOutputs, CocoResultsTakeTheIdsOfADataSet) {
  save("a.png", kThreeSquares);
  save("ids.json", R"({"images": [{"id": 42, "file_name": "val/a.png"}], "annotations": [],
                       "categories": [{"id": 9, "name": "Blue"}, {"id": 5, "name": "red"}]})");
  EXPECT_EQ(shell("detect a.png -o r.json --coco-ids ids.json").exit_code, 0);
  const Json results = Json::parse(contents_of(scratch.path("r.json")));
  EXPECT_EQ(column(results, "image_id"), Json({42, 42}));
  EXPECT_EQ(column(results, "category_id"), Json({5, 9}));
}

TEST_F(DetectOutputs, SourcesOfOneNameDoNotCollide) {
  for (const char* name : {"x/a.png", "y/a.png", "y/a.jpg"}) save(name, kRedSquare);
  EXPECT_EQ(shell("detect x/a.png y x/a.png -o out --yolo-labels labels").exit_code, 0);
  EXPECT_THAT(files_in("out"), ElementsAre("x/a-2.png", "x/a.png", "y/a.jpg", "y/a.png"));
  EXPECT_THAT(files_in("labels"), ElementsAre("x/a-2.txt", "x/a.txt", "y/a.jpg.txt", "y/a.png.txt"));
}

TEST_F(DetectOutputs, NamesThatAreNotUtf8StayApartAndAreResumed) {
  for (const char* name : {"in/\xC0\xB4.png", "in/\xC3\xA9.png"}) save(name, kRedSquare);
  const std::string command = "detect in -o r.jsonl -o r.csv --resume";
  ASSERT_EQ(shell(command).exit_code, 0);
  for (const char* name : {"in/\xE8\xE9.png", "in/\xED\xA0\x80.png"}) save(name, kRedSquare);
  ASSERT_EQ(shell(command).exit_code, 0);
  EXPECT_THAT(column(parse_lines(contents_of(scratch.path("r.jsonl"))), "source").get<Words>(),
              ElementsAre(R"(in/\xC0\xB4.png)", "in/\xC3\xA9.png", R"(in/\xE8\xE9.png)", R"(in/\xED\xA0\x80.png)"));
  EXPECT_THAT(contents_of(scratch.path("r.csv")), HasSubstr(R"("in/\xE8\xE9.png",0,)"));
}

TEST_F(DetectOutputs, TheLongestNameIsWritten) {
  const std::string name = std::string(251, 'a') + ".png";
  save("in/" + name, kRedSquare);
  EXPECT_EQ(shell("detect in -o out").exit_code, 0);
  EXPECT_THAT(files_in("out"), ElementsAre(name));
}

TEST_F(DetectOutputs, NoInputIsOverwritten) {
  const std::string before = contents_of(save("in/a.png", kRedSquare));
  save("in/a.txt", "a.png");
  save("names.csv", "r\ng\nb");
  fs::create_directory_symlink("in", scratch.path("link"));
  for (const std::string arguments :
       {"in -o in", "in -o link", "in/a.png -o ./in/../in/a.png", "- -o in/a.png <in/a.png",
        "in/a.txt --yolo-labels in", "in --labels names.csv -o names.csv"}) {
    const Outcome outcome = shell("detect --overwrite " + arguments);
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_THAT(outcome.err, HasSubstr("would overwrite the input")) << arguments;
  }
  EXPECT_EQ(contents_of(scratch.path("in/a.png")), before);
  EXPECT_EQ(shell("detect in -o in/out && detect in -o in/out --overwrite").exit_code, 0);
  EXPECT_THAT(files_in("in"), ElementsAre("a.png", "a.txt", "out/a.png"));
}

TEST_F(DetectOutputs, AFullDiskIsAnErrorAndLeavesWholeLines) {
  for (int i = 0; i < 20; ++i) save(text("in/{}.png", i), kRedSquare);
  for (const std::string name : {"full.jsonl", "full.csv", "full.json", "full.png"}) {
    fs::create_symlink("/dev/full", scratch.path(name));
    const Outcome outcome = shell("detect in/0.png -o " + name);
    EXPECT_EQ(outcome.exit_code, 1);
    EXPECT_THAT(outcome.err, HasSubstr(name + ": cannot write: No space left"));
  }
  EXPECT_THAT(shell("detect in >/dev/full").err, HasSubstr("standard output: cannot write: No space left"));
  EXPECT_EQ(shell("ulimit -f 1; detect in -d cpu -o r.jsonl").exit_code, 1);
  EXPECT_THAT(parse_lines(contents_of(scratch.path("r.jsonl"))).size(), AllOf(::testing::Gt(0), ::testing::Lt(20)));
}

TEST_F(DetectOutputs, ResumingFromAnyCutGivesTheFilesOfOneRun) {
  for (int i = 0; i < 6; ++i) save(text("in/{}.png", i), i == 2 ? Image(8, 8) : kThreeSquares);
  const std::string command = "detect in -d cpu -o r.jsonl -o r.csv -o r.json -o out --yolo-labels labels --resume";
  ASSERT_EQ(shell(command).exit_code, 0);
  std::map<std::string, std::string> whole;
  for (const char* name : {"r.jsonl", "r.csv", "r.json", "out/4.png", "labels/3.txt"}) {
    whole[name] = contents_of(scratch.path(name));
  }
  for (const double share : {0.0, 0.02, 0.3, 0.55, 0.8, 0.999, 1.0}) {
    for (const char* name : {"r.jsonl", "r.csv", "r.json"})
      save(name, whole[name].substr(0, whole[name].size() * share));
    for (const char* name : {"out/4.png", "labels/3.txt"}) fs::remove(scratch.path(name));
    const Outcome outcome = shell(command);
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    if (share > 0.5) {
      EXPECT_THAT(outcome.out, Not(HasSubstr("in/0.png"))) << share;
    }
    for (const auto& [name, contents] : whole) EXPECT_EQ(contents_of(scratch.path(name)), contents) << share;
  }
  save("r.csv", "my,own,table\n1,2,3\n");
  EXPECT_THAT(shell(command).err, HasSubstr("r.csv: cannot resume"));
  EXPECT_EQ(contents_of(scratch.path("r.csv")), "my,own,table\n1,2,3\n");
}

TEST_F(DetectSettings, ChooseAmongTheObjects) {
  const std::string image = save("a.png", kThreeSquares);
  const auto names_with = [&](Words options) {
    options.push_back(image);
    return column(frames_of(options).at(0)["detections"], "name").get<Words>();
  };
  EXPECT_THAT(names_with({}), ElementsAre("red", "green", "blue"));
  EXPECT_THAT(names_with({"--classes", "Blue, 0"}), ElementsAre("red", "blue"));
  EXPECT_THAT(names_with({"--classes", "blue", "--classes", "green", "--max-results", "1"}), ElementsAre("green"));
  EXPECT_THAT(names_with({"--exclude-classes", "red", "--conf", "0.5"}), ElementsAre("green"));
  EXPECT_THAT(names_with({"--nms-threshold", "0.5", "--agnostic-nms"}), ElementsAre("red", "blue"));
  EXPECT_THAT(names_with({"--labels", save("l.txt", "warm\nwarm\nother"), "--aggregate-labels", "--iou", "0.5"}),
              ElementsAre("warm"));
  expect_refusal(detect({image, "--classes", "pink"}), 1, "no class 'pink'; the classes are red, green, blue");
  expect_refusal(detect({image, "--labels", save("l.txt", "red\nblue")}), 1, "the model has 3 classes");
  expect_refusal(detect({image, "--head", "detr"}), 1, "the detr head cannot read");
}

TEST_F(DetectSettings, AreStoredInTheEngineAndShownByInspect) {
  const std::string image = save("a.png", kThreeSquares), engine = scratch.path("set.afe");
  const Json settings = R"({"conf": "0.3", "iou": "0.9", "max-results": "7", "classes": "b,c", "exclude-classes": "c",
      "head": "end-to-end", "task": "detect", "scores": "none", "pad": "corner", "pad-value": "0", "resize": "linear",
      "channels": "bgr", "mean": "0,0,0", "std": "255,510,255"})"_json;
  Words compile{"compile", finder, "-o", engine, "--labels", save("l.txt", "a\nb\nc"), "--agnostic-nms"};
  for (const auto& [name, value] : settings.items())
    compile.insert(compile.end(), {"--" + name, value.get<std::string>()});
  ASSERT_EQ(run(compile).exit_code, 0);
  fs::remove(scratch.path("l.txt"));

  Json expected = settings;
  expected.update({{"labels", "a\nb\nc"}, {"agnostic-nms", "true"}, {"aggregate-labels", "false"}});
  EXPECT_EQ(run_json({"inspect", engine})["detector"], expected);
  EXPECT_THAT(run({"inspect", engine}).out, HasSubstr("detector channels: bgr\n"));
  EXPECT_EQ(run({"detect", "--model", engine, image, "--classes", ""}).out.substr(0, 29),
            "40.0 40.0 56.0 56.0: a 0.400\n");
  EXPECT_THAT(run({"detect", "--model", engine, image, "--conf", "0.2"}).out,
              AllOf(HasSubstr("b 0.300"), Not(HasSubstr(" a "))));
  EXPECT_EQ(run({"compile", finder, "-o", engine, "--classes", "pink"}).exit_code, 1);
}

}  // namespace
}  // namespace anyfer::testing
