"""Compares anyfer with ONNX Runtime and OpenVINO on the CPU, and prints a Markdown table.

    python3 benchmarks/cpu.py yolov8n.onnx --threads 1,2,4

OpenVINO is left out if it is not installed, and ONNX Runtime in bf16, which it lacks. The engines take turns, so that a
busy or throttled spell of the machine slows them all. Each figure is the median over the rounds of that round's median
latency.
"""

import functools
import importlib.util
import itertools
import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from common import AnyferError, bench_ms, comparison, make_parser, median_ms, note, positive, print_header, print_row

# Both peers start their telemetry as they are imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"

import numpy as np
import onnxruntime

ELEMENT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}


def random_inputs(model: Path) -> dict[str, Any]:
    random = np.random.default_rng(0)
    inputs = {}
    for tensor in onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"]).get_inputs():
        batch, *sides = tensor.shape
        if tensor.type not in ELEMENT_TYPES or not all(isinstance(side, int) for side in sides):
            sys.exit(f"error: {model}: input '{tensor.name}' is {tensor.type} {tensor.shape}, not a fixed-size image")
        shape = [batch if isinstance(batch, int) else 1, *sides]
        inputs[tensor.name] = random.random(shape).astype(ELEMENT_TYPES[tensor.type])
    return inputs


def onnxruntime_ms(model: Path, inputs: dict[str, Any], threads: int) -> float:
    """Times one round in a session of its own.

    A session's threads spin while they wait, and would take cores from the next engine's round. Forbidding them to spin
    would slow the peer, so they end with the session instead, when this function returns.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return median_ms(lambda: session.run(None, inputs))


def openvino_ms(model: Path, inputs: dict[str, Any], threads: int, precision: str) -> float:
    """Times one round with fixed shapes and with the tensors already in the request, as anyfer has them."""
    import openvino

    core = openvino.Core()
    network = core.read_model(model)
    network.reshape({name: list(values.shape) for name, values in inputs.items()})
    settings = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": precision, "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(network, "CPU", settings).create_infer_request()
    request.infer(inputs)
    return median_ms(lambda: request.infer(share_outputs=True))


def peak_mib(*command: object) -> float:
    """By GNU time, as a child that Python starts itself inherits Python's peak."""
    timed = ["time", "--format=%M", *map(str, command)]
    return int(subprocess.run(timed, capture_output=True, check=True, text=True).stderr.split()[-1]) / 1024


def print_memory(anyfer: Path, models: list[Path], threads: int) -> None:
    """The peer's figure leaves out Python with its packages loaded. anyfer's is its whole process."""
    peer = [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(Path(__file__).parent)!r}); import cpu"]
    idle = peak_mib(*peer)
    peer[-1] += f"; model = sys.argv[1]; cpu.onnxruntime_ms(model, cpu.random_inputs(model), {threads})"
    print()
    print_header("Model", "ONNX Runtime (MiB)", "anyfer (MiB)")
    for model in models:
        ours = peak_mib(anyfer, "bench", model, "-d", "cpu", "--threads", threads, "-t", 0.1)
        print_row(model.stem, round(peak_mib(*peer, model) - idle), round(ours))


def counts(text: str) -> list[int]:
    return [positive(count) for count in text.split(",")]


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--threads", type=counts, required=True, metavar="N[,N...]", help="threads for each engine")
    parser.add_argument("--rounds", type=positive, default=7, metavar="N", help="turns for each engine (default: 7)")
    parser.add_argument("--precision", choices=["f32", "bf16"], default="f32")
    parser.add_argument("--memory", action="store_true", help="also compare peak memory in f32; needs GNU time")
    args = parser.parse_args()

    by_package: dict[str, tuple[str, Callable[[Path, dict[str, Any], int], float]]] = {}
    if args.precision == "f32":
        by_package["onnxruntime"] = "ONNX Runtime", onnxruntime_ms
    by_package["openvino"] = "OpenVINO", functools.partial(openvino_ms, precision=args.precision)
    peers = {}
    for package, (peer, time_round) in by_package.items():
        if importlib.util.find_spec(package):
            peers[peer] = time_round
            note(f"{peer} {importlib.import_module(package).__version__}")
        else:
            note(f"{peer} is not installed")

    print_header("Model", "Threads", "Peer", "Peer (ms)", "anyfer (ms)", "Speed-up")
    for model, threads in itertools.product(args.models, args.threads):
        inputs = random_inputs(model)
        ours = []
        theirs: dict[str, list[float]] = {peer: [] for peer in peers}
        for _ in range(args.rounds):
            ours.append(bench_ms(args.anyfer, model, "-d", "cpu", "--threads", threads, "--precision", args.precision))
            for peer, time_round in peers.items():
                theirs[peer].append(time_round(model, inputs, threads))
        for peer, times in theirs.items():
            print_row(model.stem, threads, peer, *comparison(statistics.median(times), statistics.median(ours)))
    if args.memory:
        print_memory(args.anyfer, args.models, args.threads[-1])


if __name__ == "__main__":
    try:
        main()
    except AnyferError as error:
        sys.exit(f"error: {error}")
