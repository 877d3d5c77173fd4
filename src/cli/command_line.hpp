#pragma once

namespace anyfer::cli {

/// Parses the arguments and runs the command that they name. Reports any failure, and returns the exit code.
int execute(int argc, const char* const* argv);

}  // namespace anyfer::cli
