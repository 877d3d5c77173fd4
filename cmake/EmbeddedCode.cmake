# GPU code is embedded compressed, and unpack_code() gives it back. zstd leaves a quarter of SPIR-V, and half of what
# nvcc's own compression leaves, whose better mode drivers before CUDA 12.4 cannot read.

find_program(ANYFER_ZSTD zstd REQUIRED NO_CMAKE_FIND_ROOT_PATH)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

# Followed by FILE, the command that writes FILE.zst.
set(ANYFER_PACK_CODE ${ANYFER_ZSTD} -17 --quiet --force)
