option(ANYFER_SANITIZE "Check the code under src/ with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ANYFER_FUZZ "Also instrument it for libFuzzer, and build the fuzzers; needs Clang" OFF)

# The tests' own code is compiled as in a plain build, so that the compiler's cache already has it.
set(ANYFER_SOURCE_OPTIONS "")
if(ANYFER_SANITIZE OR ANYFER_FUZZ)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow)
  add_link_options(${sanitizers})
  set(ANYFER_SOURCE_OPTIONS ${sanitizers} -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -Og -g1 -w)
endif()
if(ANYFER_FUZZ)
  list(APPEND ANYFER_SOURCE_OPTIONS -fsanitize=fuzzer-no-link)
endif()
