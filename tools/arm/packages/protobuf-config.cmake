# Generated code must come from the library's own version, so the sysroot's protoc runs under qemu.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/protoc @ONLY CONTENT [[
#!/bin/sh
@CMAKE_SYSROOT@/qemu -L @CMAKE_SYSROOT@ @CMAKE_SYSROOT@/usr/bin/protoc "$@" || exit
# This version stores a cord as a string, but hides its accessors.
case "$*" in *onnx/schema.proto)
  sed -i '/private:$/{N;/unknown ctype/s/private/public/}' "@PROJECT_BINARY_DIR@/src/import/onnx/schema.pb.h"
esac
]])
file(CHMOD ${PROJECT_BINARY_DIR}/protoc PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
set(Protobuf_PROTOC_EXECUTABLE ${PROJECT_BINARY_DIR}/protoc)
find_package(Protobuf MODULE REQUIRED)
