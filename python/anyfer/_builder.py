import operator
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from anyfer import _native
from anyfer._arrays import dense
from anyfer._devices import open_device
from anyfer._model import Model
from anyfer._options import precision_options


def _sides(shape: Sequence[int | None]) -> list[int]:
    return [-1 if side is None else operator.index(side) for side in shape]


def _names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def _attribute(name: str, value: object) -> object:
    if isinstance(value, np.ndarray):
        return _native.Tensor.copy_of(dense(value))
    values = np.asarray(value)
    if values.ndim > 1 or values.dtype.kind not in "biufU":
        raise TypeError(f"the attribute {name} must be a number, a string, a list of those or an array, not {value!r}")
    return (values.astype(np.int64) if values.dtype.kind == "b" else values).tolist()


class Builder:
    """Makes a model from ONNX's operators. Tensors are known by their names, and layers may come in any order."""

    def __init__(self, operator_set: int) -> None:
        self._builder = _native.Builder(operator_set)

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> "Builder":
        self._builder.input(name, np.dtype(dtype).name, _sides(shape))
        return self

    def output(self, name: str, dtype: DTypeLike, shape: Sequence[int | None]) -> "Builder":
        self._builder.output(name, np.dtype(dtype).name, _sides(shape))
        return self

    def constant(self, name: str, values: ArrayLike) -> "Builder":
        self._builder.constant(name, dense(values))
        return self

    def metadata(self, key: str, value: str) -> "Builder":
        self._builder.metadata(key, value)
        return self

    def layer(
        self, name: str, type: str, inputs: str | Sequence[str], outputs: str | Sequence[str], /, **attributes: object
    ) -> "Builder":
        """An attribute's kind is its value's: 1 is an integer, 1.0 a float, and a NumPy array a tensor."""
        converted = {key: _attribute(key, value) for key, value in attributes.items()}
        self._builder.layer(name, type, _names(inputs), _names(outputs), converted)
        return self

    def build(
        self,
        device: str = "auto",
        *,
        precision: str = "auto",
        keep_f32: Iterable[str] = (),
        tune: float | None = None,
        threads: int | None = None,
    ) -> Model:
        """The arguments are those of `load`."""
        return Model(self._builder.build(), open_device(device, threads), precision_options(precision, keep_f32), tune)
