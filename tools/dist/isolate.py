"""Renames a release folder's bundled libraries and their symbols, so that they never meet a process's own.

A program that links anyfer, or Python with NumPy, has usually loaded the system's libstdc++, and ours must be a later
one. The loader keeps one library of each name; and two of different names would still share their locale's objects, or
one protobuf's functions with another's classes.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

KEEP_SYMBOLS = (
    "libgcc_s.",  # A process needs one unwinder, whichever it is.
    "libexif.",  # Its licence lets users put their own build in its place.
)


def words(*command: str | Path) -> list[str]:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.split()


def defined_symbols(library: Path) -> set[str]:
    fields = words("x86_64-conda-linux-gnu-nm", "--dynamic", "--defined-only", "--without-symbol-versions", library)
    # The absolute ones name versions, and the rest that are left out are the linker's.
    symbols = {name for kind, name in zip(fields[1::3], fields[2::3], strict=True) if kind != "A"}
    return symbols - {"_init", "_fini", "_end", "_edata", "__bss_start"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder: Path = parser.parse_args().folder

    new_names, symbols = {}, set()
    for path in sorted((folder / "lib").glob("*.so*")):
        if path.name.startswith("libanyfer."):
            continue
        if path.is_symlink():
            path.unlink()
            continue
        [name] = words("patchelf", "--print-soname", path)
        if not name.startswith(KEEP_SYMBOLS):
            symbols |= defined_symbols(path)
        new_names[name] = "libanyfer-" + name.removeprefix("lib")
        words("patchelf", "--set-soname", new_names[name], path.rename(path.with_name(new_names[name])))

    with tempfile.NamedTemporaryFile("w") as renamings:
        renamings.writelines(f"{symbol} {symbol}.anyfer\n" for symbol in sorted(symbols))
        renamings.flush()
        binaries = [*(folder / "bin").iterdir(), *(folder / "lib").glob("*.so*")]
        for binary in (path for path in binaries if not path.is_symlink()):
            needed = [name for name in words("patchelf", "--print-needed", binary) if name in new_names]
            options = [word for name in needed for word in ("--replace-needed", name, new_names[name])]
            words("patchelf", *options, "--rename-dynamic-symbols", renamings.name, binary)


if __name__ == "__main__":
    main()
