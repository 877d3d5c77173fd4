import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from anyfer import _native
from anyfer._arrays import HOST, Array, Host, Output, library_of
from anyfer._devices import open_device
from anyfer._options import precision_options, settings, shape_options

ModelFile = str | os.PathLike[str] | bytes
"""A path, `hf:OWNER/REPO/FILE`, or a file's content."""

_KEPT_SHAPES = 8


@dataclass(frozen=True)
class Port:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    """None where the model leaves a dimension open."""


@dataclass(frozen=True)
class Placement:
    layer: str
    device: str
    kernel: str


def _ports(described: Iterable[tuple[str, str, list[int]]]) -> tuple[Port, ...]:
    return tuple(
        Port(name, np.dtype(dtype), tuple(None if side < 0 else side for side in shape))
        for name, dtype, shape in described
    )


class _Specialised:
    """A plan for one set of input shapes, with a request for each thread that has run it at once."""

    def __init__(self, plan: _native.Plan, device: _native.Device) -> None:
        self.plan, self.device = plan, device
        self.idle = [_native.Request(plan, device)]
        self.has_fixed_outputs = self.idle[0].can_bind_outputs()
        self.outputs = [Output(dtype, shape, device) for _, dtype, shape in plan.outputs()]

    def run(self, inputs: Sequence[object], outputs: Sequence[object], stream: int | None, waits: bool) -> list[Any]:
        """Returns copies of the outputs if none were given."""
        try:
            request = self.idle.pop()
        except IndexError:
            request = _native.Request(self.plan, self.device)
        request.run(inputs, outputs, stream, waits)
        copies = [] if outputs else request.copy_outputs()
        self.idle.append(request)
        return copies


def _specialise(
    model: _native.Model, device: _native.Device, options: list[str], *shapes: tuple[int, ...]
) -> _Specialised:
    ports = _ports(model.inputs())
    given = {port.name: shape for port, shape in zip(ports, shapes, strict=True)}
    batch = shapes[0][0] if shapes and shapes[0] else 1
    if batch > 1 and all(port.shape[:1] == (1,) and given[port.name][:1] == (batch,) for port in ports):
        given = {name: (1, *shape[1:]) for name, shape in given.items()}
        options = [*options, f"batch={batch}"]
    return _Specialised(_native.Plan(model, device, options + shape_options(given)), device)


class Model:
    """A model on a device, as `load` and `Builder.build` give it. Any threads may run it at once."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    metadata: dict[str, str]
    device: str

    def __init__(self, model: _native.Model, device: _native.Device, defaults: list[str], tune: float | None) -> None:
        self.inputs, self.outputs = _ports(model.inputs()), _ports(model.outputs())
        self.metadata, self.device = model.metadata(), device.id
        self._model, self._defaults = model, defaults
        self._input_names = [port.name for port in self.inputs]
        self._output_names = [port.name for port in self.outputs]
        planner = functools.partial(_specialise, model, device, defaults + settings(tune=tune))
        self._for_shapes = functools.lru_cache(_KEPT_SHAPES)(planner)
        self._last: _Specialised | None = None
        if all(None not in port.shape for port in self.inputs):
            self._last = self._for_shapes(*(port.shape for port in self.inputs))

    def run(self, inputs: Array | Mapping[str, Array]) -> dict[str, Array]:
        """Takes arrays by name, or the array of a model's only input, and returns new arrays by name.

        The outputs are NumPy's, unless an input is a PyTorch, CuPy or JAX tensor on the GPU: then they are that
        library's too, and nothing is copied. For PyTorch and CuPy the run is queued on the current stream.
        """
        arrays = self._in_order(inputs)
        libraries = [library_of(array) for array in arrays]
        library: Host = HOST
        like, exported, shapes = None, [], []
        for index, own in enumerate(libraries):
            if own is not HOST:
                if library is not HOST and type(own) is not type(library):
                    raise TypeError("the inputs on the GPU must be of one library")
                library, like = own, arrays[index]
            array = arrays[index] = own.prepare(arrays[index])
            exported.append(own.export(array))
            shapes.append(tuple(array.shape))

        self._last = specialised = self._for_shapes(*shapes)
        if specialised.has_fixed_outputs:
            outputs = [library.allocate(output, like) for output in specialised.outputs]
            specialised.run(exported, list(map(library.export, outputs)), library.stream(like), library.waits)
            outputs = list(map(library.adopt, outputs))
        else:
            outputs = specialised.run(exported, (), library.stream(like), waits=True)
        return dict(zip(self._output_names, outputs, strict=True))

    def placement(self) -> list[Placement]:
        """Says which device and kernel compute each layer, for the shapes of the last run."""
        if self._last is None:
            raise ValueError("the model leaves its inputs' shapes open, so it is placed only by its first run")
        return [Placement(*fields) for fields in self._last.plan.placement()]

    def serialise(self, format: Literal["engine", "onnx"] = "engine") -> bytes:
        """Returns a file's content. An engine keeps the precision and the tuning, and opens on any device."""
        if format not in ("engine", "onnx"):
            raise ValueError(f"the format {format!r} is neither 'engine' nor 'onnx'")
        return self._model.serialise(format == "onnx", self._defaults if format == "engine" else [])

    def __reduce__(self) -> tuple[object, ...]:
        return load, (self.serialise(),)

    def _in_order(self, inputs: Array | Mapping[str, Array]) -> list[Array]:
        names = self._input_names
        if type(inputs) is np.ndarray or not isinstance(inputs, Mapping):
            if len(names) != 1:
                raise ValueError(f"the model has the inputs {names}, so give a dictionary")
            return [inputs]
        if set(inputs) != set(names):
            raise ValueError(f"the model has the inputs {names}, but was given {list(inputs)}")
        return [inputs[name] for name in names]


def read_model(file: ModelFile) -> _native.Model:
    return _native.Model.from_memory(file) if isinstance(file, bytes) else _native.Model.load(os.fsencode(file))


def load(
    file: ModelFile,
    device: str = "auto",
    *,
    precision: str = "auto",
    keep_f32: Iterable[str] = (),
    tune: float | None = None,
    threads: int | None = None,
) -> Model:
    """Opens a model of any format that the program reads. `tune` is the most seconds to spend on timing kernels."""
    return Model(read_model(file), open_device(device, threads), precision_options(precision, keep_f32), tune)


load.__module__ = "anyfer"  # Pickles name it, and must outlive this module's name.
