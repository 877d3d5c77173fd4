"""Creates a conda environment with py-rattler, on a machine without micromamba.

The distribution's own Python runs this, so it keeps to Python 3.8.
"""

import argparse
import asyncio
import sys
from pathlib import Path

import rattler  # type: ignore[import-not-found]
import yaml  # type: ignore[import-untyped]


async def create(description: Path, prefix: Path, cache: Path) -> None:
    environment = yaml.safe_load(description.read_bytes())
    client = rattler.Client.default_client()
    packages = await rattler.solve(
        environment["channels"],
        environment["dependencies"],
        gateway=rattler.Gateway(cache_dir=cache / "repodata", client=client),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(packages, prefix, cache_dir=cache / "rattler-pkgs", client=client)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("description", type=Path, metavar="environment.yml")
    parser.add_argument("prefix", type=Path, help="the environment's folder")
    parser.add_argument("cache", type=Path, help="the folder for downloads")
    arguments = parser.parse_args()
    try:
        asyncio.run(create(arguments.description, arguments.prefix, arguments.cache))
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:  # rattler's errors have no narrower base in common.
        sys.exit(f"error: cannot install {arguments.description}: {error}")


if __name__ == "__main__":
    main()
