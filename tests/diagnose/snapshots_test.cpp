// Each file in snapshots/ is what `anyfer doctor --from` reads, with one more key, "test": its "origin" (synthetic, or
// the machine that it was saved on), all its "findings" as "SEVERITY ID", and words that the report "says".

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "diagnose/report.hpp"
#include "diagnose/rules/rules.hpp"
#include "host/snapshot_file.hpp"
#include "support/scratch.hpp"

namespace anyfer::diagnose {
namespace {

using Words = std::vector<std::string>;
using ::testing::HasSubstr;

struct Case {
  std::string name, origin;
  Snapshot snapshot;
  Words findings, says;
};

const std::vector<Case>& all_cases() {
  static const std::vector<Case> cases = [] {
    std::vector<Case> found;
    const std::string folder = "tests/diagnose/snapshots/";
    for (const std::string& name : names_in(folder)) {
      const nlohmann::json test = nlohmann::json::parse(testing::contents_of(folder + name)).at("test");
      found.push_back({name, test.at("origin"), load_snapshot(folder + name), test.at("findings"), test.at("says")});
    }
    return found;
  }();
  return cases;
}

Words findings_of(const Diagnosis& diagnosis) {
  Words words;
  const auto add = [&](const std::vector<Finding>& findings) {
    for (const Finding& finding : findings) words.push_back(name_of(finding.severity) + " " + finding.id);
  };
  for (const Examined& examined : diagnosis.accelerators) add(examined.findings);
  add(diagnosis.findings);
  return words;
}

std::set<std::string> rule_ids() {
  std::set<std::string> ids;
  for (const auto rules :
       {kernel_rules(), node_rules(), cuda_rules(), vulkan_rules(), runtime_rules(), caution_rules()}) {
    for (const Rule& rule : rules) ids.insert(rule.id);
  }
  return ids;
}

TEST(Snapshots, EachGivesItsFindingsAndFixes) {
  for (const Case& next : all_cases()) {
    SCOPED_TRACE(next.name);
    const Diagnosis diagnosis = diagnose(next.snapshot);
    EXPECT_EQ(findings_of(diagnosis), next.findings);
    EXPECT_EQ(diagnosis.has_errors(), contains(join(next.findings, ","), "error "));
    EXPECT_EQ(next.origin != "synthetic", next.name.starts_with("real_"));
    const std::string report = join(report_lines(next.snapshot, diagnosis), "\n");
    for (const std::string& words : next.says) EXPECT_THAT(report, HasSubstr(words));
    EXPECT_FALSE(contains(report, "--privileged"));
  }
}

TEST(Snapshots, EveryRuleHasOne) {
  std::set<std::string> covered;
  for (const Case& next : all_cases()) {
    for (const std::string& finding : next.findings) covered.insert(split(finding, ' ').at(1));
  }
  EXPECT_EQ(covered, rule_ids());
}

TEST(Snapshots, TheManualHasEveryRule) {
  const std::string manual = testing::contents_of("docs/troubleshooting.md");
  for (const std::string& id : rule_ids()) EXPECT_TRUE(contains(manual, "`" + id + "`")) << id;
}

TEST(Snapshots, SavingKeepsTheFindings) {
  const testing::Scratch scratch;
  for (const Case& next : all_cases()) {
    save_snapshot(next.snapshot, scratch.path("saved.json"));
    EXPECT_EQ(findings_of(diagnose(load_snapshot(scratch.path("saved.json")))), next.findings) << next.name;
  }
}

TEST(Snapshots, AGpuThatDoesNotWorkAlwaysGetsAFix) {
  std::mt19937 random(8);
  const auto any = [&]() -> const Snapshot& { return all_cases()[random() % all_cases().size()].snapshot; };
  for (int round = 0; round < 2000; ++round) {
    SCOPED_TRACE(round);
    const Snapshot mixed{any().system,        any().engines, any().accelerators, any().kfd,
                         any().opening_nodes, any().cuda,    any().vulkan,       any().runtime_errors};
    const Diagnosis diagnosis = diagnose(mixed);
    ASSERT_GT(report_lines(mixed, diagnosis).size(), diagnosis.accelerators.size());
    for (const Examined& examined : diagnosis.accelerators) {
      if (examined.accelerator.kind != Kind::gpu || !examined.devices.empty()) continue;
      ASSERT_TRUE(examined.is_broken);
      ASSERT_FALSE(examined.findings.at(0).fixes.empty());
    }
  }
}

}  // namespace
}  // namespace anyfer::diagnose
