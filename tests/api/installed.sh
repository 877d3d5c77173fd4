#!/usr/bin/env bash
# installed.sh BUILD_FOLDER CXX_COMPILER
# Installs anyfer, moves the tree, and builds and runs the examples against it as another project would.
set -euo pipefail
build=$1 cxx=$2 cc=${2%g++}gcc
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "FAILED: $*" >&2
  exit 1
}

# expect TEXT COMMAND...
expect() {
  local output
  output=$("${@:2}") || fail "${*:2}"
  [[ $output == *"$1"* ]] || fail "${*:2} printed no '$1' in: $output"
}

cmake --install "$build" --prefix "$scratch/first"
prefix=$scratch/moved
mv "$scratch/first" "$prefix"
library=$(find "$prefix" -name libanyfer.so)

# What is exported is what the header declares, and what earlier releases exported.
exported=$("${cxx%g++}nm" --dynamic --defined-only --format=just-symbols "$library" | sed 's/@.*//; /^ANYFER_/d' |
  grep -vx anyfer_private_main | sort)
diff <(grep -oE '\banyfer_[a-z_]+\(' "$prefix/include/anyfer/anyfer.h" | tr -d '(' | sort -u) - <<<"$exported"
diff <(sort tests/api/symbols.txt) - <<<"$exported"
if grep -h '#include' "$prefix"/include/anyfer/* | grep -vE '<([a-z_]+|std[a-z]+\.h|anyfer/anyfer\.h)>'; then
  fail "a public header includes a third party's"
fi

warnings='-Wall -Wextra -Wpedantic -Werror'
cmake -S examples -B "$scratch/examples" -G Ninja -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_NO_SYSTEM_FROM_IMPORTED=ON \
  -DCMAKE_CXX_COMPILER="$cxx" -DCMAKE_C_COMPILER="$cc" -DCMAKE_CXX_FLAGS="$warnings" -DCMAKE_C_FLAGS="$warnings"
cmake --build "$scratch/examples"
examples=$scratch/examples

# shellcheck disable=SC2046,SC2086
"$cc" -std=c99 $warnings examples/detect.c -o "$examples/detect_by_pkg_config" -Wl,-rpath,"${library%/*}" \
  $(PKG_CONFIG_PATH=${library%/*}/pkgconfig pkg-config --cflags --libs anyfer)

expect $'called back\nthe request ran on cpu\nlayer add: on cpu' "$examples/one_layer" cpu "$scratch/add.onnx"
expect 'the result is right' "$examples/one_layer" multi:cpu,cpu
expect 'cpu agrees with the reference' "$prefix/bin/anyfer" verify -d cpu "$scratch/add.onnx"
"$examples/cuda_stream" || (($? == 77)) || fail cuda_stream # 77: there is no GPU.

model=${ANYFER_SHARED:-../shared}/corpus/models/onnx/yolox_nano.onnx
if [[ ! -f $model ]]; then
  [[ -z ${CI:-} ]] || fail "no corpus: set ANYFER_SHARED"
  exit 77
fi
boxes=$("$prefix/bin/anyfer" detect -m "$model" samples/coffee.png -d cpu --conf 0.5)
[[ $boxes == *cup* ]] || fail "no cup in: $boxes"
for program in detect detect_c detect_by_pkg_config; do
  expect "$boxes"$'\nfound on cpu' "$examples/$program" "$model" samples/coffee.png cpu
done
