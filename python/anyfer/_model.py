import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from anyfer import _native
from anyfer._arrays import HOST, Array, Host, Output, Shape, library_of
from anyfer._devices import open_device
from anyfer._forks import Handles
from anyfer._options import precision_options, shape_options, tuning_options

ModelFile = str | os.PathLike[str] | bytes | bytearray | memoryview
"""A path, `hf:OWNER/REPO/FILE`, or a file's content."""

loop_check: ContextVar[Callable[[], None]] = ContextVar("loop_check", default=lambda: None)
"""A model's loop calls it now and then, and ends with what it raises."""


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


def ports_from(described: Iterable[tuple[str, str, list[int]]]) -> tuple[Port, ...]:
    return tuple(
        Port(name, np.dtype(dtype), tuple(None if side < 0 else side for side in shape))
        for name, dtype, shape in described
    )


class _Specialised:
    """A plan for one set of input shapes, with a request for each thread that has run it at once."""

    def __init__(self, plan: _native.Plan, device: _native.Device, shapes: list[Shape]) -> None:
        self.plan, self.device, self.shapes = plan, device, shapes
        self.idle = [_native.Request(plan, device)]
        self.has_fixed_outputs = self.idle[0].can_bind_outputs()
        self.outputs = [Output(dtype, shape, device) for _, dtype, shape in plan.outputs()]
        self.ports = ports_from(plan.outputs()) if self.has_fixed_outputs else ()

    def run(self, inputs: Sequence[object], outputs: Sequence[object], stream: int | None, waits: bool) -> list[Any]:
        """Returns copies of the outputs if none were given."""
        try:
            request = self.idle.pop()
        except IndexError:
            request = _native.Request(self.plan, self.device)
        request.run(inputs, outputs, stream, waits, loop_check.get())
        copies = [] if outputs else request.copy_outputs()
        self.idle.append(request)
        return copies


def _misfit(port: Port, shape: Shape) -> ValueError:
    declared = ", ".join("?" if side is None else str(side) for side in port.shape)
    return ValueError(f'input "{port.name}": the shape {list(shape)} does not fit the model\'s [{declared}]')


def _fits(port: Port, shape: Shape) -> bool:
    """An export for a batch of 1 takes a larger one."""
    return len(shape) == len(port.shape) and all(
        declared in (None, side) or (axis, declared) == (0, 1)
        for axis, (declared, side) in enumerate(zip(port.shape, shape, strict=True))
    )


def _specialise(model: _native.Model, device: _native.Device, options: list[str], shapes: list[Shape]) -> _Specialised:
    given = list(zip(ports_from(model.inputs()), shapes, strict=True))
    for port, shape in given:
        if 0 in shape and shape != port.shape:
            raise ValueError(f'input "{port.name}": the shape {list(shape)} is empty')
        if port.shape and not shape:
            raise _misfit(port, shape)
    sized = {port.name: shape for port, shape in given if shape and 0 not in shape}
    try:
        return _Specialised(
            _native.Plan(model, device, [*options, *shape_options(sized), "cache=true"]), device, shapes
        )
    except _native.Error:
        # The library judges first, as it lets some formats' inputs take other shapes than they declare.
        for port, shape in given:
            if not _fits(port, shape):
                raise _misfit(port, shape) from None
        raise


class Model(Handles):
    """A model on a device, which only `load` and `Builder.build` make. Any threads may run it at once."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    metadata: dict[str, str]
    device: str

    def __init__(self, model: _native.Model, device: _native.Device, defaults: list[str], tune: float | None) -> None:
        super().__init__()
        self.inputs, self.outputs = ports_from(model.inputs()), ports_from(model.outputs())
        self.metadata, self.device = model.metadata(), device.id
        self._model, self._defaults = model, defaults
        self._input_names = [port.name for port in self.inputs]
        self._input_set = set(self._input_names)
        self._output_names = [port.name for port in self.outputs]
        self._device, self._plan_options = device, defaults + tuning_options(tune)
        self._last: _Specialised | None = None
        self._before_last: _Specialised | None = None
        if all(None not in port.shape for port in self.inputs):
            shapes = [tuple(side or 0 for side in port.shape) for port in self.inputs]
            self._last = _specialise(model, device, self._plan_options, shapes)

    def run(self, inputs: Array | Mapping[str, Array]) -> dict[str, Array]:
        """Takes arrays by name, or the array of a model's only input, and returns new arrays by name.

        The outputs are NumPy's, unless an input is a PyTorch, CuPy or JAX tensor on the GPU: then they are that
        library's too. For PyTorch and CuPy the run is queued on the current stream.
        """
        library: Host = HOST
        like, exported, shapes = None, [], []
        for array in self._in_order(inputs):
            own = library_of(array)
            if own is not HOST:
                if library is not HOST and type(own) is not type(library):
                    raise TypeError("the inputs on the GPU must be of one library")
                library, like = own, array
            tensor, shape = own.export(array)
            exported.append(tensor)
            shapes.append(shape)
        return dict(zip(self._output_names, self._run(exported, shapes, library, like)))  # noqa: B905 - strict is slow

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

    def _specialised_for(self, shapes: list[Shape]) -> _Specialised:
        last = self._last
        if last is not None and last.shapes == shapes:
            return last
        # The library keeps the last two plans whatever they take, and those of earlier shapes within a bound.
        specialised = self._before_last
        if specialised is None or specialised.shapes != shapes:
            specialised = _specialise(self._model, self._device, self._plan_options, shapes)
        self._last, self._before_last = specialised, last
        return specialised

    def _pack_weights(self) -> None:
        """Plans a model with open shapes for usual ones, if it takes them, so that its first run finds most weights
        packed."""
        if self._last is not None:
            return
        for length in (64, 16_000):  # Of a text, and else of a second of sound.
            shapes = [
                tuple(
                    side if side is not None else 1 if axis == 0 else 256 if len(port.shape) == 4 else length
                    for axis, side in enumerate(port.shape)
                )
                for port in self.inputs
            ]
            with suppress(_native.Error, ValueError):
                self._before_last = _specialise(self._model, self._device, self._plan_options, shapes)
                return

    def _known_outputs(self) -> tuple[Port, ...]:
        """Before the first run: as computed if the inputs' shapes are fixed, and else as the file declares them."""
        return (self._last and self._last.ports) or self.outputs

    def _planned_outputs(self, shapes: list[Shape]) -> tuple[Port, ...]:
        """For inputs of these shapes. Empty where shapes depend on the data, so that no output can be bound."""
        self._calls.append(None)
        try:
            return self._specialised_for(shapes).ports
        finally:
            self._calls.pop()

    def _run(
        self, inputs: list[object], shapes: list[Shape], library: Host, like: Array, into: Sequence[object] = ()
    ) -> list[Array]:
        """Takes exported tensors in the ports' order. Returns new outputs, unless they are to go `into` given ones."""
        self._calls.append(None)
        try:
            specialised = self._specialised_for(shapes)
            if into or not specialised.has_fixed_outputs:
                copies = specialised.run(inputs, into, library.stream(like), True)
                return [library.upload(copy, like) for copy in copies]
            written, outputs = [], []
            for output in specialised.outputs:
                tensor, array = library.allocate(output, like)
                written.append(tensor)
                outputs.append(array)
            specialised.run(inputs, written, library.stream(like), library.waits)
            return library.adopt(outputs)
        finally:
            self._calls.pop()

    def _in_order(self, inputs: Array | Mapping[str, Array]) -> list[Array]:
        names = self._input_names
        if not hasattr(inputs, "keys"):  # As dict() tells a mapping; isinstance would take several times as long.
            if len(names) != 1:
                raise ValueError(f"the model has the inputs {names}, so give a dictionary")
            return [inputs]
        if inputs.keys() != self._input_set:
            raise ValueError(f"the model has the inputs {names}, but was given {list(inputs)}")
        return [inputs[name] for name in names]


def read_model(file: ModelFile) -> _native.Model:
    if isinstance(file, bytes | bytearray | memoryview):
        return _native.Model.from_memory(bytes(file))
    return _native.Model.load(os.fsencode(file))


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
