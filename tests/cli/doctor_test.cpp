#include <filesystem>
#include <thread>

#include "core/process.hpp"
#include "program.hpp"

namespace anyfer::testing {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using ::testing::Contains;
using ::testing::HasSubstr;

const std::string kSnapshots = "tests/diagnose/snapshots/";

Words ids_in(const Outcome& outcome) {
  Words ids;
  const json report = json::parse(outcome.out);
  for (const json& finding : report.at("findings")) ids.push_back(finding.at("id"));
  return ids;
}

class Doctor : public ProgramTest {
 protected:
  /// Puts the broken driver first on the library path, under `name`.
  Outcome run_with_driver(const std::string& name, Words variables, const std::string& seconds = "120") const {
    fs::copy_file(fs::read_symlink("/proc/self/exe").replace_filename("libbroken_driver.so"), scratch.path(name),
                  fs::copy_options::skip_existing);
    variables.push_back("LD_LIBRARY_PATH=" + scratch.path(""));
    return run({"doctor", "--json", "--time", seconds, "--save", scratch.path("saved.json")}, variables);
  }

  json saved() const { return json::parse(contents_of(scratch.path("saved.json"))); }

  std::string manifest_for(const std::string& library) const {
    const json manifest{{"file_format_version", "1.0.0"},
                        {"ICD", {{"library_path", library}, {"api_version", "1.3.0"}}}};
    return "VK_DRIVER_FILES=" + scratch.write("driver.json", manifest.dump());
  }
};

TEST_F(Doctor, EverySnapshotGivesItsFindingsAndExitCode) {
  for (const fs::directory_entry& file : fs::directory_iterator(kSnapshots)) {
    SCOPED_TRACE(file.path());
    const Outcome outcome = run({"doctor", "--json", "--from", file.path()});
    const json report = json::parse(outcome.out);
    json findings = json::array();
    for (const json& finding : report.at("findings")) {
      findings.push_back(finding.at("severity").get<std::string>() + " " + finding.at("id").get<std::string>());
    }
    EXPECT_EQ(findings, json::parse(contents_of(file.path())).at("test").at("findings"));
    const bool has_error = findings.dump().find("\"error ") != std::string::npos;
    EXPECT_EQ(outcome.exit_code, has_error ? 1 : 0);
    EXPECT_EQ(report.at("ok"), !has_error);
  }
}

TEST_F(Doctor, NamesTheFirstBrokenLink) {
  const Words arguments{"doctor", "--from", kSnapshots + "node_permission_denied.json"};
  EXPECT_THAT(
      run(arguments).out,
      HasSubstr("0: AMD GPU 1638 (0000:04:00.0, amdgpu, gfx90c): not usable\n"
                "  ok: on the bus, kernel driver bound, node present\n"
                "  broken: node opens\n"
                "  error: /dev/dri/renderD128 needs the group render, which you are not in [node_permission_denied]\n"
                "    fix: sudo usermod -aG render $USER, and log in again\n"));
  EXPECT_EQ(json::parse(run({"doctor", "--json", "--from", arguments[2]}).out).at("accelerators").at(0).at("chain"),
            json::parse(R"({"bus": "ok", "kernel_driver": "ok", "node": "ok", "node_opens": "broken",
                            "library": "untried", "listed": "untried", "test_kernel": "untried"})"));
}

TEST_F(Doctor, ThisHostIsDiagnosedAlikeFromItsFileAndNothingElseIsWritten) {
  const Outcome live = run({"doctor", "--json", "--save", scratch.path("saved.json")}, {"HOME=" + scratch.path("")});
  const Outcome replayed = run({"doctor", "--json", "--from", scratch.path("saved.json")});
  EXPECT_EQ(ids_in(live), ids_in(replayed));
  EXPECT_EQ(live.exit_code, replayed.exit_code);
  EXPECT_EQ(scratch.names(), Words{"saved.json"});
}

TEST_F(Doctor, SurvivesACudaDriverThatCrashesOrHangs) {
  EXPECT_THAT(ids_in(run_with_driver("libcuda.so.1", {"BROKEN_DRIVER=crash"})), Contains("cuda_driver_unresponsive"));
  EXPECT_EQ(saved().at("cuda").at("ending"), "crashed");
  EXPECT_THAT(ids_in(run_with_driver("libcuda.so.1", {"BROKEN_DRIVER=hang"}, "1")),
              Contains("cuda_driver_unresponsive"));
  EXPECT_EQ(saved().at("cuda").at("ending"), "hung");
}

TEST_F(Doctor, AGpuThatIsListedButRunsNothingIsAnError) {
  const Outcome outcome = run_with_driver("libcuda.so.1", {});
  EXPECT_EQ(outcome.exit_code, 1);
  EXPECT_THAT(ids_in(outcome), Contains("cuda_driver_too_old"));
  EXPECT_EQ(saved().at("cuda").at("devices").at(0).at("address"), "0000:fe:00.0");
}

TEST_F(Doctor, SurvivesAVulkanDriverThatCrashes) {
  const Outcome outcome =
      run_with_driver("driver.so", {"BROKEN_DRIVER=crash", manifest_for(scratch.path("driver.so"))});
  EXPECT_THAT(ids_in(outcome), Contains("vulkan_driver_unresponsive"));
}

TEST_F(Doctor, KeepsWhatTheVulkanLoaderComplainsOf) {
  run({"doctor", "--save", scratch.path("saved.json")}, {manifest_for("libvulkan_absent.so")});
  EXPECT_THAT(saved().at("vulkan").at("errors").get<Words>(),
              Contains(::testing::StartsWith("libvulkan_absent.so: cannot open")));
}

TEST_F(Doctor, RefusesBadFilesAndOptions) {
  const std::string file = scratch.write("notes.json", "[1, 2]");
  expect_refusal({"doctor", "--from", file}, 1, "notes.json: not a snapshot");
  expect_refusal({"doctor", "--from", scratch.path("absent.json")}, 1, "absent.json");
  expect_refusal({"doctor", "--from", file, "--save", file}, 1, "notes.json");
  expect_refusal({"doctor", "--from", ""}, 2, "name is empty");
  expect_refusal({"doctor", "--save", ""}, 2, "name is empty");
  expect_refusal({"doctor", "--pid", "4194304"}, 1, "there is no process");
  expect_refusal({"doctor", "--pid", "1", "--", "true"}, 2, "excludes");
  expect_refusal({"doctor", "--jsno"}, 2, "--jsno");
  expect_refusal({"doctor", "report.json"}, 2, "report.json");
  expect_refusal({"doctor", "--", "/absent"}, 1, "cannot run /absent");
}

TEST_F(Doctor, AProcessThatUsesNoGpu) {
  const Process sleeper({"sleep", "600"}, {});
  const Outcome outcome = run({"doctor", "--pid", std::to_string(sleeper.id()), "--time", "0.1"});
  EXPECT_THAT(outcome.out, ::testing::StartsWith("uses a GPU: no ("));
  EXPECT_EQ(outcome.exit_code, 1);
}

TEST_F(Doctor, AThreadStandsForItsProcess) {
  std::thread([&] {
    const std::string thread = fs::read_symlink("/proc/thread-self").filename();
    EXPECT_THAT(run({"doctor", "--pid", thread, "--time", "0.1"}).out,
                ::testing::AllOf(HasSubstr("uses a GPU: "), ::testing::Not(HasSubstr("ended"))));
  }).join();
}

TEST_F(Doctor, ACommandKeepsItsOptionsOutputAndExitCode) {
  const Outcome outcome =
      run({"doctor", "--json", "--", "sh", "-c", "echo \"$@\"; exit 7", "run", "--json", "--", "[a,b]", ""});
  EXPECT_EQ(outcome.err, "--json -- [a,b] \n");
  EXPECT_EQ(json::parse(outcome.out).at("exit_code"), 7);
  EXPECT_NE(json::parse(outcome.out).at("uses_gpu"), "yes");
}

TEST_F(CorpusProgramTest, AutoPointsToDoctorOnlyIfItPassedOverAGpu) {
  const Words hidden{"CUDA_VISIBLE_DEVICES=", "VK_DRIVER_FILES=/dev/null"};
  const bool has_gpu = run({"doctor"}, hidden).out.find("no GPU was found") == std::string::npos;
  const std::string notes = run({"bench", model("super_resolution"), "-t", "0.01"}, hidden).err;
  EXPECT_THAT(notes, HasSubstr("using the CPU"));
  EXPECT_EQ(notes.find("anyfer doctor") != std::string::npos, has_gpu);
}

}  // namespace
}  // namespace anyfer::testing
