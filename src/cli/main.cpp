#include "cli/command_line.hpp"

int main(int argc, char** argv) { return anyfer::cli::execute(argc, argv); }
