"""What pip calls to install from the sources. `./dev` brings the tool chain, so the machine needs no compiler."""

import shutil
import subprocess
from pathlib import Path


def build_wheel(
    wheel_directory: str, config_settings: dict[str, str] | None = None, metadata_directory: str | None = None
) -> str:
    subprocess.run(["./dev", "dist"], check=True)
    [wheel] = Path("dist").glob("*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name
