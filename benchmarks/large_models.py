"""Measures the peak memory of compiling and of running models of about 500 MB, as a multiple of the file's size.

The models have random weights, in the forms that planning transposes, scales or packs. It needs the onnx package.
"""

import argparse
import multiprocessing
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

LAYERS: dict[str, tuple[list[int], list[tuple[int, ...]]]] = {
    "MatMul": ([1, 128, 2048], [(2048, 2048)] * 30),
    "Conv": ([1, 1024, 14, 14], [(1024, 1024, 3, 3)] * 14),
    "Gemm": ([1, 25088], [(4096, 25088), (4096, 4096)]),
}
"""By the operator: the shapes of the input and the weights. A Conv has a batch normalisation; the Gemms are VGG's."""
NARROW = {"f16": 2, "int8": 4, "dynamic": 4}
"""MatMuls again, with so many times the layers: in f16, between QuantizeLinear and DequantizeLinear, and as ONNX
Runtime's dynamic quantisation leaves them."""


def write_model(kind: str, path: Path) -> None:
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    random, (shape, layers) = np.random.default_rng(0), LAYERS[kind]
    attributes: dict[str, object] = {"pads": [1] * 4} if kind == "Conv" else {"transB": 1} if kind == "Gemm" else {}
    nodes, weights, last = [], {"norm": 1 + random.random(1024, np.float32)}, "x"
    for index, sides in enumerate(layers):
        weights[f"w{index}"] = (random.random(sides, np.float32) - 0.5) / 50
        nodes.append(helper.make_node(kind, [last, f"w{index}"], [last := f"y{index}"], **attributes))
        if kind == "Conv":
            nodes.append(helper.make_node("BatchNormalization", [last, *["norm"] * 4], [last := f"z{index}"]))
    ports = [[helper.make_tensor_value_info(name, 1, sides)] for name, sides in (("x", shape), (last, None))]
    constants = [numpy_helper.from_array(values, name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, kind, *ports, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def write_narrow_model(kind: str, path: Path) -> None:
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper

    random, (shape, layers) = np.random.default_rng(0), LAYERS["MatMul"]
    nodes: list[Any] = []
    last = "x"
    weights: dict[str, Any] = {"scale": np.float32(1e-3), "zero": np.uint8(128), "signed": np.int8(0)}

    def add(operator: str, *inputs: str, **attributes: object) -> str:
        nodes.append(helper.make_node(operator, inputs, [name := f"y{len(nodes)}"], **attributes))
        return name

    for index, sides in enumerate(layers * NARROW[kind]):
        name, numbers = f"w{index}", random.integers(-127, 128, sides, np.int8)
        weights[name] = (numbers / np.float32(4000)).astype(np.float16) if kind == "f16" else numbers
        if kind == "f16":
            last = add("MatMul", last, name)
        elif kind == "int8":
            rounded = add("DequantizeLinear", add("QuantizeLinear", last, "scale", "zero"), "scale", "zero")
            last = add("MatMul", rounded, add("DequantizeLinear", name, "scale", "signed"))
        else:
            data, scale, zero = (f"{part}{index}" for part in ("bytes", "scale", "zero"))
            nodes.append(helper.make_node("DynamicQuantizeLinear", [last], [data, scale, zero]))
            sums = add("Cast", add("MatMulInteger", data, name, zero, "signed"), to=1)
            last = add("Mul", sums, add("Mul", scale, "scale"))
    element = onnx.TensorProto.FLOAT16 if kind == "f16" else onnx.TensorProto.FLOAT
    ports = [[helper.make_tensor_value_info(name, element, shape)] for name in ("x", last)]
    constants = [numpy_helper.from_array(np.asarray(values), name) for name, values in weights.items()]
    graph = helper.make_graph(nodes, kind, *ports, constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def peak_bytes(*command: object) -> int:
    words = [*map(str, command), "-d", "cpu"]
    with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"error: {shlex.join(words)} failed")
    return usage.ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--anyfer", type=Path, default=Path(__file__).parents[1] / "build/bin/anyfer")
    parser.add_argument("kinds", nargs="*", default=[*LAYERS, *NARROW])
    args = parser.parse_args()
    anyfer = args.anyfer
    with tempfile.TemporaryDirectory() as folder:
        model, engine = Path(folder, "model.onnx"), Path(folder, "model.afe")
        for kind in args.kinds:
            # In a process of its own, as a child's peak memory starts from its parent's.
            writer = multiprocessing.Process(
                target=write_model if kind in LAYERS else write_narrow_model, args=(kind, model)
            )
            writer.start()
            writer.join()
            size = model.stat().st_size
            compiling = peak_bytes(anyfer, "compile", model, "-o", engine) / size
            running = max(peak_bytes(anyfer, "bench", file, "-t", 0.1) for file in (model, engine)) / size
            print(f"{kind:8}{size / 1e6:5.0f} MB: compile {compiling:.2f}x, run {running:.2f}x", flush=True)


if __name__ == "__main__":
    main()
