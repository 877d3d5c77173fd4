#include "cli/program.hpp"

namespace anyfer::testing {
namespace {

using ::testing::ContainsRegex;

using SeveralDevices = CorpusProgramTest;

TEST_F(SeveralDevices, DetectKeepsItsOrderAndTellsEachShare) {
  Words command{"detect", "-m", model("yolox_nano"), "--threads", "1"};
  for (const std::string name : {"coffee.png", "bus.jpg", "zidane.jpg", "wolf.jpg"}) {
    command.push_back(corpus_path("images/" + name));
  }
  command.insert(command.end(), {"-d", "cpu"});
  const Outcome alone = run(command);
  command.back() = "multi:cpu,cpu";
  const Outcome shared = run(command);
  EXPECT_EQ(shared.exit_code, 0) << shared.err;
  EXPECT_THAT(alone.out, ContainsRegex("cup.*bus.*tie"));
  EXPECT_EQ(shared.out, alone.out);
  EXPECT_THAT(shared.err, ContainsRegex("cpu ran [0-9.]+% of the batches\n.*cpu ran [0-9.]+% of the batches"));
}

}  // namespace
}  // namespace anyfer::testing
