#include <unistd.h>

#include <filesystem>

#include "core/error.hpp"
#include "core/process.hpp"
#include "program.hpp"

namespace anyfer::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

const std::string kAmd = "tests/diagnose/snapshots/healthy-amd.json";

/// The PATH holds only stand-ins for the engines, which print each argument in brackets and exit with 42.
class Container : public ProgramTest {
 protected:
  void install(const std::string& engine, const std::string& version) const {
    const std::string script = text(
        "#!/bin/sh\n[ \"$1\" = --version ] && echo '{}' && exit\nprintf '[%s]' {} \"$@\"\nexit 42\n", version, engine);
    fs::permissions(scratch.write(engine, script), fs::perms::owner_all);
  }

  Outcome run_container(Words arguments) const {
    arguments.insert(arguments.begin(), "container");
    return run(arguments, {"PATH=" + scratch.path(""), "DOCKER_HOST=unix://" + scratch.path("none"),
                           "SUDO_UID=" + std::to_string(getuid()), "SUDO_GID=" + std::to_string(getgid()),
                           "https_proxy=http://proxy.example:3128"});
  }
};

TEST_F(Container, RunHandsEverythingToTheEngineAndReturnsItsExitCode) {
  install("docker", "Docker version 28.3.2, build 578ccf6");
  const Outcome outcome = run_container({"run",
                                         "-v",
                                         "/my data:/data:ro",
                                         "--from",
                                         kAmd,
                                         "--image",
                                         "rocm/pytorch",
                                         "-e",
                                         "A=[1,2]",
                                         "--rocm",
                                         "--network",
                                         "host",
                                         "-p8080:80",
                                         "--",
                                         "run",
                                         "doctor",
                                         "--image",
                                         "it's",
                                         "",
                                         "--",
                                         "-h"});
  EXPECT_EQ(outcome.exit_code, 42) << outcome.err;
  EXPECT_THAT(outcome.out, StartsWith("[docker][run][--rm]"));
  EXPECT_THAT(outcome.out, HasSubstr("[--device][/dev/dri/renderD128][--device][/dev/kfd][--group-add][992]"));
  EXPECT_THAT(outcome.out, HasSubstr(text("[--user][{}:{}]", getuid(), getgid())));
  EXPECT_THAT(outcome.out, HasSubstr(fs::current_path().filename().string()));
  EXPECT_THAT(outcome.out, HasSubstr("[--env][https_proxy]"));
  EXPECT_THAT(outcome.out, EndsWith("[-v][/my data:/data:ro][-e][A=[1,2]][--network][host][-p8080:80][rocm/pytorch]"
                                    "[run][doctor][--image][it's][][--][-h]"));
}

TEST_F(Container, ADryRunPrintsTheSameCommand) {
  install("docker", "Docker version 28.3.2, build 578ccf6");
  Words arguments{"run", "--", "sh", "-c", "echo \"$HOME\" 'a\nb'"};
  const Outcome real = run_container(arguments);
  arguments.insert(arguments.begin() + 1, "--dry-run");
  const Outcome dry = run_container(arguments);
  EXPECT_EQ(dry.exit_code, 0);
  EXPECT_EQ(run_process({"sh", "-c", "PATH=$0; " + dry.out, scratch.path("")}, 60).output, real.out);
}

TEST_F(Container, TheEngineIsTheOneInstalled) {
  const Words arguments{"run", "--", "true"};
  EXPECT_THAT(run_container(arguments).err, HasSubstr("error: cannot run docker"));
  install("podman", "podman version 5.5.2");
  EXPECT_THAT(run_container(arguments).out, StartsWith("[podman]"));
  install("docker", "podman version 5.5.2");
  EXPECT_THAT(run_container(arguments).out, StartsWith("[podman]"));
  install("docker", "Docker version 28.3.2, build 578ccf6");
  EXPECT_THAT(run_container(arguments).out, StartsWith("[docker]"));
  EXPECT_THAT(run_container({"run", "--engine", "podman", "--", "true"}).out, StartsWith("[podman]"));
}

TEST_F(Container, PrintsEachFormat) {
  EXPECT_THAT(run_container({"--from", kAmd}).out, StartsWith("--device /dev/dri/renderD128 --group-add 992 "));
  EXPECT_THAT(run_container({"--from", kAmd, "--format", "Podman", "--image", "a/b:1"}).out, EndsWith(" a/b:1\n"));
  EXPECT_THAT(run_container({"--from", kAmd, "--format", "compose"}).out, StartsWith("services:\n"));
  EXPECT_THAT(run_container({"--from", kAmd, "--format", "kubernetes"}).out, HasSubstr("amd.com/gpu: 1\n"));
}

TEST_F(Container, RefusesWrongUsage) {
  expect_refusal({"container", "run", "--dry-run", "ls"}, 2, "needs -- and then a command");
  expect_refusal({"container", "run", "--dry-run", "--"}, 2, "needs -- and then a command");
  expect_refusal({"container", "run", "--dry-run", "rocm/pytorch", "--", "ls"}, 2, "an image goes after --image");
  expect_refusal({"container", "run", "--dry-run", "-v", "a:/a", "-it", "ubuntu", "--", "ls"}, 2, "'ubuntu' is no");
  expect_refusal({"container", "--from", ""}, 2, "name is empty");
  expect_refusal({"container", "--format", "lxc"}, 2, "lxc");
  expect_refusal({"container", "--image=--privileged"}, 2, "no image's name");
}

}  // namespace
}  // namespace anyfer::testing
