"""Saves models that OpenVINO builds, with the answers of its CPU plugin."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset15 as ops
from openvino.utils.node_factory import NodeFactory

from harness import Array, Cases

CORE = ov.Core()
IMAGE = (1, 4, 7, 9)


def name_of(port: Any) -> str:
    """A tensor without names goes by the node that makes it."""
    return str(port.any_name if port.names else port.node.input_value(0).node.friendly_name)


def infer(path: Path, inputs: dict[str, Array]) -> dict[str, Array]:
    compiled = CORE.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1})
    results = compiled(inputs)
    return {name_of(port): np.array(results[i]) for i, port in enumerate(CORE.read_model(path).outputs)}


def node(kind: str, version: int, *inputs: Any, **attributes: Any) -> Any:
    """For attributes that the package's own functions do not pass on."""
    operands = [item if hasattr(item, "output") else ops.constant(item) for item in inputs]
    return NodeFactory(f"opset{version}").create(kind, operands, attributes)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


class Writer:
    def __init__(self, cases: Cases) -> None:
        self.cases = cases
        self.random = cases.random

    def save(self, build: Callable[..., Any], given: tuple[Any, ...]) -> tuple[Path, dict[str, Array]]:
        inputs = {f"x{i}": self.random(*x) if isinstance(x, tuple) else x for i, x in enumerate(given)}
        parameters = [ops.parameter(list(x.shape), x.dtype, name=name) for name, x in inputs.items()]
        last = build(*parameters)
        for index, output in enumerate(last.outputs()):
            output.get_tensor().set_names({f"y{index}"})
        path = self.cases.folder(last.get_type_name()) / "model.xml"
        ov.save_model(ov.Model(last.outputs(), parameters), path, compress_to_fp16=False)
        return path, inputs

    def add(self, build: Callable[..., Any], *given: Any, varied: bool = False) -> None:
        """Each of `given` is an input, or the shape of a random one.

        `varied` adds the case as the converter saves it by default: with its constants as f16, and its lengths open.
        """
        path, inputs = self.save(build, given)
        self.cases.expect(path, inputs, infer(path, inputs))
        if varied:
            model, other = CORE.read_model(path), self.cases.folder(f"{path.parent.name}-varied") / path.name
            ov.save_model(model, other)
            outputs = infer(other, inputs)  # The plugin crashes on some open lengths.
            model.reshape({name: [-1] * x.ndim for name, x in inputs.items()})
            ov.save_model(model, other)
            self.cases.expect(other, inputs, outputs)

    def refuse(self, message: str, build: Callable[..., Any], *given: Any) -> None:
        self.cases.expect_refusal(self.save(build, given)[0], message)
