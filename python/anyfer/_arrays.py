"""How each array library hands over a tensor, gets its outputs, and orders its work with ours.

Outputs belong to the library of the inputs. PyTorch and CuPy allocate them on their current stream, and the run is put
on that stream too, so their allocators reuse memory only after the run, as they do after a kernel of their own.
"""

import sys
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from anyfer import _native

Array: TypeAlias = Any
"""Of NumPy, PyTorch, CuPy or JAX, which share no type."""

_DLPACK_CUDA = 2
_LEGACY_DEFAULT_STREAM = 1
_ALIGNMENT = 64
"""What the kernels need of GPU memory. Only a slice of a tensor can lack it."""


class Output:
    """One output of a plan."""

    def __init__(self, dtype: str, shape: Sequence[int], device: _native.Device) -> None:
        self.dtype, self.shape, self.device = dtype, tuple(shape), device
        self.spare: list[_native.Tensor] = []
        """Device memory that was lent and has come back."""


class Host:
    """NumPy, and anything that it can read."""

    waits = True

    def stream(self, like: Array) -> int | None:
        return None

    def prepare(self, array: Array) -> Array:
        """Returns a dense array, which is the given one if possible."""
        is_ready = type(array) is np.ndarray and array.flags.carray
        return array if is_ready else np.require(array, requirements=("C", "A"))

    def export(self, array: Array) -> object:
        return array

    def allocate(self, output: Output, like: Array) -> Array:
        return np.empty(output.shape, output.dtype)

    def adopt(self, array: Array) -> Array:
        """Turns what allocate gave into the caller's result, after the run."""
        return array


class Torch(Host):
    waits = False

    def __init__(self) -> None:
        import torch

        self.torch = torch

    def stream(self, like: Array) -> int:
        return int(self.torch.cuda.current_stream(like.get_device()).cuda_stream)

    def prepare(self, array: Array) -> Array:
        array = array.contiguous()
        return array.clone() if array.data_ptr() % _ALIGNMENT else array

    def export(self, array: Array) -> object:
        return self.torch.to_dlpack(array)

    def allocate(self, output: Output, like: Array) -> Array:
        return like.new_empty(output.shape, dtype=getattr(self.torch, output.dtype))


class CuPy(Host):
    waits = False

    def __init__(self) -> None:
        import cupy

        self.cupy = cupy

    def stream(self, like: Array) -> int:
        return int(self.cupy.cuda.get_current_stream(like.device.id).ptr)

    def prepare(self, array: Array) -> Array:
        return array if array.flags.c_contiguous and array.data.ptr % _ALIGNMENT == 0 else array.copy(order="C")

    def export(self, array: Array) -> object:
        return array.__dlpack__(stream=-1)  # No ordering is asked for, as the run goes on the current stream.

    def allocate(self, output: Output, like: Array) -> Array:
        with like.device:
            return self.cupy.empty(output.shape, output.dtype)


class _Loan:
    """Lives for as long as another library uses a block of our memory."""


class Jax(Host):
    """Its arrays may not be written and its streams are hidden, so outputs are lent to it, and the run is waited for.

    It gives a block back only when its own work on it is done.
    """

    def stream(self, like: Array) -> int:
        return _LEGACY_DEFAULT_STREAM

    def prepare(self, array: Array) -> Array:
        return array

    def export(self, array: Array) -> object:
        return array.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)

    def allocate(self, output: Output, like: Array) -> Array:
        try:
            block = output.spare.pop()
        except IndexError:
            block = _native.Tensor.on_device(output.device, output.dtype, output.shape)
        loan = _Loan()
        weakref.finalize(loan, output.spare.append, block)
        return _native.lend(block.pointer, output.dtype, output.shape, like.__dlpack_device__()[1], loan)

    def adopt(self, array: Array) -> Array:
        return sys.modules["jax"].numpy.from_dlpack(array)


HOST = Host()
_ON_GPU: dict[str, type[Host]] = {"torch": Torch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}
_by_class: dict[type, Host] = {}


def library_of(array: Array) -> Host:
    if type(array) is np.ndarray:
        return HOST
    is_on_gpu = getattr(array, "is_cuda", None)  # PyTorch answers this much sooner than DLPack's question.
    if is_on_gpu is None:
        is_on_gpu = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == _DLPACK_CUDA
    if not is_on_gpu:
        return HOST
    if type(array) not in _by_class:
        packages = (base.__module__.partition(".")[0] for base in type(array).__mro__)
        kind = next((_ON_GPU[package] for package in packages if package in _ON_GPU), None)
        if kind is None:
            raise TypeError(f"a tensor on the GPU must be PyTorch's, CuPy's or JAX's, not a {type(array).__name__}")
        _by_class[type(array)] = kind()
    return _by_class[type(array)]
