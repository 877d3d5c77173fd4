# shellcheck shell=bash disable=SC2154
# The part of ./dev that makes the archive and the wheel, and tests them.

# make_release FOLDER
# Fills a new FOLDER from build/, with the unpacked release, its archive and the wheel.
make_release() {
  local release=$PWD/$1/anyfer component version
  set_up_python
  rm -rf "$1"
  for component in anyfer extras dist; do
    cmake --install build --component $component --strip --prefix "$release" >/dev/null
  done
  python tools/dist/licences.py "$toolchain" "$release"
  python tools/dist/isolate.py "$release"
  python tools/dist/check.py "$release"
  version=$(cache_value CMAKE_PROJECT_VERSION)
  tar -C "$1" --sort=name --owner=0 --group=0 --mode=u+w,go=u-w -czf "$1/anyfer-$version-linux-x86_64.tar.gz" anyfer

  # The module brings its own C++ library, as the release's has another name.
  cmake --fresh -S python -B build/python -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -DCMAKE_COMPILE_WARNING_AS_ERROR=ON \
    -DCMAKE_MODULE_LINKER_FLAGS='-static-libstdc++ -Wl,--exclude-libs,ALL' \
    -DCMAKE_PREFIX_PATH="$release" -DPython_EXECUTABLE="$python_environment/bin/python" \
    -Dnanobind_ROOT="$("$python_environment/bin/python" -m nanobind --cmake_dir)"
  exclusively "$build_lock" ninja -C build/python -j"$(nproc)" --quiet
  "$python_environment/bin/python" tools/dist/make_wheel.py "$release" build/python/_native.abi3.so "$version" x86_64
}

# test_release ENVIRONMENT PYTEST_ARG...
# Installs a new wheel in a Python environment, and runs pytest there.
test_release() {
  set_up_ffmpeg
  command_build anyfer
  make_release build/release
  "$1/bin/pip" install --quiet --no-deps --force-reinstall build/release/*.whl
  ANYFER_SHARED=${ANYFER_SHARED:-../shared} ANYFER_DIST=build/release "$1/bin/pytest" --quiet -rs -p no:cacheprovider "${@:2}"
}

command_test_packages() {
  set_up_python
  test_release "$python_environment" tests/python --ignore tests/python/clients "$@"
}

command_test_clients() {
  local environment
  environment=$(python_environment_of tools/setup/python.txt tests/python/clients/requirements.txt)
  test_release "$environment" tests/python/clients "$@"
}

command_dist() {
  build "${ANYFER_CUDA_ARCHITECTURES:-all}" anyfer
  rm -rf dist
  make_release build/staging
  mv build/staging dist
  say "wrote $(echo dist/anyfer-*)"
}
