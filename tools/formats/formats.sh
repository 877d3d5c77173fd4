# shellcheck shell=bash disable=SC2154
# The part of ./dev that compares anyfer with the runtimes of other formats.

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
    environment=$(python_environment_of $requirements)
    "$environment/bin/python" -B tools/formats/run_suite.py "$suite" || status=1
  done
  return $status
}
