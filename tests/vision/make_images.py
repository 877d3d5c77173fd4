"""Writes the small files in images/, and in opencv.json the checksums of what OpenCV makes of them and of others.

Needs Pillow and opencv-python. Usage: make_images.py CORPUS_FOLDER
"""

import json
import sys
import zlib
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

HERE = Path(__file__).parent
ORIENTATION_TAG = 274


def noise(width: int, height: int) -> np.ndarray:
    """The same bytes as noise() in pixels_test.cpp."""
    index = np.arange(height * width * 3, dtype=np.uint64)
    return (index * index * 2654435761 >> 13).astype(np.uint8).reshape(height, width, 3)


def write_images(folder: Path) -> None:
    photo = Image.open(HERE / "../../samples/coffee.png").convert("RGB").resize((37, 23))
    with_alpha = photo.copy()
    with_alpha.putalpha(photo.convert("L"))
    inks = Image.merge("CMYK", (*photo.split(), photo.convert("L").point(lambda level: level // 2)))
    turned = Image.Exif()
    turned[ORIENTATION_TAG] = 6

    photo.save(folder / "progressive.jpg", progressive=True)
    photo.convert("L").save(folder / "grey.jpg")
    inks.save(folder / "cmyk.jpg")
    photo.save(folder / "lossy.webp")
    with_alpha.save(folder / "alpha.webp", lossless=True)
    patch = Image.new("RGBA", photo.size)  # The encoder crops a first frame to what is not transparent.
    patch.paste(photo.crop((0, 0, 20, 9)), (6, 4))
    patch.save(folder / "animated.webp", save_all=True, append_images=[photo], lossless=True)
    for extension in ("jpg", "png", "webp"):
        photo.save(folder / f"turned.{extension}", exif=turned)


def decoded(paths: Iterable[Path], root: Path) -> dict[str, list[int]]:
    images = {str(path.relative_to(root)): cv2.imread(str(path))[:, :, ::-1] for path in sorted(paths)}
    return {name: [rgb.shape[1], rgb.shape[0], zlib.crc32(rgb.tobytes())] for name, rgb in images.items()}


def resized() -> list[list[int]]:
    sizes = [(810, 1080, 480, 640), (1280, 720, 640, 360), (600, 400, 800, 800), (1, 1, 5, 3), (9, 7, 1, 1)]
    sizes += np.random.default_rng(1).integers(1, 200, (40, 4)).tolist()
    return [[*size, zlib.crc32(cv2.resize(noise(*size[:2]), size[2:]).tobytes())] for size in sizes]


def main() -> None:
    corpus = Path(sys.argv[1])
    write_images(HERE / "images")
    expected = {
        "version": cv2.__version__,
        "own": decoded((HERE / "images").iterdir(), HERE),
        "corpus": decoded(corpus.glob("images/**/*.*"), corpus),
        "resized": resized(),
    }
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in expected.items())
    (HERE / "opencv.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    main()
