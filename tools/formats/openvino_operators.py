"""A model for each of OpenVINO's operations and attributes, with the answers of its CPU plugin."""

import re
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov
from openvino import opset1, opset11
from openvino import opset15 as ops
from openvino.utils.node_factory import NodeFactory

from harness import Array, Cases

CORE = ov.Core()
IMAGE = (1, 4, 7, 9)


def name_of(port: Any) -> str:
    """A tensor without names goes by the node that makes it."""
    return str(port.any_name if port.names else port.node.input_value(0).node.friendly_name)


def infer(path: Path, inputs: dict[str, Array]) -> dict[str, Array]:
    compiled = CORE.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1})
    results = compiled(inputs)
    return {name_of(port): np.array(results[i]) for i, port in enumerate(CORE.read_model(path).outputs)}


def node(kind: str, version: int, *inputs: Any, **attributes: Any) -> Any:
    """For attributes that the package's own functions do not pass on."""
    operands = [item if hasattr(item, "output") else ops.constant(item) for item in inputs]
    return NodeFactory(f"opset{version}").create(kind, operands, attributes)


def ints(*values: int) -> Array:
    return np.array(values, np.int64)


class Writer:
    def __init__(self, cases: Cases) -> None:
        self.cases = cases
        self.random = cases.random

    def save(self, build: Callable[..., Any], given: tuple[Any, ...]) -> tuple[Path, dict[str, Array]]:
        inputs = {f"x{i}": self.random(*x) if isinstance(x, tuple) else x for i, x in enumerate(given)}
        parameters = [ops.parameter(list(x.shape), x.dtype, name=name) for name, x in inputs.items()]
        last = build(*parameters)
        for index, output in enumerate(last.outputs()):
            output.get_tensor().set_names({f"y{index}"})
        path = self.cases.folder(last.get_type_name()) / "model.xml"
        ov.save_model(ov.Model(last.outputs(), parameters), path, compress_to_fp16=False)
        return path, inputs

    def add(self, build: Callable[..., Any], *given: Any, varied: bool = False) -> None:
        """Each of `given` is an input, or the shape of a random one.

        `varied` adds the case as the converter saves it by default: with its constants as f16, and its lengths open.
        """
        path, inputs = self.save(build, given)
        self.cases.expect(path, inputs, infer(path, inputs))
        if varied:
            model, other = CORE.read_model(path), self.cases.folder(f"{path.parent.name}-varied") / path.name
            ov.save_model(model, other)
            outputs = infer(other, inputs)  # The plugin crashes on some open lengths.
            model.reshape({name: [-1] * x.ndim for name, x in inputs.items()})
            ov.save_model(model, other)
            self.cases.expect(other, inputs, outputs)

    def refuse(self, message: str, build: Callable[..., Any], *given: Any) -> None:
        self.cases.expect_refusal(self.save(build, given)[0], message)


def elementwise(w: Writer) -> None:
    for name in (
        "absolute acos asin atan ceiling cos cosh erf exp floor hsigmoid hswish mish negative relu sigmoid sign sin "
        "sinh softplus softsign swish tan tanh"
    ).split():
        w.add(getattr(ops, name), w.random(3, 8, low=-1, high=1) * (1 if name.startswith("a") else 4))
    for name in ("log", "sqrt"):
        w.add(getattr(ops, name), w.random(3, 8, low=0.1))
    whole = np.array([[-7, -3, 2, 5, 8, 3]], np.int32), np.array([[2], [-3], [5]], np.int32)
    for name in "add subtract multiply divide maximum minimum squared_difference mod floor_mod".split():
        w.add(getattr(ops, name), (2, 1, 5), (3, 1))
    for name in "divide floor_mod mod equal not_equal less less_equal greater greater_equal".split():
        w.add(getattr(ops, name), *whole)
    for name in ("logical_and", "logical_or", "logical_xor"):
        w.add(getattr(ops, name), w.random(9) > 0, w.random(9) > 0)
    for name, given in product(("and", "or", "xor"), (whole, (w.random(9) > 0, w.random(9) > 0))):
        w.add(getattr(ops, f"bitwise_{name}"), *given)
    for x in (whole[0], w.random(9) > 0):
        w.add(ops.bitwise_not, x)
    w.add(ops.logical_not, w.random(9) > 0)
    w.add(ops.select, w.random(3, 1) > 0, (3, 4), (4,))
    w.add(ops.power, w.random(3, 4, low=0.1), (4,))
    w.add(lambda x: ops.clamp(x, -0.3, 0.5), IMAGE)
    w.add(lambda x: ops.elu(x, 0.7), IMAGE)
    w.add(lambda x: ops.swish(x, np.float32(1.7)), IMAGE, varied=True)
    w.add(lambda x: ops.hard_sigmoid(x, np.float32(0.9), np.float32(0.375)), IMAGE, varied=True)
    w.add(lambda x: ops.selu(x, np.float32([1.5]), np.float32([1.1])), IMAGE, varied=True)
    w.add(lambda x: ops.convert(x, "i32"), w.random(9) * 9)
    w.add(ops.convert_like, whole[0], (1,))
    for mode in ("erf", "tanh"):
        w.add(lambda x: ops.gelu(x, mode), IMAGE)
    for mode in ("half_to_even", "half_away_from_zero"):
        w.add(lambda x: ops.round(x, mode), np.arange(-3, 3, 0.25, dtype=np.float32))
    for slope in ((1,), (4,), (9,), (4, 1, 1)):
        w.add(lambda x: ops.prelu(x, w.random(*slope)), IMAGE, varied=True)


def quantisation(w: Writer) -> None:
    for levels, shape in product((2, 255, 256), ((), (1, 4, 1, 1))):
        low, high = w.random(*shape, high=-0.2), w.random(*shape, low=0.2)
        w.add(lambda x: ops.fake_quantize(x, low, high, low * 2, high * 3, levels), IMAGE)
    zero, one = np.float32(0), np.float32(1)
    for kind in (ov.Type.i8, ov.Type.u8, ov.Type.i4, ov.Type.u4, ov.Type.bf16, ov.Type.f16):
        weights = ops.constant(np.arange(9) % 8 - 4 * kind.is_signed(), kind)
        w.add(lambda x: ops.multiply(x, ops.convert(weights, "f32")), IMAGE)
    for pad, stride, dilation in product((-1.0, 0.0, 1.0), (1, 2), (1, 2)):
        filters = ops.constant((w.random(8, 32, 3, 3) > 0).astype(np.uint8), ov.Type.u1)

        def binary(x: Any) -> Any:
            bits = ops.fake_quantize(x, zero, zero, zero, one, 2)
            return ops.binary_convolution(
                bits, filters, [stride] * 2, [1, 1], [1, 1], [dilation] * 2, "xnor-popcount", pad
            )

        w.add(binary, (1, 32, 7, 9))


def reductions(w: Writer) -> None:
    for name, axes, keeps in product("l1 l2 max mean min prod sum".split(), (ints(1), ints(-1, 1)), (True, False)):
        w.add(lambda x: getattr(ops, f"reduce_{name}")(x, axes, keeps), (2, 3, 4))
    for name in ("and", "or"):
        w.add(lambda x: getattr(ops, f"reduce_logical_{name}")(x, ints(1)), w.random(9, 2) > 0)
    for axis in (1, -1):
        w.add(lambda x: ops.softmax(x, axis), IMAGE)
        w.add(lambda x: ops.log_softmax(x, axis), IMAGE)
    w.add(lambda x: opset1.softmax(x, 2), IMAGE)
    for axes, divides, mode in product((ints(2, 3), ints(1), ints(-1)), (True, False), ("inside_sqrt", "outside_sqrt")):
        w.add(lambda x: ops.mvn(x, axes, divides, 0.1, mode), IMAGE)
    for across in (True, False):
        w.add(lambda x: node("MVN", 2, x, across_channels=across, normalize_variance=True, eps=0.1), IMAGE)
    for axes, mode in product((ints(1), ints(1, 2, 3)), ("add", "max")):
        w.add(lambda x: ops.normalize_l2(x, axes, 1.2, mode), IMAGE)
    w.add(lambda x: ops.grn(x, 0.3), IMAGE)
    w.add(lambda x: ops.lrn(x, ints(1), 0.4, 0.6, 2.0, 3), IMAGE)  # The plugin rounds the bias down.
    w.add(lambda x: ops.batch_norm_inference(x, *(w.random(4, low=0.1) for _ in range(4)), 0.01), IMAGE)
    w.add(lambda x: ops.group_normalization(x, w.random(4), w.random(4), 2, 0.01), IMAGE)
    for mode, order in product(("max", "min"), ("value", "index")):
        w.add(lambda x: ops.topk(x, 3, 2, mode, order), IMAGE)
    for exclusive, reverse in product((True, False), repeat=2):
        w.add(lambda x: ops.cum_sum(x, np.int64(1), exclusive, reverse), (2, 5))
    for turn_a, turn_b in product((True, False), repeat=2):
        w.add(lambda a, b: ops.matmul(a, b, turn_a, turn_b), (2, 4, 4), (4, 4))
    w.add(lambda a: ops.matmul(a, w.random(4), False, True), (2, 3, 4))
    w.add(lambda a, b: ops.einsum([a, b], "bij,bkj->bik"), (2, 3, 4), (2, 5, 4))
    w.add(ops.scaled_dot_product_attention, (1, 2, 5, 8), (1, 2, 6, 8), (1, 2, 6, 8))
    w.add(
        lambda *x: ops.scaled_dot_product_attention(*x, ops.constant(np.float32(0.7))),
        (2, 5, 8),
        (2, 6, 8),
        (2, 6, 8),
        (5, 6),
    )


def convolutions(w: Writer) -> None:
    modes = ("explicit", "valid", "same_upper", "same_lower")
    for mode, (strides, dilations) in product(modes, (([1, 1], [2, 1]), ([2, 3], [1, 1]))):
        window = (strides, [1, 0], [2, 1], dilations, mode)
        w.add(lambda x: ops.convolution(x, w.random(5, 4, 3, 2), *window), IMAGE)
        w.add(lambda x: ops.group_convolution(x, w.random(2, 3, 2, 3, 2), *window), IMAGE)
        for shape, extra in (
            (None, [0, 0]),
            (None, [strides[0] - 1, 0]),
            (ints(7 * strides[0], 9 * strides[1] - 1), [0, 0]),
        ):
            common = {
                "pads_begin": [1, 0],
                "pads_end": [0, 1],
                "dilations": dilations,
                "auto_pad": mode,
                "output_padding": extra,
            }
            w.add(lambda x: ops.convolution_backprop_data(x, w.random(4, 3, 3, 4), strides, shape, **common), IMAGE)
            w.add(
                lambda x: ops.group_convolution_backprop_data(x, w.random(2, 2, 3, 3, 4), strides, shape, **common),
                IMAGE,
            )
    w.add(lambda x: ops.convolution(x, w.random(5, 4, 3), [2], [1], [1], [1]), (1, 4, 9))
    w.add(lambda x: ops.convolution(x, w.random(5, 2, 2, 3, 3), [1] * 3, [1] * 3, [1] * 3, [1] * 3), (1, 2, 4, 5, 6))
    w.add(lambda x: ops.convolution(x, w.random(5, 4, 3, 3), [1, 1], [1, 1], [1, 1], [1, 1]), IMAGE, varied=True)


def deformable_convolutions(w: Writer) -> None:
    for fades, (groups, offset_groups), masks in product((True, False), ((1, 1), (2, 4)), (True, False)):
        window = ([2, 1], [1, 0], [2, 1], [1, 2])
        w.add(
            lambda x, offsets, *mask: ops.deformable_convolution(
                x,
                offsets,
                w.random(6, 4 // groups, 3, 2),
                *window,
                *(mask or [None]),
                "explicit",
                groups,
                offset_groups,
                fades,
            ),
            (2, 4, 7, 9),
            np.round(w.random(2, 12 * offset_groups, 4, 8) * 24) / 8,  # Some points lie just on a border.
            *[(2, 6 * offset_groups, 4, 8)] * masks,
            varied=masks and groups > 1,
        )

    def first_version(mode: str) -> Callable[..., Any]:
        return lambda *given: opset1.deformable_convolution(*given, w.random(3, 4, 3, 3), *[[1, 1]] * 4, mode)

    w.add(first_version("explicit"), IMAGE, (1, 18, 7, 9))
    w.add(first_version("valid"), IMAGE, (1, 18, 5, 7))
    w.refuse("auto_pad", first_version("same_upper"), IMAGE, (1, 18, 7, 9))


def pools(w: Writer) -> None:
    for mode, rounding in product(("explicit", "valid", "same_upper", "same_lower"), ("floor", "ceil")):
        w.add(lambda x: opset1.max_pool(x, [2, 2], [1, 0], [0, 1], [3, 3], rounding, mode), IMAGE)
        w.add(lambda x: ops.max_pool(x, [2, 2], [1, 2], [1, 0], [0, 1], [3, 3], rounding, mode), IMAGE)
        for excludes in (True, False):
            w.add(lambda x: opset1.avg_pool(x, [2, 2], [1, 0], [0, 1], [3, 3], excludes, rounding, mode), IMAGE)
    for excludes, size in product((True, False), (2, 4)):
        if excludes or size == 2:  # Otherwise the plugin counts the overhang, and PyTorch and we do not.
            w.add(lambda x: ops.avg_pool(x, [2, 2], [1, 1], [1, 1], [size, size], excludes, "ceil_torch"), IMAGE)
        w.add(lambda x: ops.avg_pool(x, [2, 2], [0, 0], [0, 0], [size, size], excludes, "ceil"), IMAGE)
        w.add(lambda x: ops.avg_pool(x, [2, 2], [0, 0], [0, 0], [size, size], excludes, "ceil", "valid"), IMAGE)
    w.refuse("outside the image", lambda x: opset1.max_pool(x, [2, 2], [1, 1], [1, 1], [2, 2], "ceil"), IMAGE)
    for size in (ints(1, 1), ints(7, 3), ints(3, 6), ints(10, 2)):
        w.add(lambda x: ops.adaptive_avg_pool(x, size), IMAGE, varied=True)
        w.add(lambda x: ops.relu(ops.adaptive_max_pool(x, size, "i32").output(0)), IMAGE, varied=True)
    w.add(lambda x: ops.adaptive_avg_pool(x, ints(2, 3, 2)), (1, 2, 5, 4, 3))


def resizes(w: Writer) -> None:
    axes = ints(2, 3)
    ways = ("half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners")
    for mode, way, size in product(("nearest", "linear", "linear_onnx", "cubic"), ways, (ints(12, 20), ints(4, 5))):
        w.add(
            lambda x: opset11.interpolate(x, size, mode, "sizes", coordinate_transformation_mode=way, axes=axes), IMAGE
        )
    for rounding, scale in product(("round_prefer_ceil", "floor", "ceil", "simple"), (2, 0.5, 1.5)):
        scales = np.float32([scale, scale])
        w.add(
            lambda x: opset11.interpolate(x, scales, "nearest", "scales", nearest_mode=rounding, axes=axes),
            (1, 2, 6, 8),
        )
    for mode, size in product(("bilinear_pillow", "bicubic_pillow"), (ints(12, 20), ints(4, 5))):
        w.add(lambda x: opset11.interpolate(x, size, mode, "sizes", cube_coeff=-0.5, axes=axes), IMAGE)
    w.refuse(
        "antialias", lambda x: opset11.interpolate(x, ints(4, 5), "linear", "sizes", antialias=True, axes=axes), IMAGE
    )
    w.add(lambda x: opset11.interpolate(x, ints(1, 4, 5, 5), "nearest", "sizes", [0, 0, 1, 0], [0, 0, 0, 2]), IMAGE)
    for by in ("sizes", "scales"):
        w.add(
            lambda x: node(
                "Interpolate",
                4,
                x,
                ints(14, 18),
                np.float32([2, 2]),
                axes,
                mode="linear_onnx",
                shape_calculation_mode=by,
            ),
            IMAGE,
        )
    for mode, aligns in product(("nearest", "linear"), (True, False)):
        w.add(lambda x: node("Interpolate", 1, x, ints(12, 5), axes=[2, 3], mode=mode, align_corners=aligns), IMAGE)
    for mode, padding, aligns in product(
        ("bilinear", "bicubic", "nearest"), ("zeros", "border", "reflection"), (True, False)
    ):
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
        w.add(lambda x, grid: ops.grid_sample(x, grid, attributes), IMAGE, w.random(1, 3, 4, 2) * 1.2)
    regions = np.float32([[1, 2, 12, 9], [0, 0, 7, 13]])
    for way in ("asymmetric", "half_pixel_for_nn", "half_pixel"):
        w.add(lambda x: ops.roi_align(x, regions, np.int32([0, 0]), 2, 3, 2, 0.5, "avg", way), IMAGE)


def slices(w: Writer) -> None:
    for bounds, masks in (
        (([0, 1, -5], [1, 3, 99], [1, 1, 2]), ([0, 0, 0], [0, 0, 0])),
        (([0, 3, 5], [0, 0, 1], [1, -1, -2]), ([1, 0, 1], [1, 1, 0])),
        (([0, 0, 2], [1, 0, 3], [1, 1, 1]), ([0] * 3, [0] * 3, [0, 1, 0])),
        (([0, -1, 2], [1, 0, 3], [1, 1, 1]), ([0] * 3, [0] * 3, [0] * 3, [0, 1, 1])),
        (([0, 1], [0, 7], [1, 3]), ([0, 0], [0, 0], [0, 0], [0, 0], [1, 0])),
    ):
        w.add(lambda x: ops.strided_slice(x, *(ints(*bound) for bound in bounds), *masks), IMAGE)
    w.add(lambda x: ops.slice(x, ints(5, 1), ints(-99, 8), ints(-2, 3), ints(2, -1)), IMAGE)
    w.add(lambda x: ops.slice(x, ints(0, 1), ints(1, 3), ints(1, 1)), IMAGE)
    w.add(lambda x: ops.split(x, np.int64(-1), 3), IMAGE)
    w.add(lambda x: ops.variadic_split(x, np.int64(2), np.int32([2, -1, 1])), IMAGE)
    w.add(lambda a, b: ops.concat([a, b], -2), (2, 3, 4), (2, 1, 4))
    for mode in ("constant", "edge", "reflect", "symmetric"):
        w.add(
            lambda x: ops.pad(
                x, ints(0, 1, 2, 0), ints(0, 0, 3, 2), mode, np.float32(0.5) if mode == "constant" else None
            ),
            IMAGE,
        )
    w.add(lambda x: ops.pad(x, ints(0, -1, 2, 0), ints(0, 0, -3, 2), "constant"), IMAGE)
    picks = np.int32([[1, 0, 2], [2, 2, 1]])
    for axis, batch_axes in ((1, 0), (-1, 0), (1, 1), (1, -1)):
        w.add(lambda x, i: ops.gather(x, i, np.int64(axis), batch_axes), (2, 3, 4), picks)
    w.add(lambda x, i: ops.gather_elements(x, i, 1), (2, 3), picks)
    for batch_axes in (0, 1):
        w.add(lambda x, i: ops.gather_nd(x, i, batch_axes), (2, 3, 4), np.int32([[1, 2], [0, 1]]))
    w.add(lambda x, y: ops.scatter_update(x, ints(2, 0), y, np.int64(0)), (3, 4), (2, 4))
    for kind in ("none", "sum", "max"):
        w.add(lambda x, y: ops.scatter_nd_update(x, ints(2, 0).reshape(2, 1), y, kind), (3, 4), (2, 4))
        w.add(lambda x, y: ops.scatter_elements_update(x, picks[:1], y, np.int64(1), kind), (1, 4), (1, 3))


def shapes(w: Writer) -> None:
    w.add(lambda x: ops.reshape(x, ints(0, -1, 7), True), IMAGE)
    w.add(lambda x: ops.reshape(x, ops.concat([ops.shape_of(x, "i32"), ops.constant(np.int32([1]))], 0), False), IMAGE)
    for order in (ints(0, 2, 3, 1), ints()):
        w.add(lambda x: ops.transpose(x, order), IMAGE)
    w.add(ops.transpose, IMAGE, ints(2, 0, 3, 1))
    for axis in (0, -1):
        w.add(lambda i: ops.one_hot(i, np.int32(3), np.float32(5), np.float32(-2), axis), np.int32([[2, 0], [7, -1]]))
    for padding, rates in product(("valid", "same_upper", "same_lower"), ([1, 1], [2, 1])):
        w.add(lambda x: ops.extract_image_patches(x, [2, 3], [2, 3], rates, padding), (2, 3, 7, 10))
    w.add(lambda x: ops.squeeze(x, ints(0)), (1, 3, 1))
    w.add(ops.squeeze, (1, 3, 1))
    w.add(lambda x: ops.unsqueeze(x, ints(0, -1)), (2, 3))
    w.add(lambda x: ops.broadcast(x, ints(2, 3, 4)), (3, 1))
    w.add(lambda x: ops.broadcast(x, ints(2, 1, 4), broadcast_spec="bidirectional"), (3, 1))
    w.add(lambda x: ops.broadcast(x, ints(2, 3, 4), ints(1), "explicit"), (3,))
    for repeats in (ints(2), ints(2, 1, 3)):
        w.add(lambda x: ops.tile(x, repeats), (2, 3))
    w.add(lambda x: ops.add(x, ops.range(np.int32(1), np.int32(10), np.int32(3), "f32")), (3,))
    w.add(ops.non_zero, w.random(3, 4) > 0)
    for mode in ("blocks_first", "depth_first"):
        w.add(lambda x: ops.depth_to_space(x, mode, 2), (1, 8, 3, 2))
        w.add(lambda x: ops.space_to_depth(x, mode, 2), (1, 3, 4, 6))
    w.add(lambda x: ops.space_to_batch(x, ints(1, 1, 2, 3), ints(0, 0, 1, 2), ints(0, 0, 0, 1)), (2, 4, 7, 9))
    w.add(lambda x: ops.batch_to_space(x, ints(1, 1, 2, 3), ints(0, 0, 1, 2), ints(0, 0, 0, 1)), (12, 2, 3, 4))
    for axis, group in ((1, 2), (-1, 3)):
        w.add(lambda x: ops.shuffle_channels(x, axis, group), IMAGE)
    w.add(lambda x: ops.roll(x, ints(-2, 11), ints(2, -1)), IMAGE)


def recurrences(w: Writer) -> None:
    lengths = np.int32([5, 3])
    for direction, count in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
        x, state = (2, 5, 3), (2, count, 4)

        def parameters(gates: int, biases: int) -> list[Array]:
            return [w.random(count, 4 * gates, 3), w.random(count, 4 * gates, 4), w.random(count, 4 * biases)]

        w.add(lambda *given: ops.lstm_sequence(*given, lengths, *parameters(4, 4), 4, direction), x, state, state)
        for last in (False, True):
            w.add(
                lambda *given: ops.gru_sequence(
                    *given, lengths, *parameters(3, 3 + last), 4, direction, linear_before_reset=last
                ),
                x,
                state,
            )
    w.refuse(
        "clip", lambda *given: ops.gru_sequence(*given, lengths, *parameters(3, 3), 4, direction, clip=1.0), x, state
    )


def cells(w: Writer) -> None:
    def weights(gates: int, biases: int) -> list[Any]:
        return [ops.constant(w.random(*shape)) for shape in ((4 * gates, 3), (4 * gates, 4), (4 * biases,))]

    x, state = (2, 3), (2, 4)
    w.add(lambda *given: ops.lstm_cell(*given, *weights(4, 4), 4), x, state, state, varied=True)
    for last in (False, True):
        w.add(lambda *given: ops.gru_cell(*given, *weights(3, 3 + last), 4, linear_before_reset=last), x, state)
    w.refuse("clip", lambda *given: ops.lstm_cell(*given, *weights(4, 4), 4, clip=1.0), x, state, state)

    def first_version(**changes: Any) -> Callable[..., Any]:
        attributes = {"hidden_size": 4, "weights_format": "fico", **changes}
        return lambda *given: node("LSTMCell", 1, *given, *weights(4, 4), np.zeros(12, np.float32), **attributes)

    w.add(first_version(), x, state, state)
    w.refuse("weights_format", first_version(weights_format="iofc"), x, state, state)
    w.refuse("input_forget", first_version(input_forget=True), x, state, state)


def iterator(
    step: Callable[..., list[Any]], axis: int, walk: tuple[int, ...], output_walk: tuple[int, ...], fixed: int = 0
) -> Callable[..., Any]:
    """A loop over the first input. The last `fixed` inputs stay, and the others are states.

    `step` gives a part of the output and the next states. A walk is a start, a stride, a part's size and an end.
    """

    def build(x: Any, *others: Any) -> Any:
        part = [walk[2] if i == axis else length for i, length in enumerate(x.shape)]
        inner = [ops.parameter(shape, np.float32) for shape in (part, *(other.shape for other in others))]
        results = [ops.result(value) for value in step(*inner)]
        loop = ops.tensor_iterator()
        loop.set_body(ov.Model(results, inner))
        loop.set_sliced_input(inner[0], x.output(0), *walk, axis)
        loop.get_concatenated_slices(results[0].output(0), *output_walk, axis)
        for i, other in enumerate(others, 1):
            if i > len(others) - fixed:
                loop.set_invariant_input(inner[i], other.output(0))
            else:
                loop.set_merged_input(inner[i], other.output(0), results[i].output(0))
                loop.get_iter_value(results[i].output(0), -1)
        loop.validate_and_infer_types()
        return loop

    return build


def iterators(w: Writer) -> None:
    def lstm(x: Any, *states: Any) -> list[Any]:
        cell = ops.lstm_cell(ops.squeeze(x, ints(axis)), *states, w.random(16, 3), w.random(16, 4), w.random(16), 4)
        return [ops.unsqueeze(cell.output(0), ints(axis)), *cell.outputs()]

    def gru(x: Any, state: Any) -> list[Any]:
        cell = ops.gru_cell(ops.squeeze(x, ints(1)), state, w.random(12, 3), w.random(12, 4), w.random(12), 4)
        return [ops.unsqueeze(cell, ints(1)), cell]

    def mix(x: Any, a: Any, b: Any, factor: Any) -> list[Any]:
        return [ops.add(x, a), ops.multiply(b, factor), ops.subtract(a, x)]

    forward, backward = (0, 1, 1, -1), (-1, -1, 1, 0)
    for axis, walk in product((0, 1), (forward, backward)):
        w.add(iterator(lstm, axis, walk, walk), (2, 5, 3) if axis else (5, 2, 3), (2, 4), (2, 4))
    w.add(iterator(gru, 1, forward, forward), (2, 5, 3), (2, 4))
    for walk, output_walk in product(((0, 2, 2, -1), (-1, -2, 2, 0)), repeat=2):
        w.add(iterator(mix, 1, walk, output_walk, fixed=1), (3, 6), (3, 2), (3, 2), (2,))
    w.refuse("whole axis", iterator(gru, 1, (1, 1, 1, 3), forward), (2, 5, 3), (2, 4))

    # As in old files: version 10, with no names of tensors, and a cell of operation set 1 with only its size.
    path, inputs = w.save(iterator(lstm, 1, backward, backward), ((1, 5, 3), (1, 4), (1, 4)))
    xml = re.sub(r' (names|output_names|part_size)="[^"]*"', "", path.read_text()).replace(
        'version="11"', 'version="10"'
    )
    path.write_text(
        re.sub(
            r'"LSTMCell" version="opset4">\s*<data [^>]*>', '"LSTMCell" version="opset1"><data hidden_size="4"/>', xml
        )
    )
    w.cases.expect(path, inputs, infer(path, inputs))


def decoders(w: Writer) -> None:
    logits = np.round(w.random(4, 20, 4) * 2)  # With ties and repeats.
    lengths = np.int32([20, 11, 0, 1])
    mask = np.float32(np.arange(20)[:, None] != lengths)
    for merges in (True, False):
        w.add(
            lambda *given: ops.ctc_greedy_decoder(*given, merges), logits.transpose(1, 0, 2).copy(), mask, varied=merges
        )
        w.add(lambda *given: ops.ctc_greedy_decoder_seq_len(*given, None, merges), logits, lengths, varied=merges)
        for blank, types in ((np.int32(0), ("i64", "i32")), (np.int32([2]), ("i32", "i64"))):
            w.add(lambda *given: ops.ctc_greedy_decoder_seq_len(*given, blank, merges, *types), logits, lengths)
    w.add(ops.ctc_greedy_decoder, (1, 1, 3), np.ones((1, 1), np.float32))


def region_pools(w: Writer) -> None:
    def regions(size: float) -> Array:
        """Half are cut to the image, as proposals are. Others leave it or are inside out. A marker ends them."""
        corners = w.random(200, 2, low=-0.3)
        boxes = np.hstack([corners, corners + w.random(200, 2, low=-0.1, high=1.2)])
        boxes[:100] = boxes[:100].clip(0, 1)
        images = np.float32(np.arange(200) % 2)
        images[-3] = -1
        return np.hstack([images[:, None], boxes * np.float32(size)])

    features = (2, 3, 16, 21)
    for bins in ([1, 1], [2, 3], [7, 7]):
        w.add(lambda *given: ops.roi_pooling(*given, bins, 0.25, "max"), features, np.round(regions(70)))
        w.add(lambda *given: ops.roi_pooling(*given, bins, 1.0, "bilinear"), features, regions(1), varied=bins[0] == 2)
    for size, scale in ((1, 0.3), (3, 0.25), (7, 0.0625)):
        w.add(
            lambda *given: ops.psroi_pooling(*given, 2, size, scale, 1, 1, "average"),
            (2, 2 * size * size, 16, 21),
            regions(18 / scale),
            varied=size == 3,
        )
    for size, scale, across, down in ((1, 1.0, 2, 1), (6, 1.0, 3, 3), (3, 0.5, 2, 3)):
        w.add(
            lambda *given: ops.psroi_pooling(*given, 2, size, scale, across, down, "bilinear"),
            (2, 2 * across * down, 16, 21),
            regions(1 / scale),
        )


def proposals(w: Writer) -> None:
    usual = {
        "base_size": 16,
        "feat_stride": 16,
        "min_size": 12,
        "pre_nms_topn": 150,
        "post_nms_topn": 30,
        "nms_thresh": 0.5,
        "ratio": [0.5, 1.0, 2.0],
        "scale": [1.0, 3.0],
    }
    changes: list[dict[str, Any]] = [
        {},
        {"clip_before_nms": False},
        {"clip_before_nms": False, "clip_after_nms": True, "normalize": True},
        {"box_size_scale": 5.0, "box_coordinate_scale": 10.0, "base_size": 21, "feat_stride": 12},
        {"pre_nms_topn": 6000},
        {"pre_nms_topn": 40, "nms_thresh": 0.2},  # Too few are left to fill the rows.
    ]
    for framework, (index, change) in product(("", "tensorflow"), enumerate(changes)):
        batch, image = (2, [96, 128, 1.5, 0.8]) if index % 2 else (1, [96, 128, 1.2])
        w.add(
            lambda *given: node("Proposal", 4 if index < 5 else 1, *given, **usual | change, framework=framework),
            w.random(batch, 12, 6, 8, low=0),
            w.random(batch, 24, 6, 8) * 0.5,
            np.float32(image),
        )

    def both_stages(scores: Any, offsets: Any, features: Any) -> Any:
        rows = node("Proposal", 1, scores, offsets, np.float32([96, 128, 1]), **usual | changes[-1])
        return ops.roi_pooling(features, rows, [3, 3], 1 / 16, "max")

    w.add(both_stages, w.random(1, 12, 6, 8, low=0), (1, 24, 6, 8), (1, 5, 6, 8))


def priors(w: Writer) -> None:
    def add(kind: str, version: int, **attributes: Any) -> None:
        w.add(
            lambda x: ops.add(node(kind, version, ints(3, 4), ints(60, 100), **attributes), x), np.zeros(1, np.float32)
        )

    usual = {"min_size": [10.0, 25.0], "aspect_ratio": [2.0, 3.0], "offset": 0.3}
    for flip, clip, step in product((True, False), (True, False), (0.0, 16.0)):
        add(
            "PriorBox",
            1,
            **usual,
            max_size=[20.0, 50.0],
            flip=flip,
            clip=clip,
            step=step,
            variance=[0.1, 0.1, 0.2, 0.2],
        )
    add("PriorBox", 8, **usual, max_size=[20.0, 50.0], min_max_aspect_ratios_order=False, variance=[0.3])
    for step in (-1.0, 0.2):
        add("PriorBox", 8, min_size=[0.1, 0.3], aspect_ratio=[1.0, 2.0], offset=0.5, step=step, scale_all_sizes=False)
    for ratios in ({"fixed_ratio": [2.0]}, {"aspect_ratio": [2.0]}, {}):
        add("PriorBox", 8, fixed_size=[32.0, 45.0], density=[4.0, 2.0], offset=0.5, step=16.0, **ratios)
    for clip, steps in product((True, False), ({}, {"step": 16.0}, {"step_w": 20.0, "step_h": 12.0})):
        add(
            "PriorBoxClustered",
            1,
            width=[30.0, 9.0],
            height=[8.0, 40.0],
            offset=0.4,
            clip=clip,
            variance=[0.1, 0.1, 0.2, 0.3],
            **steps,
        )


def detection_output(w: Writer, batch: int = 1, refined: bool = False, **changes: Any) -> None:
    count, classes = 40, 4
    attributes = {
        "keep_top_k": [30],
        "top_k": 20,
        "nms_threshold": 0.4,
        "confidence_threshold": 0.3,
        "normalized": True,
        "code_type": "caffe.PriorBoxParameter.CENTER_SIZE",
        **changes,
    }
    corners = w.random(count, 2, low=-0.1, high=0.7)
    boxes = np.hstack([corners, corners + w.random(count, 2, low=0.2, high=0.5)])
    variances = np.tile(np.float32([0.1, 0.1, 0.2, 0.2]), count)
    if not attributes["normalized"]:
        boxes = np.hstack([np.zeros((count, 1), np.float32), boxes * np.float32([80, 50, 80, 50])])
    table = [boxes.ravel()] if attributes.get("variance_encoded_in_target") else [boxes.ravel(), variances]
    offsets = w.random(batch, count * 4 * (1 if attributes.get("share_location", True) else classes)) * 0.1
    given = [offsets, w.random(batch, count * classes, low=0), np.stack(table)[None]]
    given += [w.random(batch, count * 2, low=0), w.random(batch, count * 4)] if refined else []
    w.add(lambda *inputs: node("DetectionOutput", 8, *inputs, **attributes), *given)


def detections(w: Writer) -> None:
    changes: list[dict[str, Any]] = [
        {},
        {"batch": 2},
        {"confidence_threshold": 0.9},
        {"confidence_threshold": 1.0},
        {"keep_top_k": [-1]},
        {"keep_top_k": [-1], "top_k": -1},
        {"top_k": 3},
        {"background_label_id": -1},
        {"background_label_id": 2},
        {"code_type": "caffe.PriorBoxParameter.CORNER"},
        {"share_location": False},
        {"variance_encoded_in_target": True},
        {"clip_before_nms": True},
        {"clip_after_nms": True},
        {"decrease_label_id": True},
        {"normalized": False, "input_width": 80, "input_height": 50, "variance_encoded_in_target": True},
        {"refined": True, "objectness_score": 0.3},
    ]
    for change in changes:
        detection_output(w, **change)
    for encoding, sorts in product(("corner", "center"), (True, False)):
        limits = (ops.constant(np.int64(4)), ops.constant(np.float32(0.3)), ops.constant(np.float32(0.2)))
        w.add(
            lambda boxes, scores: ops.non_max_suppression(
                boxes, scores, *limits, box_encoding=encoding, sort_result_descending=sorts
            ),
            w.random(2, 12, 4, low=0),
            w.random(2, 3, 12, low=0),
            varied=True,
        )
    w.add(lambda x: ops.region_yolo(x, 4, 3, 2, True, [], 1, 3), (1, 16, 3, 4))
    w.add(lambda x: ops.region_yolo(x, 4, 3, 6, False, [0, 1], 1, 3), (1, 16, 3, 4))
    w.add(lambda x: ops.reorg_yolo(x, [2]), (1, 8, 4, 6), varied=True)


def write(cases: Cases) -> None:
    for family in (
        elementwise,
        quantisation,
        reductions,
        convolutions,
        deformable_convolutions,
        pools,
        resizes,
        slices,
        shapes,
        recurrences,
        cells,
        iterators,
        decoders,
        region_pools,
        proposals,
        priors,
        detections,
    ):
        family(Writer(cases))
