"""The end of a process, each in an interpreter of its own."""

import subprocess
import sys

import pytest

PRELUDE = """
import os, sys, threading, time, numpy, anyfer
builder = anyfer.Builder(17).input("x", "float32", [4]).layer("negate", "Neg", "x", "y")
model, x = builder.output("y", "float32", [4]).build("cpu", threads=2), numpy.ones(4, "float32")
detector = anyfer.Detector(sys.argv[1], "cpu", threads=2)
"""


@pytest.fixture
def printed_by(corpus):
    def run(code):
        files = [corpus / "models/onnx/yolox_nano.onnx", corpus / "video/people.mp4"]
        return subprocess.check_output([sys.executable, "-c", PRELUDE + code, *files], text=True, timeout=120)

    return run


def test_python_exits_while_daemon_threads_run(printed_by):
    code = """
def repeat(call, argument):
    while True:
        call(argument)
for work in [(model.run, x)] * 3 + [(detector.detect, "samples/coffee.png")]:
    threading.Thread(target=repeat, args=work, daemon=True).start()
time.sleep(0.2)
print("done")
"""
    assert printed_by(code) == "done\n"


def test_a_forked_child_exits_and_leaves_its_parents_video_alone(printed_by):
    code = """
results = detector.detect_video(sys.argv[2], stride=50)
next(results)
if os.fork() == 0:
    sys.exit(int(model.run(x)["y"][0] != -1))
print(os.wait()[1], [result.frame for result in results])
"""
    assert printed_by(code) == "0 [50, 100, 150, 200]\n"
