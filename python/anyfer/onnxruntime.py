"""The everyday part of ONNX Runtime's interface: `import anyfer.onnxruntime as onnxruntime`."""

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

import anyfer
from anyfer import _native
from anyfer._arrays import HOST, DefaultStream, Shape
from anyfer._model import ModelFile

__all__ = ["GraphOptimizationLevel", "InferenceSession", "SessionOptions", "get_available_providers"]
__version__ = anyfer.__version__

_CPU = "CPUExecutionProvider"
_PROVIDER_OF = {"cuda": "CUDAExecutionProvider", "vulkan": "VulkanExecutionProvider", "cpu": _CPU}
_DEVICE_OF = {
    **{provider: kind for kind, provider in _PROVIDER_OF.items()},
    "TensorrtExecutionProvider": "cuda",
    **dict.fromkeys(["DmlExecutionProvider", "MIGraphXExecutionProvider", "ROCMExecutionProvider"], "vulkan"),
}
_TYPE_NAMES = {"float32": "float", "float64": "double"}

_Provider = str | tuple[str, Mapping[str, Any]]


def get_available_providers() -> list[str]:
    usable = {device.id.partition(":")[0] for device in anyfer.devices() if device.problem is None}
    return [provider for kind, provider in _PROVIDER_OF.items() if kind in usable]


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_ALL = 99


class SessionOptions:
    """Takes any attribute, and only this one has an effect."""

    intra_op_num_threads = 0


@dataclass(frozen=True)
class _NodeArg:
    name: str
    type: str
    shape: list[int | str]


@dataclass(frozen=True)
class _ModelMetadata:
    custom_metadata_map: dict[str, str]


def _described(ports: Sequence[anyfer.Port]) -> list[_NodeArg]:
    """Clients know an open dimension by its being a string."""
    return [
        _NodeArg(
            port.name,
            f"tensor({_TYPE_NAMES.get(port.dtype.name, port.dtype.name)})",
            [f"{port.name}_{axis}" if side is None else side for axis, side in enumerate(port.shape)],
        )
        for port in ports
    ]


def _device_for(providers: Sequence[_Provider] | None, options: Sequence[Mapping[str, Any]] | None) -> str:
    """The first provider that stands for one of our devices decides. The CPU's after it allows a fallback."""
    if not providers:
        return "auto"
    entries = [(entry, {}) if isinstance(entry, str) else entry for entry in providers]
    names = [name for name, _ in entries]
    for place, (name, settings) in enumerate(entries):
        if name == _CPU:
            return "cpu" if place == 0 else "auto"
        if name in _DEVICE_OF:
            index = int((options[place] if options else settings).get("device_id", 0))
            return "auto" if _CPU in names and index == 0 else f"{_DEVICE_OF[name]}:{index}"
    raise ValueError(f"none of the providers {names} stands for a device; those that do are {list(_DEVICE_OF)}")


class _IOBinding:
    """The caller's own memory for every input and output, which is how Ultralytics runs a model on CUDA."""

    def __init__(self) -> None:
        self._inputs: dict[str, tuple[object, Shape]] = {}
        self._outputs: dict[str, object] = {}

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._inputs[name] = _at(device_type, device_id, element_type, shape, buffer_ptr), tuple(shape)

    def bind_output(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        self._outputs[name] = _at(device_type, device_id, element_type, shape, buffer_ptr)


def _at(device_type: str, device_id: int, element_type: DTypeLike, shape: Sequence[int], pointer: int) -> object:
    gpu = None if device_type == "cpu" else device_id
    return _native.lend(pointer, np.dtype(element_type).name, shape, gpu, owner=object())


class InferenceSession:
    """Without providers it takes the best device. Give `precision="f32"` for ONNX Runtime's arithmetic on a GPU."""

    def __init__(
        self,
        path_or_bytes: ModelFile,
        sess_options: SessionOptions | None = None,
        providers: Sequence[_Provider] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        precision: str = "auto",
    ) -> None:
        threads = (sess_options and sess_options.intra_op_num_threads) or None
        device = _device_for(providers, provider_options)
        self._model = anyfer.load(path_or_bytes, device, precision=precision, threads=threads)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: object = None
    ) -> list[NDArray[Any]]:
        # Like ONNX Runtime, this takes nested lists as whatever type the model wants.
        dtypes = {port.name: port.dtype for port in self._model.inputs}
        feed = {
            name: np.array(value, dtypes.get(name)) if isinstance(value, list) else value
            for name, value in input_feed.items()
        }
        outputs = self._model.run(feed)
        if unknown := [name for name in output_names or () if name not in outputs]:
            raise ValueError(f"the model has the outputs {list(outputs)}, but was asked for {unknown}")
        return [outputs[name] for name in output_names or outputs]

    def get_inputs(self) -> list[_NodeArg]:
        return _described(self._model.inputs)

    def get_outputs(self) -> list[_NodeArg]:
        return _described(self._model.outputs)

    def get_modelmeta(self) -> _ModelMetadata:
        return _ModelMetadata(dict(self._model.metadata))

    def get_providers(self) -> list[str]:
        """Names the one that runs the whole model."""
        return [_PROVIDER_OF[self._model.device.partition(":")[0]]]

    def io_binding(self) -> _IOBinding:
        return _IOBinding()

    def run_with_iobinding(self, iobinding: _IOBinding, run_options: object = None) -> None:
        """On CUDA it runs after the work on the default stream. It returns when the outputs are there."""
        model = self._model
        for kind, ports, bound in (("in", model.inputs, iobinding._inputs), ("out", model.outputs, iobinding._outputs)):
            if bound.keys() != {port.name for port in ports}:
                raise ValueError(f"bind all of the {kind}puts {[port.name for port in ports]}, and no other")
        inputs = [iobinding._inputs[port.name] for port in model.inputs]
        model._run(
            [tensor for tensor, _ in inputs],
            [shape for _, shape in inputs],
            DefaultStream() if model.device.startswith("cuda") else HOST,
            like=None,
            into=[iobinding._outputs[port.name] for port in model.outputs],
        )
