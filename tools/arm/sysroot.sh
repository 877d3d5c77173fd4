# shellcheck shell=bash disable=SC2154
# The part of ./dev that unpacks Debian 12's arm64 libraries and qemu-user in the cache folder, without root.

source tools/setup/debian.sh

debian_packages=(libstdc++-12-dev libexif-dev libfreetype-dev libgmock-dev libhwy-dev libjpeg62-turbo-dev libnghttp2-dev
  libpng-dev libprotobuf-dev libpugixml-dev librhash-dev libwebp-dev libxxhash-dev libyaml-cpp-dev libzstd-dev
  nlohmann-json3-dev protobuf-compiler zlib1g-dev)

download_debian_packages() {
  set_up_private_apt 'deb bookworm' 'deb-src bookworm'
  private_apt arm64 update
  private_apt arm64 install --download-only --yes "${debian_packages[@]}"
  # Debian has no package of miniz, but this one's source holds its two files.
  (cd "$scratch" && private_apt arm64 download qemu-user-static:amd64 &&
    private_apt arm64 source --download-only --tar-only r-cran-zip)
}

# cross_library SYSROOT NAME COMPILER_ARG...
cross_library() {
  clang-22 --target=aarch64-linux-gnu --sysroot="$1" -O2 -fPIC -c -o "$scratch/$2.o" "${@:3}"
  llvm-ar rcs "$1/usr/local/lib/lib$2.a" "$scratch/$2.o"
}

create_sysroot() {
  local package link
  say "unpacking Debian's arm64 libraries in $1"
  download_debian_packages
  mkdir -p "$1/contents"
  for package in "$scratch"/archives/*.deb; do
    dpkg-deb --vextract "$package" "$1" >"$1/contents/$(dpkg-deb --field "$package" Package)"
  done
  find "$1" -type l -lname '/*' | while read -r link; do ln -sfnr "$1$(readlink "$link")" "$link"; done
  mkdir -p "$1"/usr/local/{include,lib} "$1"/usr/share/doc/miniz
  dpkg-deb --fsys-tarfile "$scratch"/qemu-user-static_*.deb | tar -xO ./usr/bin/qemu-aarch64-static >"$1/qemu"
  chmod +x "$1/qemu"

  # Debian's versions of these are too old, and headers suit any processor.
  ln -s "$toolchain"/include/{CLI,boost,fmt,hwy,mosquitto.h,vk_video,vulkan,zmq.h} "$1/usr/local/include"
  cross_library "$1" fmt -std=c++20 tools/arm/fmt.cpp
  tar -xf "$scratch"/r-cran-zip_*.orig.tar.* -C "$scratch" --strip-components=2 --wildcards '*/src/miniz.[ch]'
  cp "$scratch/miniz.h" "$1/usr/local/include"
  sed '/\*\*\*\*\/$/q' "$scratch/miniz.c" >"$1/usr/share/doc/miniz/copyright"
  cross_library "$1" miniz -w "$scratch/miniz.c"
}

create_arm_tools() { create_environment tools/arm/environment.yml "$1"; }

set_up_sysroot() {
  arm_tools=$cache/arm-tools-$(sha256sum tools/arm/environment.yml | cut -c1-12)
  once "$arm_tools" create_arm_tools
  export PATH=$PATH:$arm_tools/bin
  sysroot=$cache/arm-sysroot-$(cat environment.yml tools/arm/{sysroot.sh,fmt.cpp} | sha256sum | cut -c1-12)
  once "$sysroot" create_sysroot
}
