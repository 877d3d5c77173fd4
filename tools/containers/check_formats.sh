#!/usr/bin/env bash
# Gives what `anyfer container` prints for each healthy test snapshot to the real parsers: Docker's client,
# docker-compose, and a Kubernetes API server of its own on the loopback address, which also holds each pod to the
# "restricted" security standard. It needs docker, docker-compose, etcd, kube-apiserver, kubectl, openssl and
# python3.
set -euo pipefail
cd "$(dirname "$(realpath "$0")")/../.."
anyfer=${ANYFER_PROGRAM:-build/bin/anyfer}
scratch=$(mktemp -d)
trap 'kill -KILL $(jobs -p); wait 2>/dev/null; rm -rf "$scratch"' EXIT
export DOCKER_HOST=unix://$scratch/engine DOCKER_CONFIG=$scratch KUBECONFIG=$scratch/kubeconfig
export HSA_AWKWARD=$'a b\'c"d$HOME${X:?} $(Y) `e`\\,: #\n- no'

die() {
  echo "error: $*" >&2
  exit 1
}

kube() {
  kubectl --server https://127.0.0.1:26443 --certificate-authority "$scratch/apiserver.crt" --token "$token" \
    --cache-dir "$scratch" "$@"
}

start_kubernetes() {
  token=$(openssl rand -hex 16)
  echo "$token,check,1,system:masters" >"$scratch/tokens"
  openssl genrsa -out "$scratch/key" 2048
  etcd --data-dir "$scratch/etcd" --listen-client-urls http://127.0.0.1:22379 \
    --advertise-client-urls http://127.0.0.1:22379 --listen-peer-urls http://127.0.0.1:22380 &>"$scratch/etcd.log" &
  kube-apiserver --etcd-servers http://127.0.0.1:22379 --bind-address 127.0.0.1 --advertise-address 127.0.0.1 \
    --endpoint-reconciler-type none --secure-port 26443 --cert-dir "$scratch" --token-auth-file "$scratch/tokens" \
    --service-account-issuer check --service-account-key-file "$scratch/key" \
    --service-account-signing-key-file "$scratch/key" --disable-admission-plugins ServiceAccount &>"$scratch/api.log" &
  for _ in {1..120}; do
    kube label namespace default pod-security.kubernetes.io/enforce=restricted &>/dev/null && return
    sleep 1
  done
  die "the API server did not start: $(tail -n 5 "$scratch/api.log")"
}

docker_accepts() { [[ $(eval "docker run $1 image" 2>&1) == *"well formed"* ]]; }
compose_accepts() { docker-compose --project-name check --file - config --quiet <<<"$1"; }
kubernetes_accepts() { kube create --dry-run=server --validate=strict --filename - <<<"$1" >/dev/null; }

# check HOST [OPTION...]
check() {
  local format output
  for format in docker compose kubernetes; do
    [[ $1 != wsl_dozen || $format != kubernetes ]] || continue # It has no device plugin.
    output=$("$anyfer" container --from "tests/diagnose/snapshots/healthy-$1.json" --format "$format" "${@:2}" 2>/dev/null)
    "${format}_accepts" "$output" || die "$format refuses the settings for $*: $output"
    checked=$((checked + 1))
  done
}

python3 tools/containers/stand_in_engine.py "$scratch/engine" &
start_kubernetes
# Each parser must be seen to refuse something.
! docker_accepts '--gpus device=0,device=1' || die "docker checks nothing"
! compose_accepts 'services: {a: {image: a, group: 1}}' 2>/dev/null || die "docker-compose checks nothing"
! kubernetes_accepts "$("$anyfer" container --format kubernetes 2>/dev/null | sed 's/Escalation: false/Escalation: true/')" \
  2>/dev/null || die "Kubernetes checks nothing"

checked=0
for file in tests/diagnose/snapshots/healthy-*.json; do
  name=${file##*healthy-}
  check "${name%.json}"
done
check amd --rocm
check intel_with_npu --oneapi --gpu 0 --gpu 1
check three_nvidia --gpu 0 --gpu 2
echo "ok: $checked outputs were accepted"
