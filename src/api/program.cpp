#include "api/program.hpp"

#include "cli/command_line.hpp"

int anyfer_private_main(int argc, char** argv) { return anyfer::cli::execute(argc, argv); }
