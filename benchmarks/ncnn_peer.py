"""ncnn's Vulkan back end at its fastest: fp16, with its memory kept between runs, and the better of Winograd or not.

python3 benchmarks/ncnn_peer.py MODEL.ncnn.param 1x3x640x640 DEVICE_INDEX HAS_MATRICES
"""

import ctypes
import json
import sys
from pathlib import Path

import ncnn
import numpy as np

from common import median_ms


def set_cooperative_matrices(options: ncnn.Option, is_on: bool) -> None:
    """The package does not bind Option::use_cooperative_matrix, which option.h puts just before a flag that it does."""
    start = ctypes.c_size_t.from_address(id(options) + object.__basicsize__).value  # Where pybind11 keeps the pointer.
    before = ctypes.string_at(start, 128)
    options.use_winograd23_convolution = False
    (neighbour,) = (at for at, byte in enumerate(ctypes.string_at(start, 128)) if byte != before[at])
    options.use_winograd23_convolution = True
    flag = ctypes.c_bool.from_address(start + neighbour - 1)
    if not flag.value:
        sys.exit("ncnn::Option has changed: use_cooperative_matrix, which is on by default, was not found")
    flag.value = is_on


def measure(param: Path, shape: list[int], index: int, has_matrices: bool, has_winograd: bool) -> float:
    device = ncnn.get_gpu_device(index)
    blobs, staging = ncnn.VkBlobAllocator(device), ncnn.VkStagingAllocator(device)
    with ncnn.Net() as net:
        options = net.opt
        options.use_vulkan_compute = True
        options.use_fp16_packed = options.use_fp16_storage = options.use_fp16_arithmetic = True
        set_cooperative_matrices(options, has_matrices)
        options.use_winograd_convolution = has_winograd
        options.blob_vkallocator = options.workspace_vkallocator = blobs
        options.staging_vkallocator = staging
        net.set_vulkan_device(index)
        if net.load_param(str(param)) != 0 or net.load_model(str(param.with_suffix(".bin"))) != 0:
            sys.exit("the files do not load")
        if not net.opt.use_vulkan_compute:
            sys.exit("it fell back to the CPU")
        pixels = np.random.default_rng(1).random(shape[1:], dtype=np.float32)
        image = ncnn.Mat(pixels).clone()  # A Mat does not keep its array alive.

        def run() -> None:
            with net.create_extractor() as extractor:
                extractor.input("in0", image)
                if extractor.extract("out0")[0] != 0:
                    sys.exit("a run failed")

        return median_ms(run)


def main() -> None:
    _, param, shape, index, has_matrices = sys.argv
    lengths = [int(length) for length in shape.split("x")]
    times = [measure(Path(param), lengths, int(index), has_matrices == "1", winograd) for winograd in (True, False)]
    device = ncnn.get_gpu_info(int(index)).device_name()
    print(json.dumps({"ms": min(times), "with_and_without_winograd": times, "ncnn": ncnn.__version__, "on": device}))


if __name__ == "__main__":
    main()
