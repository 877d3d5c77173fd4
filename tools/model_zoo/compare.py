"""Exports well-known architectures, runs them with anyfer, and prints the relative L2 error against ONNX Runtime.

The limit is 1e-4 in f32 and 1e-2 in f16. For a quantised model it is, if that is more, twice the spread between
ONNX Runtime's optimised and unoptimised runs; where those use the same kernels, between inputs that differ by a
millionth. A model that selects with top-k or NMS is judged by what it selects from. It must also run whole, and
that error is shown.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

# These packages read their settings as they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["YOLO_OFFLINE"] = "true"
os.environ["YOLO_AUTOINSTALL"] = "false"
os.environ["YOLO_VERBOSE"] = "false"

import numpy as np
import onnxruntime

from architectures import ARCHITECTURES, Export
from selection import write_before_selection

ROOT = Path(__file__).resolve().parents[2]
# As it is before an export: Ultralytics hides the GPUs when it exports on the CPU.
ENVIRONMENT = dict(os.environ)
LIMITS = {"f32": 1e-4, "f16": 1e-2}
ROW = "{:<20}{:>14}{:>10}{:>10}{:>10}{:>10}  {}"

Tensors = dict[str, Any]


class AnyferError(Exception):
    """anyfer refused a model, or crashed."""


class Comparison(NamedTuple):
    device: str
    precision: str
    error: float
    spread: float


def relative_error(found: Tensors, expected: Tensors) -> float:
    """That of the worst output. It is infinite where shapes differ, and NaN stays NaN."""
    errors = []
    for name, tensor in expected.items():
        if found[name].shape != tensor.shape:
            return math.inf
        a, b = found[name].astype(np.float64), tensor.astype(np.float64)
        differs = a != b  # Masks hold infinities.
        errors.append(np.linalg.norm(a[differs] - b[differs]) / max(np.linalg.norm(b[np.abs(b) < 1e30]), 1e-30))
    return float(np.max(errors))


def open_session(path: Path, level: onnxruntime.GraphOptimizationLevel) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def run_peer(session: onnxruntime.InferenceSession, inputs: Tensors) -> Tensors:
    return dict(zip((port.name for port in session.get_outputs()), session.run(None, inputs), strict=True))


def compare(path: Path, arguments: argparse.Namespace, scratch: Path) -> Comparison:
    levels = onnxruntime.GraphOptimizationLevel
    session = open_session(path, levels.ORT_DISABLE_ALL)
    (port,) = session.get_inputs()
    inputs = {port.name: np.random.default_rng(1).random(port.shape, np.float32)}
    expected = run_peer(session, inputs)
    spread = relative_error(run_peer(open_session(path, levels.ORT_ENABLE_ALL), inputs), expected)
    if spread == 0:
        spread = relative_error(run_peer(session, {port.name: inputs[port.name] * np.float32(1 + 1e-6)}), expected)

    np.save(scratch / "input.npy", inputs[port.name])
    command = [arguments.anyfer, "run", path, "-i", f"{port.name}={scratch / 'input.npy'}", "-o", scratch / "out.npz"]
    command += ["-d", arguments.device, "--precision", arguments.precision, "--json"]
    run = subprocess.run(command, capture_output=True, text=True, env=ENVIRONMENT)
    if run.returncode != 0:
        raise AnyferError(f"exit status {run.returncode}: {run.stderr.strip().splitlines()[-1:]}")
    report = json.loads(run.stdout)
    with np.load(scratch / "out.npz") as found:
        return Comparison(report["device"], report["precision"], relative_error(found, expected), spread)


def exported(name: str, arguments: argparse.Namespace, scratch: Path) -> Path:
    side = arguments.side or ARCHITECTURES[name].side
    path: Path = arguments.folder / f"{name}-{side}{'-hub' * arguments.hub}{'-dynamo' * arguments.dynamo}.onnx"
    if not path.exists():
        import torch

        torch.manual_seed(0)
        unfinished = scratch / path.name
        with redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
            ARCHITECTURES[name].export(Export(unfinished, side, arguments.hub, arguments.dynamo))
        unfinished.rename(path)
    return path


def check(name: str, arguments: argparse.Namespace, scratch: Path) -> bool:
    """Prints the model's row. Returns False if anyfer fails on it."""
    try:
        path = exported(name, arguments, scratch)
    except Exception as error:  # Exporters raise all kinds, and none is anyfer's fault.
        print(f"{name:<20}skipped: {type(error).__name__}: {str(error).partition(chr(10))[0][:150]}", flush=True)
        return True
    try:
        whole = compare(path, arguments, scratch)
        selects = write_before_selection(path, scratch / "cut.onnx")
        judged = compare(scratch / "cut.onnx", arguments, scratch) if selects else whole
    except AnyferError as error:
        print(f"{name:<20}FAILED: {error}", flush=True)
        return False
    limit = max(LIMITS[judged.precision], 2 * judged.spread * ARCHITECTURES[name].is_quantised)
    figures = [f"{value:.1e}" for value in (judged.error, limit, judged.spread)]
    figures.append(f"{whole.error:.1e}" if selects else "")
    passes = judged.error < limit
    print(ROW.format(name, f"{judged.device} {judged.precision}", *figures, "ok" if passes else "FAILED"), flush=True)
    return passes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=f"default: all of {', '.join(ARCHITECTURES)}")
    parser.add_argument("-d", "--device", default="auto")
    parser.add_argument("--precision", default="auto", choices=["auto", *LIMITS])
    parser.add_argument("--anyfer", type=Path, default=ROOT / "build/bin/anyfer", help="the program")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/model_zoo", help="keeps exports for later runs")
    parser.add_argument("--side", type=int, help="of the input image, instead of each model's usual one")
    parser.add_argument("--hub", action="store_true", help="download trained weights for the ResNets, DINOv2 and DETR")
    parser.add_argument("--dynamo", action="store_true", help="use PyTorch's newer exporter, except for the YOLOs")
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(ARCHITECTURES):
        parser.error(f"unknown models: {', '.join(sorted(unknown))}")
    if not arguments.anyfer.is_file():
        parser.error(f"{arguments.anyfer} is missing: run ./dev build")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    arguments.folder = arguments.folder.resolve()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    onnxruntime.set_default_logger_severity(3)
    print(ROW.format("model", "device", "error", "limit", "spread", "whole", ""), flush=True)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        results = [check(name, arguments, Path(scratch)) for name in arguments.models or ARCHITECTURES]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
