#include "api/program.hpp"

int main(int argc, char** argv) { return anyfer_private_main(argc, argv); }
