# shellcheck shell=bash disable=SC2154
# The part of ./dev that compares anyfer with the runtimes of other formats.

# The lines of the requirements that follow "# alone" are installed without what they ask for.
create_python_environment() {
  say "installing $requirements in $1"
  python -m venv "$1"
  sed '/^# alone/,$d' "$requirements" | xargs "$1/bin/pip" install --quiet --no-compile
  sed '1,/^# alone/d' "$requirements" | xargs -r "$1/bin/pip" install --quiet --no-compile --no-deps
}

command_formats() {
  local suite requirements environment status=0
  (($#)) || set -- openvino tflite binary
  command_build anyfer
  for suite in "$@"; do
    case $suite in
      openvino | tflite | binary) requirements=tools/formats/runtimes.txt ;;
      tensorflow | keras | object-detection | mediapipe) requirements=tools/formats/tensorflow.txt ;;
      yolo) requirements=tools/formats/ultralytics.txt ;;
      *) die "there is no suite '$suite'; docs/formats.md lists them" ;;
    esac
    environment=$cache/python-$(sha256sum $requirements | cut -c1-12)
    once "$environment" create_python_environment
    "$environment/bin/python" -B tools/formats/compare.py "$suite" || status=1
  done
  return $status
}
