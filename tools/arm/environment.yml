# What the cross-build needs beside the tool chain's Clang: a linker and binary tools that know aarch64.
channels:
  - conda-forge
dependencies:
  - lld=22.1
  - llvm-tools=22.1
