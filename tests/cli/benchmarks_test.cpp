#include <filesystem>

#include "cli/program.hpp"
#include "core/files.hpp"
#include "core/npy.hpp"
#include "engine/engine.hpp"

namespace anyfer::testing {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

/// Its model squares an image of 8 by 8, in batches of any size.
class Benchmarks : public ProgramTest {
 protected:
  Benchmarks() {
    const TensorType type{DType::f32, {kUnknownDim, 3, 8, 8}};
    const Network network{{{"x", type}}, {{"y", type}}, {}, {{"square", "Mul", 17, {"x", "x"}, {"y"}}}};
    write_file(engine, encode_engine(network, {}, {}));
    write_file(tensor, encode_npy(Tensor({DType::f32, {2, 3, 8, 8}})));
  }

  nlohmann::json bench(Words options) const {
    options.insert(options.begin(), {"bench", engine, "-t", "0.05"});
    return run_json(options);
  }

  Words app(Words flags) const {
    flags.insert(flags.begin(), {"benchmark_app", "-m", engine});
    return flags;
  }

  /// What benchmark_app prints, for 10 iterations.
  std::string summary(Words flags) const {
    flags.insert(flags.begin(), {"-niter", "10"});
    const Outcome outcome = run(app(flags));
    EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
    return outcome.out;
  }

  std::string engine = scratch.path("square.afe"), tensor = scratch.path("two.npy");
};

TEST_F(Benchmarks, BenchReportsEveryFigure) {
  const nlohmann::json result =
      bench({"-d", "cpu", "-i", "x=" + tensor, "--requests", "3", "--with-transfers", "--pinned"});
  EXPECT_EQ(result["batch"], 2);
  EXPECT_EQ(result["requests"], 3);
  double previous = 0;
  for (const char* key : {"min", "median", "p90", "p95", "p99", "max"}) {
    EXPECT_GE(result["latency_ms"][key], std::exchange(previous, result["latency_ms"][key].get<double>())) << key;
  }
  for (const char* key : {"upload", "compute", "download"}) EXPECT_GT(result["phases_ms"][key], 0) << key;
  for (const char* key : {"load", "compile", "first_run"}) EXPECT_GT(result["start_ms"][key], 0) << key;
  EXPECT_GT(result["peak_memory_bytes"]["host"], 1 << 20);
  EXPECT_EQ(result["peak_memory_bytes"]["device"], 3 * 2 * 1536);
  EXPECT_THAT(result["gpu_usage"]["used"].get<std::string>(), AnyOf("no", "unavailable"));
  EXPECT_THAT(
      run({"bench", engine, "-t", "0"}).out,
      ContainsRegex("latency: median .*\nthroughput: .*\nphases: upload .*\nstart: load .*\npeak memory: .*\nGPU use"));
}

TEST_F(Benchmarks, BenchGathersRequests) {
  const nlohmann::json result = run_json(
      {"bench", engine, "-t", "0.5", "-d", "cpu", "--auto-batch", "4", "--auto-batch-wait", "100", "--requests", "8"});
  EXPECT_EQ(result["shares"][0]["requests"], result["runs"]);
  EXPECT_GT(result["runs"].get<int>(), 2 * result["shares"][0]["runs"].get<int>());
}

TEST_F(Benchmarks, MultiWorksWhereThereAreRequestsToShare) {
  const nlohmann::json result = bench({"-d", "MULTI:cpu,cpu"});
  EXPECT_EQ(result["device"], "multi:cpu,cpu");
  EXPECT_GT(result["requests"], 1);
  EXPECT_NEAR(result["shares"][0]["share"].get<double>() + result["shares"][1]["share"].get<double>(), 1, 1e-5);
  EXPECT_EQ(bench({"-d", "multi:cpu,cpu", "--mode", "latency"})["requests"], 1);
  EXPECT_EQ(
      run_json({"run", engine, "-d", "multi:cpu,cpu", "-i", "x=" + tensor, "-o", scratch.path("y.npz")})["device"],
      "cpu");
  EXPECT_EQ(run_json({"compile", engine, "-d", "multi:cpu,cpu", "-o", scratch.path("b.afe")})["device"],
            "multi:cpu,cpu");
  expect_refusal({"inspect", engine, "-d", "multi:cpu,cpu"}, 1, "one device at a time");
  expect_refusal({"bench", engine, "-d", "multi:cpu"}, 2, "multi:A,B");
}

TEST_F(Benchmarks, HeteroIsOneDeviceToEveryCommand) {
  const nlohmann::json inspection = run_json({"inspect", engine, "-d", "hetero:cpu,cpu"});
  EXPECT_EQ(inspection["device"], "hetero:cpu,cpu");
  EXPECT_EQ(inspection["steps"][0]["device"], "cpu");
  EXPECT_EQ(inspection["copies"], nlohmann::json::array());
  EXPECT_EQ(run_json({"verify", engine, "-d", "hetero:cpu,cpu"})["agrees"], true);
}

TEST_F(Benchmarks, TheAppPrintsTheSummaryThatScriptsParse) {
  EXPECT_THAT(summary({}), ContainsRegex("\n\\[ INFO ] Execution Devices: \\[ CPU ]\n"
                                         "\\[ INFO ] Count:               10 iterations\n"
                                         "\\[ INFO ] Duration:            [0-9.]+ ms\n"
                                         "\\[ INFO ] Latency:\n"
                                         "\\[ INFO ]    Median:           [0-9.]+ ms\n"
                                         "\\[ INFO ]    Average:          [0-9.]+ ms\n"
                                         "\\[ INFO ]    Min:              [0-9.]+ ms\n"
                                         "\\[ INFO ]    Max:              [0-9.]+ ms\n"
                                         "\\[ INFO ] Throughput:          [0-9.]+ FPS\n$"));
  EXPECT_THAT(summary({"-t", "0.1"}), ContainsRegex("Duration: +[0-9]{3,}\\."));
}

TEST_F(Benchmarks, TheAppTakesEveryFlag) {
  EXPECT_THAT(
      summary({"-d", "CPU", "-use_device_mem", "-inference_only=false", "-hint", "tput", "-nireq=3", "-nstreams", "2",
               "-nthreads", "1", "-infer_precision", "f32", "-latency_percentile", "90", "-pc", "-cache_dir", "none"}),
      AllOf(HasSubstr("with 3 inference requests"), HasSubstr("   90 percentile: "),
            ContainsRegex("square +EXECUTED")));
  EXPECT_THAT(summary({"-api", "sync", "-nireq", "4", "-pc=false", "-inference_only", "false"}),
              AllOf(HasSubstr("with 1 inference requests"), ::testing::Not(HasSubstr("EXECUTED"))));
  EXPECT_THAT(summary({"-d", "MULTI:CPU,CPU"}), HasSubstr("Execution Devices: [ CPU CPU ]"));
  EXPECT_THAT(summary({"-d", "HETERO:CPU,CPU"}), HasSubstr("Execution Devices: [ CPU CPU ]"));
  EXPECT_THAT(summary({"-d", "BATCH:CPU(4)"}), HasSubstr("with 8 inference requests"));
  EXPECT_THAT(summary({"-d", "AUTO", "-hint", "ctput"}), HasSubstr("CPU ]"));
  EXPECT_THAT(run({"benchmark_app", "-h"}).out, HasSubstr("-use_device_mem"));
}

TEST_F(Benchmarks, TheAppShapesAndFillsTheInputs) {
  summary({"-b", "2", "-i", tensor});
  summary({"-i", "x:samples," + scratch.write("raw.BIN", std::string(768, '\0')), "-inference_only=false"});
  summary({"-shape", "[?,3,4..16,4]", "-data_shape", "x[1,3,4,4][2,3,16,4]"});
  expect_refusal(app({"-shape", "[1,3,?,8]"}), 1, "-data_shape");
  const auto fails_with = [](const std::string& cause) {
    return ::testing::FieldsAre(1, ::testing::_, HasSubstr(cause));
  };
  EXPECT_THAT(run(app({"-shape", "x[1,3,5,5]", "-i", tensor})),
              fails_with("it holds f32[2, 3, 8, 8], but the input 'x' takes f32[1, 3, 5, 5]"));
  std::filesystem::create_directory(scratch.path("empty"));
  EXPECT_THAT(run(app({"-i", scratch.path("empty")})), fails_with("the folder has no images"));
}

TEST_F(Benchmarks, TheAppRefusesAnyOtherFlagByName) {
  for (const std::string flag : {"-ip", "-layout", "-report_type", "--pin", "-pcsort"}) {
    expect_refusal(app({flag, "u8"}), 2, flag + " is not supported");
  }
  expect_refusal({"benchmark_app"}, 2, "-m is required");
  expect_refusal(app({"-d", "NPU"}), 2, "'NPU' is none of");
  expect_refusal(app({"-hint", "fast"}), 2, "-hint");
  expect_refusal(app({"-shape", "[1,3"}), 2, "not a shape");
  expect_refusal(app({"-d", "GPU.999"}), 1, "usable");
}

}  // namespace
}  // namespace anyfer::testing
