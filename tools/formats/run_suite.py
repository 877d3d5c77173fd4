"""Compares anyfer with OpenVINO, LiteRT and TensorFlow. `./dev formats` runs this; see docs/formats.md."""

import argparse
import importlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from harness import Cases, check, time_with_twin

# Each is a module with a function write(Cases).
SUITES = {
    "openvino": "openvino_operators",
    "tflite": "tflite_operators",
    "tensorflow": "tensorflow_operators",
    "binary": "binary_resnet",
    "keras": "keras_models",
    "object-detection": "object_detection_api",
    "mediapipe": "mediapipe_models",
    "yolo": "yolo_models",
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("-d", "--device", default="cpu")
    parser.add_argument("--cases", type=Path, default=Path("build/formats"), help="where the models are written")
    parser.add_argument("--replay", action="store_true", help="use the cases that are there, and no other runtime")
    parser.add_argument("--only", default="*", help="a pattern of case names")
    parser.add_argument("--twins", type=float, metavar="SECONDS", help="time each model and its ONNX twin, thrice")
    arguments = parser.parse_args()

    root = arguments.cases.resolve() / arguments.suite
    if not arguments.replay:
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # Its users then send nothing.
        os.environ.update(NNCF_CI="1", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", TF_CPP_MIN_LOG_LEVEL="2")
        shutil.rmtree(root, ignore_errors=True)
        importlib.import_module(SUITES[arguments.suite]).write(Cases(root))

    folders = sorted(path.parent for path in root.glob(f"{arguments.only}/case.json"))
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        for folder in folders:
            problem, error = check(folder, ["-d", arguments.device, "--precision", "f32"], Path(scratch))
            failures += bool(problem)
            if problem or len(folders) < 30:
                print(f"{folder.name}: {problem or f'relative error {error:.2g}'}")
    for twin in sorted(root.glob(f"{arguments.only}/twin.onnx")) if arguments.twins else []:
        own, other = time_with_twin(twin.parent, arguments.device, arguments.twins)
        print(f"{twin.parent.name}: {own:.3f} ms, its twin {other:.3f} ms, ratio {own / other:.2f}")
    print(f"{arguments.suite}: {len(folders) - failures} of {len(folders)} cases agree")
    return 1 if failures or not folders else 0


if __name__ == "__main__":
    sys.exit(main())
