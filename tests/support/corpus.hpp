#pragma once

#include <gtest/gtest.h>

#include <string>

namespace anyfer::testing {

/// A path inside the corpus, which ANYFER_SHARED (default ../shared) holds.
std::string corpus_path(const std::string& relative);

/// Whether the corpus is there. In CI, its absence also fails the test.
bool has_corpus();

}  // namespace anyfer::testing

#define SKIP_WITHOUT_CORPUS() \
  if (!anyfer::testing::has_corpus()) GTEST_SKIP() << "no corpus: set ANYFER_SHARED"
