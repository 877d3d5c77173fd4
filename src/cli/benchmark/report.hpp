#pragma once

#include "cli/console.hpp"

namespace anyfer::cli {

/// The JSON of `bench` as lines of text.
void print_bench_report(const Json& report);

}  // namespace anyfer::cli
