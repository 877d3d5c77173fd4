"""Prints what a new input shape, a change between shapes, and new pointers cost on CUDA, in calls from Python.

python3 benchmarks/new_shapes_gpu.py yolov8n.onnx      exported with dynamic=True; it needs PyTorch
"""

import argparse
import itertools
import statistics
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch

import anyfer


def times_ms(call: Callable[[Any], object], inputs: Iterable[object]) -> list[float]:
    times = []
    for x in inputs:
        start = time.perf_counter()
        call(x)
        times.append(1e3 * (time.perf_counter() - start))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    model, random = anyfer.load(parser.parse_args().model, "cuda"), np.random.default_rng(0)
    sides = random.permutation(list(itertools.product(range(320, 801, 32), range(320, 801, 64))))
    first, *later = times_ms(model.run, (np.full((1, 3, *pair), 0.5, np.float32) for pair in sides))
    median, tenth = statistics.median(later), statistics.quantiles(later, n=10)[-1]
    print(f"{len(later)} new shapes: median {median:.1f} ms, mean {statistics.mean(later):.1f}, ", end="")
    print(f"nine in ten within {tenth:.1f}; the first call {first:.0f}")

    def run_and_wait(x: object) -> None:
        model.run(x)
        torch.cuda.synchronize()

    tensors = [torch.rand(1, 3, 640, 640, device="cuda") for _ in range(64)]
    for name, count in (("The same pointer", 1), ("A new pointer in each call", len(tensors))):
        print(f"{name}: {statistics.median(times_ms(run_and_wait, tensors[:count] * (640 // count))):.3f} ms")

    builder = anyfer.Builder(17).input("x", "float32", [1, None]).layer("relu", "Relu", "x", "y")
    layer = builder.output("y", "float32", [1, None]).build("cuda")
    for count in (1, 2, 3):
        arrays = [np.ones((1, 64 + index), np.float32) for index in range(count)]
        print(
            f"One layer, {count} shapes in turn: {1e3 * statistics.median(times_ms(layer.run, arrays * 2000)):.0f} us"
        )


if __name__ == "__main__":
    main()
