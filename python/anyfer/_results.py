import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anyfer import _native

Pixels = NDArray[np.uint8]
"""Rows of pixels, each of red, green and blue."""


@dataclass(frozen=True)
class Detection:
    """Places are in the image's pixels. What the model does not tell is None."""

    xyxy: tuple[float, float, float, float]
    class_index: int
    name: str
    score: float
    keypoints: NDArray[np.float32] | None = field(repr=False, compare=False)
    """Rows of x, y and score."""
    corners: NDArray[np.float32] | None = field(repr=False, compare=False)
    """The four of an oriented box, as rows of x and y."""
    mask: NDArray[np.bool_] | None = field(repr=False, compare=False)
    """What the object covers of a rectangle, whose left and top are `mask_origin`."""
    mask_origin: tuple[int, int] | None = field(repr=False)


class Result:
    """The detections in one image or frame, with the best score first. A notebook shows it as a painted picture."""

    source: str | None
    frame: int
    seconds: float
    image: Pixels
    device: str
    detections: list[Detection]

    def __init__(
        self, found: _native.Detections, image: Pixels, source: str | None, frame: int, seconds: float
    ) -> None:
        self.source, self.frame, self.seconds, self.image, self.device = source, frame, seconds, image, found.device
        self.detections = [
            Detection(
                xyxy,
                class_index,
                name,
                score,
                keypoints,
                None if corners is None else corners[:, :2],
                None if mask is None else mask[2],
                None if mask is None else mask[:2],
            )
            for xyxy, class_index, name, score, keypoints, corners, mask in found.objects()
        ]
        self._found: _native.Detections | Pixels = found

    def painted(self) -> Pixels:
        """Returns a copy of the image with the detections drawn on it."""
        if isinstance(self._found, np.ndarray):
            return self._found.copy()
        pixels = self.image.copy()
        self._found.paint(pixels)
        return pixels

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the painted image as .jpg, .png or .webp."""
        _native.write_image(self.painted(), os.fsencode(path))

    def __iter__(self) -> Iterator[Detection]:
        return iter(self.detections)

    def __len__(self) -> int:
        return len(self.detections)

    def __repr__(self) -> str:
        return f"Result(source={self.source!r}, frame={self.frame}, device={self.device!r}, {self.detections})"

    def __getstate__(self) -> dict[str, Any]:
        """The library's handle cannot travel, so the picture that it would paint does."""
        return {**vars(self), "_found": self.painted()}

    def _repr_jpeg_(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "painted.jpg")
            self.save(path)
            return path.read_bytes()
