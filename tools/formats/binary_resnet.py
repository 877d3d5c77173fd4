"""A ResNet-50 with one-bit convolutions, built like Open Model Zoo's resnet50-binary-0001, with seeded weights."""

from typing import Any

import numpy as np
import openvino as ov
from openvino import opset15 as ops

from harness import Cases
from openvino_cases import infer


def build(cases: Cases, side: int) -> Any:
    def channels(count: int, low: float, high: float) -> Any:
        return cases.random(1, count, 1, 1, low=low, high=high)

    def whole(x: Any, count: int, size: int, stride: int) -> Any:
        """Small whole weights keep every sum exact, so no sign depends on the order in which a runtime adds."""
        weights = np.round(cases.random(count, x.shape[1], size, size) * 2)
        return ops.convolution(x, weights, [stride] * 2, [size // 2] * 2, [size // 2] * 2, [1, 1])

    def binary(x: Any, count: int, size: int, stride: int) -> Any:
        limit = np.round(channels(x.shape[1], -3, 3)) + np.float32(0.5)
        bits = ops.fake_quantize(x, limit, limit, np.float32(0), np.float32(1), 2)
        weights = ops.constant((cases.random(count, x.shape[1], size, size) > 0).astype(np.uint8), ov.Type.u1)
        sums = ops.binary_convolution(
            bits, weights, [stride] * 2, [size // 2] * 2, [size // 2] * 2, [1, 1], "xnor-popcount", -1.0
        )
        return ops.add(ops.multiply(sums, np.round(channels(count, 0.6, 2.4))), np.round(channels(count, -4, 4)))

    image = ops.parameter([1, 3, side, side], np.float32, name="image")
    x = ops.max_pool(whole(image, 64, 7, 2), [2, 2], [1, 1], [1, 1], [1, 1], [3, 3]).output(0)
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width = 64 << stage
        for block in range(blocks):
            stride = 2 if stage > 0 and block == 0 else 1
            shortcut = binary(x, 4 * width, 1, stride) if block == 0 else x
            x = ops.add(binary(binary(binary(x, width, 1, 1), width, 3, stride), 4 * width, 1, 1), shortcut)
    pooled = ops.reduce_mean(ops.relu(x), np.int64([2, 3]))
    scores = ops.matmul(pooled, cases.random(2048, 1000) / 2048, False, False)
    scores.output(0).get_tensor().set_names({"scores"})
    return ov.Model([scores], [image])


def write(cases: Cases) -> None:
    path = cases.folder("resnet50-binary") / "model.xml"
    ov.save_model(build(cases, 224), path, compress_to_fp16=False)
    inputs = {"image": np.round(cases.random(1, 3, 224, 224) * 4)}
    cases.expect(path, inputs, infer(path, inputs))
