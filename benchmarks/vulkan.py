"""Compares anyfer's Vulkan back end with ncnn's, in fp16 at batch 1, and prints a Markdown table.

    python3 benchmarks/vulkan.py yolov8n.onnx resnet50.onnx

Each model runs with cooperative matrices allowed for both, and then for neither. ncnn's Python package takes and gives
tensors on the host, so the speed-up is over anyfer's time with the same copies. ncnn reads MODEL.ncnn.param and
MODEL.ncnn.bin from beside the ONNX file; where they are missing, pnnx makes them in a temporary folder.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import AnyferError, bench_ms, comparison, make_parser, note, print_header, print_row, run_anyfer

PEER = [sys.executable, str(Path(__file__).with_name("ncnn_peer.py"))]


def converted(model: Path, folder: Path) -> Path:
    """Returns the model's .ncnn.param file."""
    if (given := model.with_suffix(".ncnn.param")).exists():
        return given
    shutil.copy(model, folder / "model.onnx")
    subprocess.run(["pnnx", "model.onnx"], cwd=folder, check=True, capture_output=True)
    return folder / "model.ncnn.param"


def ncnn_ms(param: Path, shape: list[int], index: int, has_matrices: bool) -> float:
    """In a process of its own, so that only one engine has the GPU open at a time."""
    arguments = [param, "x".join(map(str, shape)), index, int(has_matrices)]
    result = subprocess.run([*PEER, *map(str, arguments)], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"error: ncnn ended with status {result.returncode} on {param}: {result.stderr.strip()}")
    report = json.loads(result.stdout)
    note(f"{param.name}, matrices {has_matrices}: {report}")
    return float(report["ms"])


def compare(anyfer: Path, model: Path, index: int, has_cuda: bool, folder: Path) -> None:
    shape = json.loads(run_anyfer(anyfer, "inspect", model, "-d", "cpu", "--json"))["inputs"][0]["shape"]
    param = converted(model, folder)
    cuda_ms = bench_ms(anyfer, model, "-d", "cuda", "--precision", "f16") if has_cuda else None
    for has_matrices in (True, False):
        os.environ["ANYFER_VULKAN"] = "" if has_matrices else "no-matrices"
        options = ["-d", f"vulkan:{index}", "--precision", "f16"]
        copied = bench_ms(anyfer, model, *options, "--with-transfers")
        resident = bench_ms(anyfer, model, *options)
        print_row(
            model.stem,
            "on" if has_matrices else "off",
            *comparison(ncnn_ms(param, shape, index, has_matrices), copied),
            f"{resident:.3f}",
            *([f"{cuda_ms:.3f}", f"{resident / cuda_ms:.2f}x"] if cuda_ms and has_matrices else ["-", "-"]),
        )


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("models", nargs="+", type=Path, metavar="MODEL.onnx")
    parser.add_argument("--index", type=int, default=0, help="the N of vulkan:N, and ncnn's device (default: 0)")
    parser.add_argument("--cuda", action="store_true", help="also time anyfer on cuda:0")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        print_header(
            *("Model", "Matrices", "ncnn (ms)", "anyfer with copies (ms)", "Speed-up"),
            *("Without copies (ms)", "CUDA (ms)", "Vulkan / CUDA"),
        )
        for model in args.models:
            compare(args.anyfer, model, args.index, args.cuda, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except AnyferError as error:
        sys.exit(f"error: {error}")
