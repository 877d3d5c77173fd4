"""Prints what a call from Python adds to the library's own time, which `anyfer bench` gives for the same model.

    python3 benchmarks/python_call.py --anyfer dist/anyfer/bin/anyfer

The model is one small layer, so that the difference is not lost in the run's own scatter.
"""

import importlib.util
import json
import tempfile
from pathlib import Path

import numpy as np

import anyfer
from common import SECONDS, make_parser, median_ms, print_header, print_row, run_anyfer


def print_times(arrays: str, device: str, ours_ms: float, program: Path, file: Path, *options: str) -> None:
    report = json.loads(run_anyfer(program, "bench", file, "-d", device, *options, "-t", SECONDS, "--json"))
    library_ms = report["latency_ms"]["median"]
    print_row(arrays, device, *(f"{1e3 * ms:.1f}" for ms in (library_ms, ours_ms, ours_ms - library_ms)))


def main() -> None:
    program = make_parser(__doc__).parse_args().anyfer
    builder = anyfer.Builder(17).input("x", "float32", [1, 64]).layer("relu", "Relu", "x", "y")
    builder.output("y", "float32", [1, 64])
    x = np.ones((1, 64), np.float32)
    has_cuda = any(device.id == "cuda:0" and not device.problem for device in anyfer.devices())

    print_header("Arrays", "Device", "C++ (us)", "Python (us)", "Added (us)")
    with tempfile.TemporaryDirectory() as folder:
        file, on_cpu = Path(folder, "relu.onnx"), builder.build("cpu")
        file.write_bytes(on_cpu.serialise("onnx"))
        print_times("NumPy", "cpu", median_ms(lambda: on_cpu.run(x)), program, file, "--with-transfers")
        if not has_cuda:
            return
        on_gpu = builder.build("cuda")
        print_times("NumPy", "cuda", median_ms(lambda: on_gpu.run(x)), program, file, "--with-transfers")
        if importlib.util.find_spec("torch"):
            import torch

            tensor, wait = torch.from_numpy(x).cuda(), torch.cuda.current_stream().synchronize
            print_times("PyTorch", "cuda", median_ms(lambda: (on_gpu.run(tensor), wait())), program, file)
        if importlib.util.find_spec("cupy"):
            import cupy

            array, finish = cupy.asarray(x), cupy.cuda.get_current_stream().synchronize
            print_times("CuPy", "cuda", median_ms(lambda: (on_gpu.run(array), finish())), program, file)


if __name__ == "__main__":
    main()
