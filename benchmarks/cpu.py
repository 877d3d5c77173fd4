"""Compares anyfer with ONNX Runtime on the CPU, in fp32, and prints a Markdown table.

    python3 benchmarks/cpu.py yolov8n.onnx --threads 2

The two take turns, so that a busy or throttled spell of the machine slows both. Each figure is the median over the
rounds of that round's median latency.
"""

import os
import statistics
import sys
from pathlib import Path

from common import AnyferError, bench_ms, comparison, make_parser, median_ms, note, positive, print_header, print_row

# ONNX Runtime starts its telemetry as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnxruntime

ELEMENT_TYPES = {"tensor(float)": "float32", "tensor(float16)": "float16", "tensor(uint8)": "uint8"}


def onnxruntime_ms(model: Path, threads: int) -> float:
    """Times one round in a session of its own.

    A session's threads spin while they wait, and would take cores from anyfer's next round. Forbidding them to spin
    would slow the peer, so they end with the session instead, when this function returns.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    random = np.random.default_rng(0)
    inputs = {}
    for tensor in session.get_inputs():
        batch, *sides = tensor.shape
        if tensor.type not in ELEMENT_TYPES or not all(isinstance(side, int) for side in sides):
            sys.exit(f"error: {model}: input '{tensor.name}' is {tensor.type} {tensor.shape}, not a fixed-size image")
        shape = [batch if isinstance(batch, int) else 1, *sides]
        inputs[tensor.name] = random.random(shape).astype(ELEMENT_TYPES[tensor.type])
    return median_ms(lambda: session.run(None, inputs))


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--threads", type=positive, required=True, metavar="N", help="threads for each engine")
    parser.add_argument("--rounds", type=positive, default=7, metavar="N", help="turns for each engine (default: 7)")
    args = parser.parse_args()

    note(f"ONNX Runtime {onnxruntime.__version__}")
    print_header("Model", "Threads", "ONNX Runtime (ms)", "anyfer (ms)", "Speed-up")
    for model in args.models:
        ours, peer = [], []
        for _ in range(args.rounds):
            ours.append(bench_ms(args.anyfer, model, "-d", "cpu", "--threads", args.threads))
            peer.append(onnxruntime_ms(model, args.threads))
        print_row(model.stem, args.threads, *comparison(statistics.median(peer), statistics.median(ours)))


if __name__ == "__main__":
    try:
        main()
    except AnyferError as error:
        sys.exit(f"error: {error}")
