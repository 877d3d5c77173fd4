// A large model's weights stay in its file.

#include "import/weight_files.hpp"

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "core/files.hpp"
#include "import/onnx/writer.hpp"
#include "runtime/devices.hpp"
#include "runtime/runner.hpp"
#include "support/scratch.hpp"
#include "support/tensors.hpp"

namespace anyfer::testing {
namespace {

class WeightsInFiles : public ::testing::Test {
 protected:
  static constexpr int64_t kWidth = 256;

  WeightsInFiles() {
    const TensorType row{DType::f32, {1, kWidth}}, ballast{DType::u8, {WeightFiles::kLeastFileBytes}};
    write_file(path_, onnx::write_model({{{"x", row}},
                                         {{"y", row}},
                                         {{"matrix", matrix_}, {"unused", Tensor(ballast)}},
                                         {{"y", "MatMul", 17, {"x", "matrix"}, {"y"}}}}));
  }

  /// Plans the model anew, which packs its weights again, and takes a row of them.
  void expect_first_row(Model& model) const {
    Tensor x({DType::f32, {1, kWidth}});
    x.values<float>()[0] = 1;
    Runner runner(model, open_device("cpu", 1).device);
    runner.run({x});
    EXPECT_THAT(runner.output(0).to_floats(), ::testing::ElementsAreArray(matrix_.values<float>().first(kWidth)));
  }

  void overwrite() const { std::ofstream(path_) << "something else"; }

  Scratch scratch_;
  std::string path_ = scratch_.path("model.onnx");
  Tensor matrix_ = random_tensor({DType::f32, {kWidth, kWidth}}, 1, 1);
};

TEST_F(WeightsInFiles, OutlastTheFilesName) {
  Model model(path_);
  std::filesystem::remove(path_);
  overwrite();
  expect_first_row(model);
  expect_first_row(model);
}

TEST_F(WeightsInFiles, AreNeverWrongOnceTheFileIsWrittenTo) {
  Model in_files(path_), in_memory(path_, {}, Model::Weights::in_memory);
  expect_first_row(in_files);
  overwrite();
  expect_first_row(in_memory);
  try {
    expect_first_row(in_files);  // Where protobuf copies all that it parses, no weights stay in a file.
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), ::testing::HasSubstr("has been written to since the model was loaded"));
  }
}

TEST_F(WeightsInFiles, StayInAnEngineFileToo) {
  write_file(path_, Model(path_).serialise());
  Model model(path_);
  expect_first_row(model);
  overwrite();
  EXPECT_THAT([&] { expect_first_row(model); }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("load it again")));
}

TEST_F(WeightsInFiles, AreReadOnlyWhenNeededAndCheckedThen) {
  const std::vector<std::byte> content = read_file(path_, INT32_MAX);
  const TensorType type{DType::u8, {WeightFiles::kLeastTensorBytes}};
  const std::span<const std::byte> elements = std::span(content).subspan(5, type.bytes());
  const Tensor stored = WeightFiles().leave_in(path_, 5, type, elements).value(), own = stored.forgettable();
  EXPECT_TRUE(std::ranges::equal(own.bytes(), elements));
  overwrite();
  EXPECT_EQ(stored.forgettable().fingerprint(), fingerprint_of(elements));
  own.forget_elements();
  EXPECT_THAT([&] { own.bytes(); }, ::testing::ThrowsMessage<Error>(::testing::HasSubstr("load it again")));
}

TEST(StoredTensors, StayInMemoryIfEveryPlanReadsThem) {
  const Tensor elements = random_tensor({DType::f32, {100}}, 1, 1);
  int reads = 0;
  const Tensor stored = Tensor::stored(elements.type(), elements.fingerprint(), [&] { return ++reads, elements; });
  for (int plan = 0; plan < 100; ++plan) EXPECT_EQ(stored.forgettable().to_floats(), elements.to_floats());
  EXPECT_GT(reads, 2);
  EXPECT_LT(reads, 20);
}

}  // namespace
}  // namespace anyfer::testing
