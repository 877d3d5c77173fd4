#include <anyfer/anyfer.h>

#include "cli/command_line.hpp"

int anyfer_main(int argc, char** argv) { return anyfer::cli::execute(argc, argv); }
