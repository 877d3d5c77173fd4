#include "detect_fixture.hpp"

namespace anyfer::testing {
namespace {

using ::testing::HasSubstr;

/// Of two red boxes, the finder gives the first exactly, and misses the second. It overlaps the blue one by 0.78.
class Eval : public FinderTest {
 protected:
  Eval() {
    save("set/images/val/a.png", with_square(kRed, 8, 16));
    save("set/images/val/b.png", with_square(kBlue, 32, 0));
    save("set/images/val/background.png", Image(64, 64));
    save("set/labels/val/a.txt", "1 0.25 0.375 0.25 0.25\n");
    save("set/labels/val/b.txt", "0 0.65625 0.125 0.25 0.25\n1 0.1 0.8 0.1 0.1\n");
    save("set/data.yaml", "val: images/val\nnames: [Blue, red, pink]\n");
    save("set/annotations/instances_val.json", R"({
        "images": [{"id": 5, "file_name": "a.png"}, {"id": 3, "file_name": "b.png"}, {"id": 9, "file_name": "background.png"}],
        "categories": [{"id": 7, "name": "red"}, {"id": 2, "name": "Blue"}],
        "annotations": [{"image_id": 5, "category_id": 7, "bbox": [8, 16, 16, 16]},
                        {"image_id": 3, "category_id": 2, "bbox": [34, 0, 16, 16]},
                        {"image_id": 3, "category_id": 7, "bbox": [3.2, 48, 6.4, 6.4]}]})");
  }

  Words eval(const std::string& dataset) const { return {"eval", "-m", finder, scratch.path(dataset)}; }

  static void expect_the_scores(const Json& report) {
    EXPECT_EQ(report["images"], 3);
    EXPECT_EQ(column(report["classes"], "name"), Json::array({"Blue", "red"}));
    EXPECT_NEAR(report["classes"][0]["mAP50-95"], 0.6, 1e-6);
    EXPECT_NEAR(report["classes"][1]["mAP50-95"], 51.0 / 101, 1e-6);
    EXPECT_NEAR(report["mAP50"], (1 + 51.0 / 101) / 2, 1e-6);
    EXPECT_TRUE(report["mAP_large"].is_null());
  }
};

TEST_F(Eval, BothLayoutsAndSavedResultsGiveTheSameScores) {
  expect_the_scores(run_json(eval("set")));
  expect_the_scores(run_json(eval("set/data.yaml")));
  const std::string annotations = scratch.path("set/annotations/instances_val.json"), results = scratch.path("r.json");
  expect_the_scores(run_json({"eval", "-m", finder, annotations, "-o", results}));
  expect_the_scores(run_json({"eval", annotations, "--results", results}));
}

TEST_F(Eval, APartThatIsMissingIsNotReplacedByAllImages) {
  save("plain/images/a.png", with_square(kRed, 8, 16));
  save("plain/labels/a.txt", "0 0.25 0.375 0.25 0.25\n");
  EXPECT_EQ(run_json(eval("plain"))["mAP50"], 1);
  expect_refusal({"eval", "-m", finder, scratch.path("plain"), "--split", "test"}, 1, "no folder images/test");
  save("plain/images/train/b.png", Image(8, 8));
  expect_refusal(eval("plain"), 1, "no folder images/val");
}

TEST_F(Eval, FindsImagesByPathsFromWindows) {
  save("set/windows.json", R"({"images": [{"id": 1, "file_name": "images\\val\\a.png"}],
      "categories": [{"id": 1, "name": "red"}],
      "annotations": [{"image_id": 1, "category_id": 1, "bbox": [8, 16, 16, 16]}]})");
  EXPECT_EQ(run_json(eval("set/windows.json"))["mAP50"], 1);
}

TEST_F(Eval, PrintsATableOfClasses) {
  EXPECT_EQ(run(eval("set")).out, R"(class    boxes  mAP50-95   mAP50   mAP75  mAR100
Blue         1    0.6000  1.0000  1.0000  0.6000
red          2    0.5050  0.5050  0.5050  0.5000
all          3    0.5525  0.7525  0.7525  0.5500
3 images; mAP50-95 of small objects 0.5525, medium -, large -
)");
}

TEST_F(Eval, SaysWhatItCouldNotScore) {
  save("set/labels/val/background.txt", "2 0.5 0.5 0.1 0.1");
  save("set/images/val/bad.png", "?");
  const Outcome outcome = run(eval("set"));
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(outcome.err,
              ::testing::AllOf(HasSubstr("no class of that name (see --labels): pink"), HasSubstr("bad.png")));
  EXPECT_THAT(outcome.out, HasSubstr("\n3 images"));

  save("set/data.yaml", "val: images/val\nnames: [cat, dog, pig]\n");
  EXPECT_THAT(run(eval("set")).err, HasSubstr("name the model's with --labels"));
  expect_refusal(eval("none.yaml"), 1, "none.yaml: No such file");
}

}  // namespace
}  // namespace anyfer::testing
