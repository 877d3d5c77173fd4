from dataclasses import dataclass

from anyfer import _native
from anyfer._options import settings


@dataclass(frozen=True)
class DeviceInfo:
    id: str
    name: str
    problem: str | None
    """Why it is not usable, or None if a kernel has just run on it and given the right answer."""


def devices() -> list[DeviceInfo]:
    """Tries every device. A back end that has none is listed once, with the reason."""
    return [DeviceInfo(device, name, problem or None) for device, name, problem in _native.survey()]


def open_device(spec: str, threads: int | None) -> _native.Device:
    return _native.Device(str(spec), settings(threads=threads))  # A torch.device prints as we name it.
