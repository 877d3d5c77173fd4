#include "program.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "core/error.hpp"

namespace anyfer::testing {
namespace {

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

}  // namespace

std::string program_path() {
  const char* given = std::getenv("ANYFER_PROGRAM");
  return given ? given : std::filesystem::read_symlink("/proc/self/exe").replace_filename("anyfer");
}

Outcome ProgramTest::run(Words arguments, Words variables) const {
  arguments.insert(arguments.begin(), program_path());
  variables.push_back("XDG_CACHE_HOME=" + scratch.path(""));
  for (char** inherited = environ; *inherited; ++inherited) variables.emplace_back(*inherited);  // The first counts.

  const Scratch streams;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, streams.path("out").c_str(), O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, streams.path("err").c_str(), O_WRONLY | O_CREAT, 0600);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0].c_str(), &actions, nullptr, pointers_to(arguments).data(),
                                pointers_to(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  int status = 0;
  if (error != 0 || waitpid(child, &status, 0) != child) fail("cannot run {}", arguments[0]);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), contents_of(streams.path("out")),
          contents_of(streams.path("err"))};
}

nlohmann::json ProgramTest::run_json(Words arguments) const {
  arguments.emplace_back("--json");
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.exit_code, 0) << outcome.err;
  return nlohmann::json::parse(outcome.out);
}

void ProgramTest::expect_refusal(const Words& arguments, int exit_code, const std::string& cause) const {
  SCOPED_TRACE(::testing::PrintToString(arguments));
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.exit_code, exit_code);
  EXPECT_EQ(outcome.out, "");
  EXPECT_THAT(outcome.err, ::testing::MatchesRegex("error: [^\n]*\n"));
  EXPECT_THAT(outcome.err, ::testing::HasSubstr(cause));
}

Words ProgramTest::usable_devices() const {
  Words ids;
  const nlohmann::json survey = run_json({"devices"});
  for (const nlohmann::json& device : survey.at("devices")) {
    const bool is_software = device.at("properties").value("type", "") == "software";
    const bool is_dla = device.at("device").get<std::string>().starts_with("dla");
    if (device.at("usable") && !is_software && !is_dla) ids.push_back(device.at("device"));
  }
  EXPECT_THAT(ids, ::testing::Contains("cpu"));
  return ids;
}

}  // namespace anyfer::testing
