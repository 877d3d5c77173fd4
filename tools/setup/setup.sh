# shellcheck shell=bash disable=SC2034
# The part of ./dev that fills the user's cache folder: the tool chain, and what the tests need.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/anyfer
toolchain=$cache/toolchain-$(sha256sum environment.yml | cut -c1-12)
# Builds from several checkouts take turns, as each uses every core.
build_lock=$toolchain/.build-lock

# The last release that runs on Python 3.8.
rattler_version=0.25.0
onnx_tests_version=1.22.0

fill_folder() {
  local folder=$1
  [[ ! -f $folder/.complete ]] || return 0
  rm -rf "$folder" "$scratch"
  mkdir "$scratch"
  trap 'rm -rf "$scratch"' EXIT
  "$2" "$folder"
  touch "$folder/.complete"
}

# once FOLDER FUNCTION
# Has FUNCTION make FOLDER, with $scratch for its temporary files, unless it has done so to the end before. A marker
# tells, not a rename, because environments hold their own path.
once() {
  local scratch=$cache/scratch
  mkdir -p "$cache"
  [[ -f $1/.complete ]] || exclusively "$cache/.setup-lock" fill_folder "$@"
}

create_with_rattler() {
  local python=python3
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 8))' 2>/dev/null ||
    die "the set-up needs micromamba, or python3 (3.8 or later), on the PATH"
  if ! python3 -m pip --version &>/dev/null; then
    python3 -m venv "$scratch/venv" &>/dev/null ||
      die "python3 has neither pip nor a working venv: install the python3-pip package, or micromamba"
    python=$scratch/venv/bin/python
  fi
  "$python" -m pip install --quiet --target "$scratch/modules" --only-binary py-rattler \
    "py-rattler==$rattler_version" 'PyYAML==6.*'
  PYTHONPATH=$scratch/modules "$python" tools/setup/create_environment.py "$1" "$2" "$cache/conda"
}

# create_environment DESCRIPTION FOLDER
create_environment() {
  if command -v micromamba >/dev/null; then
    micromamba create --yes --quiet --override-channels --no-pin --file "$1" --prefix "$2" --root-prefix "$cache/conda"
  else
    create_with_rattler "$@"
  fi
}

create_toolchain() {
  say "installing the tool chain (2.5 GB) in $1"
  create_environment environment.yml "$1"
}

# LD_LIBRARY_PATH stays, as it may lead to the GPU's driver. Our programs' and the tools' own run paths outrank it.
forget_other_toolchains() {
  unset CC CXX CFLAGS CXXFLAGS CPPFLAGS LDFLAGS CPATH C_INCLUDE_PATH CPLUS_INCLUDE_PATH LIBRARY_PATH LD_RUN_PATH \
    COMPILER_PATH GCC_EXEC_PREFIX CUDA_HOME CUDA_PATH CUDAToolkit_ROOT CUDACXX CUDAHOSTCXX CUDAFLAGS CUDAARCHS \
    CONDA_PREFIX CONDA_BUILD_SYSROOT PREFIX HOST DESTDIR PYTHONHOME PYTHONPATH MYPYPATH \
    "${!CMAKE_@}" "${!NVCC_@}" "${!PKG_CONFIG@}"
  export PIP_USER=0 PIP_REQUIRE_VIRTUALENV=0 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore
}

set_up_toolchain() {
  [[ $(uname -sm) == "Linux x86_64" ]] || die "the tool chain is for Linux x86_64, and this is $(uname -sm)"
  # The compiler's specs and the tools' launchers hold this path unquoted.
  [[ $cache == /* && $cache != *[[:space:]:\;,%\"\'\$\\\#]* ]] ||
    die "the tool chain cannot work in '$cache': set XDG_CACHE_HOME to an absolute path without spaces or any of :;,%\"'\$\\#"
  forget_other_toolchains
  once "$toolchain" create_toolchain
  export PATH=$toolchain/bin:$PATH PYTHONNOUSERSITE=1
  # Relative paths in the compiler's cache let checkouts share it.
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1
}

create_ffmpeg_environment() {
  say "installing ffmpeg, for the tests of video"
  create_environment tools/setup/ffmpeg.yml "$1"
}

# Only these two programs go on the PATH, so that no other of the environment hides one of the tool chain's.
set_up_ffmpeg() {
  local environment
  environment=$cache/ffmpeg-$(sha256sum tools/setup/ffmpeg.yml | cut -c1-12)
  once "$environment" create_ffmpeg_environment
  mkdir -p "$environment/exposed"
  ln -sf ../bin/ffmpeg ../bin/ffprobe "$environment/exposed"
  export PATH=$environment/exposed:$PATH
}

# The lines of the requirements that follow "# alone" are installed without what they ask for.
create_python_environment() {
  say "installing the Python packages of ${requirements[*]}"
  python -m venv "$1"
  "$1/bin/pip" install --quiet --no-compile --requirement <(sed '/^# alone/,$d' "${requirements[@]}")
  sed -n '/^# alone/,$p' "${requirements[@]}" | sed 1d | xargs -r "$1/bin/pip" install --quiet --no-compile --no-deps
}

# python_environment_of REQUIREMENTS...
# Prints the folder. It is called in a command substitution, which does not inherit -e.
python_environment_of() {
  set -e
  local requirements=("$@") folder
  folder=$cache/python-$(cat "$@" | sha256sum | cut -c1-12)
  once "$folder" create_python_environment >&2
  echo "$folder"
}

set_up_python() { python_environment=$(python_environment_of tools/setup/python.txt); }

unpack_onnx_node_tests() {
  say "fetching the node tests of ONNX $onnx_tests_version"
  python -m pip download --quiet --no-deps --only-binary :all: --dest "$scratch" "onnx==$onnx_tests_version"
  python -m zipfile --extract "$scratch"/onnx-*.whl "$scratch/wheel"
  mv "$scratch/wheel/onnx/backend/test/data/node" "$1"
}

set_up_onnx_node_tests() {
  export ANYFER_ONNX_NODE_TESTS=$cache/onnx-node-tests-$onnx_tests_version
  once "$ANYFER_ONNX_NODE_TESTS" unpack_onnx_node_tests
}
