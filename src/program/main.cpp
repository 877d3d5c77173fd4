#include <anyfer/anyfer.h>

int main(int argc, char** argv) { return anyfer_main(argc, argv); }
