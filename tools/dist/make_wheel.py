"""Packs a release folder, the extension module and python/anyfer as a wheel."""

import argparse
import importlib.metadata
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from pyproject_metadata import StandardMetadata

ROOT = Path(__file__).resolve().parents[2]


def fill_package(package: Path, release: Path, module: Path) -> None:
    shutil.copytree(ROOT / "python/anyfer", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(release / "bin", package / "bin")
    (package / "lib").mkdir()
    for library in (release / "lib").glob("*.so*"):
        if not library.is_symlink():  # A wheel holds no links, and each of these is named as the loader asks for it.
            shutil.copy(library, package / "lib")
    shutil.copy(module, package)
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/lib", package / module.name], check=True)


def fill_information(folder: Path, release: Path, version: str, tag: str) -> None:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    metadata = StandardMetadata.from_pyproject(
        {"project": {**settings["project"], "version": version, "dynamic": []}}, ROOT
    )
    shutil.copytree(release / "share/anyfer/licences", folder / "licenses/third-party")
    nanobind = importlib.metadata.distribution("nanobind").read_text("licenses/LICENSE")
    assert nanobind, "its headers are compiled into the module, so its licence must go along"
    (folder / "licenses/third-party/nanobind").write_text(nanobind, encoding="utf-8")
    shutil.copy(ROOT / "LICENSE", folder / "licenses")
    (folder / "METADATA").write_bytes(bytes(metadata.as_rfc822()))
    (folder / "WHEEL").write_text(f"Wheel-Version: 1.0\nGenerator: anyfer\nRoot-Is-Purelib: false\nTag: {tag}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path, help="the wheel is written beside it")
    parser.add_argument("module", type=Path)
    parser.add_argument("version")
    parser.add_argument("processor")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        name = Path(folder, f"anyfer-{args.version}")
        fill_package(Path(folder, "anyfer"), args.release, args.module)
        fill_information(
            Path(f"{name}.dist-info"), args.release, args.version, f"cp310-abi3-manylinux_2_28_{args.processor}"
        )
        shutil.copytree(ROOT / "python/scripts", f"{name}.data/scripts")
        subprocess.run([sys.executable, "-m", "wheel", "pack", folder, "--dest-dir", args.release.parent], check=True)


if __name__ == "__main__":
    main()
