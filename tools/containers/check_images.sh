#!/usr/bin/env bash
# Builds the three images, and runs anyfer in each as its own user. It needs root, buildah and debootstrap, but neither
# a container engine nor a registry. Everything is stored in FOLDER, where a second run finds the base and the layers.
set -euo pipefail
(($# == 1)) || { echo "usage: $0 FOLDER" >&2 && exit 2; }
mkdir -p "$1"
folder=$(realpath "$1")
cd "$(dirname "$(realpath "$0")")/../.."

model=${ANYFER_SHARED:-../shared}/corpus/models/onnx/yolov8n.onnx
base=localhost/anyfer-base
# The limits hold for a release with the kernels of every GPU, which may be this large.
release_mb=40
declare -A limit_mb=([cpu]=150 [nvidia]=150 [mesa]=450)

export ANYFER_BUILDER=buildah BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF=$folder/storage.conf
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s/graph"\nrunroot = "%s/run"\n' "$folder" "$folder" >"$folder/storage.conf"

die() {
  echo "error: $*" >&2
  exit 1
}

# Like Debian's slim image, it has no manuals and no translations.
make_base() {
  local container root
  container=$(buildah from scratch)
  root=$(buildah mount "$container")
  debootstrap --variant=minbase trixie "$root"
  printf 'path-exclude /usr/share/%s/*\n' doc info locale man >"$root/etc/dpkg/dpkg.cfg.d/slim"
  echo 'path-include /usr/share/doc/*/copyright' >>"$root/etc/dpkg/dpkg.cfg.d/slim"
  find "$root"/usr/share/{doc,info,locale,man} ! -type d ! -name copyright -delete
  find "$root"/var/{cache/apt,lib/apt/lists} -type f -delete
  buildah config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin "$container"
  buildah commit --quiet --rm "$container" "$base"
}

inside() { buildah run --volume "$(realpath "$model"):/model.onnx:ro" "$container" -- "$@"; }

megabytes() { du --summarize --apparent-size --block-size=1MB "$1" | cut -f1; }

detects_cup() {
  inside anyfer detect -d "$1" -m /model.onnx /opt/anyfer/samples/coffee.png -o boxes.jpg | grep ': cup '
}

check_image() {
  local target=$1 container root size with_release
  container=$(buildah from --pull-never "localhost/anyfer:$target")
  root=$(buildah mount "$container")
  size=$(megabytes "$root")
  with_release=$((size - $(megabytes "$root/opt/anyfer") + release_mb))
  ((with_release < limit_mb[$target])) || die "$target would be $with_release MB, and the limit is ${limit_mb[$target]}"
  [[ $(inside id -u) == 65532 ]] || die "$target does not run as user 65532"
  inside sh -c 'for name in cc gcc g++ clang nvcc; do ! command -v $name || exit 1; done' || die "$target has a compiler"
  detects_cup cpu || die "$target detects no cup on the CPU"
  [[ $target != mesa ]] || detects_cup vulkan || die "$target detects no cup through Vulkan"
  inside anyfer doctor || echo "doctor finds a GPU unusable, as none is passed in"
  buildah rm "$container" >/dev/null
  echo "ok: $target is $size MB, and $with_release MB with a release of $release_mb MB"
}

buildah inspect --type image "$base" &>/dev/null || make_base
for target in cpu nvidia mesa; do
  ./dev image "$target" --build-arg "BASE=$base" --pull-never
  check_image "$target"
done
