"""Compares anyfer with compiled PyTorch on an NVIDIA GPU, in fp16, and prints a Markdown table.

    python3 benchmarks/gpu.py yolov8n.onnx yolov8n.onnx:32 resnet50.onnx --image photo.jpg

Both are timed from launch to synchronisation, with inputs and outputs on the device. PyTorch builds the architecture
that the file's stem names, at its usual input size: from Ultralytics for yolo*, otherwise from timm.
"""

import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from common import (
    AnyferError,
    bench_ms,
    comparison,
    elapsed_s,
    make_parser,
    note,
    positive,
    print_header,
    print_row,
    run_anyfer,
)

PROCESS_RUNS = 5


class Case(NamedTuple):
    model: Path
    batch: int


def parse_case(text: str) -> Case:
    model, colon, batch = text.rpartition(":")
    if not colon or text.endswith(".onnx"):
        return Case(Path(text), 1)
    return Case(Path(model), positive(batch))


def first_result(anyfer: Path, model: Path, image: Path) -> str:
    """Returns the cell for the seconds that a whole `anyfer detect` process takes."""

    def detect() -> None:
        run_anyfer(anyfer, "detect", "-m", model, image, "-d", "cuda")

    try:
        return f"{statistics.median(elapsed_s(detect) for _ in range(PROCESS_RUNS)):.2f}"
    except AnyferError as error:
        # A classifier among the cases has no such figure, which is no reason to lose the others.
        note(f"{model.stem}: no first result: {error}")
        return "-"


def pytorch_ms(case: Case) -> float | None:
    # Imported here so that --no-peer needs nothing but the standard library.
    import torch_peer

    try:
        return torch_peer.compiled_ms(case.model.stem, case.batch)
    except torch_peer.UnknownArchitectureError as error:
        note(f"{case.model.stem}: no peer: {error}")
        return None


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("cases", nargs="+", type=parse_case, metavar="MODEL.onnx[:BATCH]")
    parser.add_argument("--no-peer", action="store_true", help="time anyfer alone")
    parser.add_argument("--image", type=Path, metavar="PHOTO", help="also time a whole `anyfer detect` process")
    args = parser.parse_args()

    # All of anyfer's runs come first: PyTorch's context would keep the driver awake and flatter the start-up time.
    ours = [
        bench_ms(args.anyfer, case.model, "-d", "cuda", "--precision", "f16", "--batch", case.batch)
        for case in args.cases
    ]
    models = dict.fromkeys(case.model for case in args.cases) if args.image else {}
    first_results = {model: first_result(args.anyfer, model, args.image) for model in models}

    print_header("Model", "Batch", "PyTorch, compiled (ms)", "anyfer (ms)", "Speed-up")
    for case, our_ms in zip(args.cases, ours, strict=True):
        print_row(case.model.stem, case.batch, *comparison(None if args.no_peer else pytorch_ms(case), our_ms))
    if first_results:
        print()
        print_header("Model", "Process start to first result (s)")
        for model, seconds in first_results.items():
            print_row(model.stem, seconds)


if __name__ == "__main__":
    try:
        main()
    except AnyferError as error:
        sys.exit(f"error: {error}")
