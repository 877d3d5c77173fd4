// Keeps the table in docs/operators.md equal to the code's. With ANYFER_UPDATE_DOCS set, it rewrites the page.

#include <gtest/gtest.h>

#include "core/files.hpp"
#include "operators/table.hpp"
#include "support/scratch.hpp"

namespace anyfer::testing {
namespace {

constexpr const char* kPage = "docs/operators.md";
constexpr std::string_view kMarker = "<!-- The rest is generated: ANYFER_UPDATE_DOCS=1 build/bin/operators_tests -->\n";

/// Operators with the same limits share a row.
std::string table_of(const OperatorFamily& family) {
  std::map<std::string_view, std::string> by_limits;
  for (const Operator& op : family.operators) {
    std::string& types = by_limits[op.limits];
    types += text("{}{}", types.empty() ? "" : ", ", op.type);
  }
  std::string table = text("\n### {}\n\n| Operators | Limits |\n|---|---|\n", family.title);
  for (const auto& [limits, types] : by_limits) table += text("| {} | {} |\n", types, limits);
  return table;
}

TEST(Documentation, ListsEveryOperator) {
  size_t count = 0;
  std::string tables;
  for (const OperatorFamily* family : operator_families()) {
    count += family->operators.size();
    tables += table_of(*family);
  }
  const std::string page = contents_of(kPage);
  ASSERT_NE(page.find(kMarker), std::string::npos);
  const std::string wanted =
      text("{}{}\n{} operators, in operator sets {} to {}.\n{}", page.substr(0, page.find(kMarker)), kMarker, count,
           kOldestVersion, kNewestVersion, tables);
  if (std::getenv("ANYFER_UPDATE_DOCS")) write_file(kPage, std::as_bytes(std::span(wanted)));
  EXPECT_EQ(contents_of(kPage), wanted);
}

}  // namespace
}  // namespace anyfer::testing
