"""Downloads facebook/detr-resnet-50 (Apache-2.0), the default detector, and writes it as an ONNX file.

Does nothing if OUTPUT.onnx matches the checksum in OUTPUT.onnx.sha256.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from safetensors.numpy import load_file

import detr

REPOSITORY = "https://huggingface.co/facebook/detr-resnet-50"
SHA256 = {
    "config.json": "e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6",
    "model.safetensors": "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
}


class DownloadError(Exception):
    """A file did not arrive, or is not the one that was pinned."""


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(name: str, folder: Path) -> Path:
    url, path = f"{REPOSITORY}/resolve/main/{name}", folder / name
    command = ["curl", "--fail", "--silent", "--show-error", "--location", "--retry", "2"]
    # Gives up on a stalled connection without limiting a slow one.
    command += ["--connect-timeout", "30", "--speed-limit", "1", "--speed-time", "300"]
    try:
        curl = subprocess.run([*command, "--output", path, url], capture_output=True, text=True)
    except FileNotFoundError:
        raise DownloadError(f"cannot download {url}: the curl program is not installed") from None
    if curl.returncode != 0:
        # curl reports every attempt, and follows some errors with a paragraph of advice.
        reasons = [line for line in curl.stderr.splitlines() if line.startswith("curl: (")]
        reason = reasons[-1] if reasons else f"curl exited with status {curl.returncode}"
        raise DownloadError(f"cannot download {url}: {reason}")
    if (found := sha256(path)) != SHA256[name]:
        raise DownloadError(f"{url} is damaged or has changed: its SHA-256 is {found}, expected {SHA256[name]}")
    return path


def checksum_path(model: Path) -> Path:
    return model.with_name(f"{model.name}.sha256")


def checksum_line(model: Path) -> bytes:
    """Returns the line that `sha256sum --check` reads."""
    return f"{sha256(model)}  {model.name}\n".encode()


def is_intact(model: Path) -> bool:
    try:
        return checksum_path(model).read_bytes() == checksum_line(model)
    except FileNotFoundError:
        return False


def export(output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    # A rename is atomic only within one file system, so the work is done beside the output.
    with tempfile.TemporaryDirectory(prefix=".export-", dir=output.parent) as name:
        folder = Path(name)
        print(f"downloading {REPOSITORY} (167 MB)", file=sys.stderr)
        config = json.loads(download("config.json", folder).read_bytes())
        weights = load_file(download("model.safetensors", folder))

        staged = folder / output.name
        staged.write_bytes(detr.build(config, weights).SerializeToString())
        checksum_path(staged).write_bytes(checksum_line(staged))
        staged.replace(output)
        checksum_path(staged).replace(checksum_path(output))
    print(f"wrote {output}", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, metavar="OUTPUT.onnx")
    output = parser.parse_args().output
    try:
        if not is_intact(output):
            export(output)
    except DownloadError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: cannot write {output}: {error.strerror or error}")


if __name__ == "__main__":
    main()
