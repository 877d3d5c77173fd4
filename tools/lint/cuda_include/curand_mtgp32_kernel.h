// Empty: clang includes this cuRAND header in every CUDA file, and the tool chain has no cuRAND.
