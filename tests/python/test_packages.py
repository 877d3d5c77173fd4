"""The archive and the wheel, away from the checkout and from the build's tools."""

import fcntl
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import anyfer

SYSTEM_LIBRARY = re.compile(r"ld-linux|lib(c|dl|m|pthread|resolv|rt|util)[.-]|libcuda\.|libnvidia-")


@pytest.mark.parametrize("package", ["archive", "wheel"])
def test_detect_runs_on_its_own_libraries_and_the_drivers(package, unpacked, yolo, tmp_path):
    home = unpacked if package == "archive" else Path(anyfer.__file__).parent
    program = unpacked / "bin/anyfer" if package == "archive" else Path(sys.executable).with_name("anyfer")
    device = "cuda" if any(it.id == "cuda:0" and not it.problem for it in anyfer.devices()) else "cpu"
    command = [program, "detect", "-m", yolo, "-d", device, unpacked / "samples/coffee.png", "--json"]
    driver_path = {"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")} if device == "cuda" else {}
    # A full pipe holds the process at its first result, while its maps are read.
    reader, writer = os.pipe()
    filling = os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    with (
        subprocess.Popen(command, cwd=tmp_path, env=driver_path, stdout=writer, stderr=subprocess.PIPE) as process,
        os.fdopen(reader, "rb") as printed,
    ):
        os.close(writer)
        assert device.encode() in process.stderr.readline()
        maps = Path(f"/proc/{process.pid}/maps").read_text()
        result = json.loads(printed.read()[filling:])
    assert (process.returncode, result["detections"][0]["name"]) == (0, "cup")
    libraries = {Path(path) for path in re.findall(r" (/.*\.so[.0-9]*)$", maps, re.MULTILINE)}
    assert home.resolve() / "lib/libanyfer.so.1" in libraries
    foreign = {path for path in libraries if not path.is_relative_to(home.resolve())}
    assert [path for path in foreign if not SYSTEM_LIBRARY.match(path.name)] == []


@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_GLOBAL"])
def test_the_package_works_after_the_systems_cxx_library_is_loaded(yolo, mode):
    code = f"""
import ctypes, subprocess
listing = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True).split()
ctypes.CDLL(listing[listing.index("=>", listing.index("libstdc++.so.6")) + 1], ctypes.{mode})
import anyfer
try:
    anyfer.load("missing.onnx")
except anyfer.Error:
    anyfer.devices()
    print(anyfer.Detector({str(yolo)!r}, "cpu").detect("samples/coffee.png").detections[0].name)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "cup\n"
