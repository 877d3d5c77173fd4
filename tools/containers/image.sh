# shellcheck shell=bash
# The part of ./dev that builds container images.

# In the order in which anyfer container run looks for an engine, so that it finds the image.
first_builder() {
  local builder
  for builder in docker podman buildah; do
    command -v "$builder" && return
  done
  die "./dev image needs docker, podman or buildah"
}

command_image() {
  local target=${1:-} builder options=()
  [[ $target =~ ^(cpu|nvidia|mesa)$ ]] || die "./dev image takes cpu, nvidia or mesa, and then the builder's options"
  builder=${ANYFER_BUILDER:-$(first_builder)}
  [[ $builder != *buildah ]] || options=(--layers) # The others keep layers unasked.
  command_dist
  "$builder" build --file Containerfile --target "$target" --tag "localhost/anyfer:$target" "${options[@]}" "${@:2}" dist
  say "built localhost/anyfer:$target"
}
