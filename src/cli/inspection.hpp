#pragma once

// `inspect` gathers its findings as the object that --json prints; its other forms are made from that.

#include "cli/console.hpp"

namespace anyfer::cli {

void print_inspection(const Json& inspection);

/// The profiled steps as a timeline in the Trace Event format, which Perfetto opens.
Json trace_of(const Json& inspection);

}  // namespace anyfer::cli
