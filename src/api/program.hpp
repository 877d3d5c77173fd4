#pragma once

/// The anyfer program, whose main() calls only this. It takes the process for its own: it handles signals, and may
/// start the executable again with other arguments. It is exported for the program of the same release, and is no part
/// of the API.
extern "C" int anyfer_private_main(int argc, char** argv);
