#include "api/networks.hpp"
#include "support/corpus.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::MatchesRegex;
using ::testing::Pair;

Model reloaded(const Model& model, anyfer_format format, const Options& options = {}) {
  const std::vector<char> file = model.serialise(format, options);
  return Model::from_memory(file.data(), file.size());
}

TEST(Devices, AreSurveyedAndNeverReplacedInSilence) {
  EXPECT_THAT(anyfer_version(), MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
  EXPECT_THAT(survey_devices().at(0), FieldsAre("cpu", cpu().info().name, ""));
  EXPECT_THAT([] { Device("cuda:999"); }, fails(ANYFER_NO_DEVICE, "cuda:999 is not usable"));

  Names notices;
  anyfer_set_notice_handler([](void* lines, const char* line) { static_cast<Names*>(lines)->emplace_back(line); },
                            &notices);
  const Device device;
  anyfer_set_notice_handler(nullptr, nullptr);
  EXPECT_EQ(notices.size(), device.info().id == "cpu" ? 1 : 0);
}

TEST(Options, MistakesAreRefusedByName) {
  const std::pair<const char*, const char*> mistakes[] = {{"colour=red", "\"colour=red\" is not an option"},
                                                          {"batch", "\"batch\" is not an option"},
                                                          {"batch=", "batch: \"\" is not a number"},
                                                          {"batch=1.5", "not a whole number"},
                                                          {"auto_batch=0", "from 1 to 1024"},
                                                          {"tune=nan", "tune: \"nan\""},
                                                          {"shape=1x3", "not an input and its shape"},
                                                          {"precision=f8", "\"f8\" is none of"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { Plan(doubler(), cpu(), {mistake.first}); }, fails(ANYFER_INVALID_CALL, mistake.second));
  }
  EXPECT_THAT([] { Plan(doubler(), cpu(), {"precision=f16"}); }, fails(ANYFER_INVALID_MODEL, "cpu cannot run in f16"));
  EXPECT_THAT([] { doubler().serialise(ANYFER_ONNX, {"batch=2"}); }, fails(ANYFER_INVALID_CALL, "batch=2"));
}

TEST(Builder, EveryKindOfAttributeSurvivesBothFormats) {
  const Type type{ANYFER_F32, {1, 1, 2}};
  Builder builder(17);
  builder.input("x", type).output("y", type).metadata("task", "test");
  builder.layer("sum", "Sum", {"leaky", "listed", "given", "state"}, {"y"});  // Before what it reads.
  builder.layer("turn", "Transpose", {"x"}, {"turned"}, {{"perm", Shape{1, 0, 2}}});
  builder.layer("same", "Einsum", {"turned"}, {"same"}, {{"equation", "abc->abc"}});
  builder.layer("leak", "LeakyRelu", {"same"}, {"leaky"}, {{"alpha", 0.5F}});
  builder.layer("list", "Constant", {}, {"listed"}, {{"value_floats", Floats{10, 20}}});
  builder.layer("give", "Constant", {}, {"given"}, {{"value", floats({2}, {100, 200})}});
  builder.constant("zeros", floats({1, 2, 2}, {0, 0, 0, 0}));
  builder.layer("recur", "RNN", {"x", "zeros", "zeros"}, {"", "state"},
                {{"hidden_size", int64_t{2}}, {"activations", Names{"Tanh"}}});
  const Model built = builder.build();
  for (const Model& model : {built, reloaded(built, ANYFER_ENGINE), reloaded(built, ANYFER_ONNX)}) {
    EXPECT_THAT(run(Plan(model, cpu()), floats({1, 1, 2}, {-2, 3})).read<float>(), ElementsAre(109, 223));
    EXPECT_THAT(model.metadata(), ElementsAre(Pair("task", "test")));
  }

  builder.layer("other", "RNN", {"x", "zeros", "zeros"}, {"", "z"},
                {{"hidden_size", int64_t{2}}, {"activations", Names{"Unheard"}}});
  const Model refused = builder.output("z", type).build();
  for (const anyfer_format format : {ANYFER_ENGINE, ANYFER_ONNX}) {
    EXPECT_THAT([&] { Plan(reloaded(refused, format), cpu()); }, fails(ANYFER_INVALID_MODEL, "Unheard"));
  }
}

TEST(Builder, SaysWhatIsWrongWithANetwork) {
  const Type type{ANYFER_F32, {2}};
  const auto with_layer = [&](const std::string& kind, const Names& inputs) {
    return [=] { Plan(Builder(17).input("x", type).layer("a", kind, inputs, {"y"}).output("y", type).build(), cpu()); };
  };
  EXPECT_THAT(with_layer("Relu", {"z"}), fails(ANYFER_INVALID_MODEL, "\"z\" is used but never defined"));
  EXPECT_THAT(with_layer("Relu", {"y"}), fails(ANYFER_INVALID_MODEL, "cycle"));
  EXPECT_THAT(with_layer("Rulu", {"x"}), fails(ANYFER_INVALID_MODEL, "unsupported operator: Rulu"));
  EXPECT_THAT(with_layer("Add", {"x"}), fails(ANYFER_INVALID_MODEL, "node \"a\" (Add)"));
  EXPECT_THAT([] { Builder(17).build(); }, fails(ANYFER_INVALID_MODEL, "no outputs"));
  EXPECT_THAT([] { Builder(3); }, fails(ANYFER_INVALID_CALL, "operator set 3"));
  EXPECT_THAT([] { Builder(17).input("x", {ANYFER_F32, {-2}}); }, fails(ANYFER_INVALID_CALL, "-2"));
  EXPECT_THAT([] { Builder(17).input("x", {8, {}}); }, fails(ANYFER_INVALID_CALL, "string"));
}

TEST(Models, AnEngineKeepsItsOptionsAndItsPortsStayOpen) {
  const Model model = reloaded(doubler(), ANYFER_ENGINE, {"batch=4"});
  EXPECT_THAT(model.inputs(), ElementsAre(FieldsAre("x", FieldsAre(ANYFER_F32, ElementsAre(-1, 3)))));
  EXPECT_THAT(Plan(model, cpu()).outputs(), ElementsAre(FieldsAre("y", FieldsAre(ANYFER_F32, ElementsAre(4, 3)))));
  EXPECT_THAT(Plan(model, cpu(), {"shape=x=2x3"}).inputs()[0].type.shape, ElementsAre(2, 3));
}

TEST(Models, DamagedBytesAreRefused) {
  for (const anyfer_format format : {ANYFER_ENGINE, ANYFER_ONNX}) {
    const std::vector<char> file = doubler().serialise(format);
    for (size_t bytes = 0; bytes < file.size(); ++bytes) {
      EXPECT_THAT([&] { Plan(Model::from_memory(file.data(), bytes), cpu()); },
                  fails(ANYFER_INVALID_MODEL, "the model in memory: "));
    }
  }
  EXPECT_THAT([] { Model("none.onnx"); }, fails(ANYFER_INVALID_MODEL, "none.onnx: No such file"));
}

TEST(Models, ARealModelWrittenAsOnnxGivesTheSameAnswers) {
  SKIP_WITHOUT_CORPUS();
  const Model model(corpus_path("models/onnx/ppocr_mobile_v2_cls.onnx"));
  Floats pixels(3 * 48 * 96);
  for (size_t i = 0; i < pixels.size(); ++i) pixels[i] = static_cast<float>(i % 17) / 17;
  const auto scores_of = [&](const Model& each) {
    Request request(Plan(each, cpu(), {"shape=x=1x3x48x96"}));
    request.bind_input("x", floats({1, 3, 48, 96}, pixels));
    request.run();
    return request.output(each.outputs()[0].name).read<float>();
  };
  EXPECT_EQ(scores_of(reloaded(model, ANYFER_ONNX)), scores_of(model));
}

TEST(CApi, NullIsRefusedAndLeavesTheResultAlone) {
  anyfer_plan* plan = nullptr;
  EXPECT_EQ(anyfer_plan_compile(nullptr, cpu().get(), nullptr, &plan), ANYFER_INVALID_CALL);
  EXPECT_STREQ(anyfer_last_error(), "model is NULL");
  EXPECT_EQ(plan, nullptr);
  EXPECT_EQ(anyfer_plan_compile(doubler().get(), cpu().get(), nullptr, nullptr), ANYFER_INVALID_CALL);
  EXPECT_EQ(anyfer_request_run(nullptr), ANYFER_INVALID_CALL);
  EXPECT_EQ(anyfer_tensor_read(nullptr, nullptr, 0), ANYFER_INVALID_CALL);
  EXPECT_EQ(anyfer_builder_set_attribute(Builder(17).get(), "a", ANYFER_INT, nullptr, 1), ANYFER_INVALID_CALL);
  EXPECT_EQ(anyfer_model_input(nullptr, 0), nullptr);
  EXPECT_EQ(anyfer_request_device(nullptr), nullptr);
  anyfer_request_free(nullptr);
}

}  // namespace
}  // namespace anyfer::testing
