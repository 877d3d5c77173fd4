"""A frozen graph for each of TensorFlow's operations and attributes, and SavedModels of each kind."""

from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from harness import Array, Cases

v1, raw = tf.compat.v1, tf.raw_ops
tf.get_logger().setLevel("ERROR")
IMAGE = (1, 7, 9, 4)


class Writer:
    def __init__(self, cases: Cases) -> None:
        self.cases = cases
        self.random = cases.random

    def freeze(
        self, build: Callable[..., Any], given: tuple[Any, ...]
    ) -> tuple[Path, dict[str, Array], dict[str, Array]]:
        inputs = {f"x{i}": self.random(*x) if isinstance(x, tuple) else x for i, x in enumerate(given)}
        with tf.Graph().as_default() as graph, v1.Session() as session:
            results = tf.nest.flatten(build(*(v1.placeholder(x.dtype, x.shape, name) for name, x in inputs.items())))
            outputs = {f"y{i}": tf.identity(y, f"y{i}") for i, y in enumerate(results)}
            path = self.cases.folder(results[0].op.type) / "model.pb"
            path.write_bytes(v1.graph_util.extract_sub_graph(graph.as_graph_def(), list(outputs)).SerializeToString())
            return path, inputs, session.run(outputs, {f"{name}:0": x for name, x in inputs.items()})

    def add(self, build: Callable[..., Any], *given: Any, error: float = 1e-5) -> None:
        """Each of `given` is an input, or the shape of a random one."""
        self.cases.expect(*self.freeze(build, given), error=error)


def elementwise(w: Writer) -> None:
    for name in (
        "Abs Atan Ceil Cos Elu Erf Erfc Exp Floor LogSoftmax Neg Reciprocal Relu Relu6 "
        "Round Selu Sigmoid Sign Sin Snapshot Softmax Softplus Softsign Square StopGradient Tan Tanh ZerosLike OnesLike"
    ).split():
        operation = getattr(raw, name)
        w.add(lambda x: operation(**{operation.__wrapped__.__code__.co_varnames[0]: x}), w.random(3, 8) * 7)
    for name in ("Log", "Log1p", "Sqrt", "Rsqrt"):
        w.add(lambda x: getattr(raw, name)(x=x), w.random(3, 8, low=0.1))
    for name in "Add AddV2 Sub Mul RealDiv Maximum Minimum SquaredDifference FloorDiv FloorMod".split():
        w.add(lambda x, y: getattr(raw, name)(x=x, y=y), (2, 1, 5), (3, 1))
    whole = np.int32([[-7, -3, 2, 5, 8, 3]]), np.int32([[2], [-3], [5]])
    for name in "Div FloorDiv FloorMod Equal NotEqual Less LessEqual Greater GreaterEqual".split():
        w.add(lambda x, y: getattr(raw, name)(x=x, y=y), *whole)
    w.add(lambda a, b: [a & b, a | b, ~a], w.random(9) > 0, w.random(9) > 0)
    w.add(tf.pow, w.random(3, 4, low=0.1), (4,))
    w.add(tf.math.divide_no_nan, (3,), np.float32([2, 0, -1]))
    w.add(lambda *x: tf.add_n(x), (3, 4), (3, 4), (3, 4))
    w.add(lambda x: raw.ClipByValue(t=x, clip_value_min=-0.3, clip_value_max=0.5), IMAGE)
    w.add(lambda x: tf.nn.leaky_relu(x, 0.3), IMAGE)
    w.add(lambda x: [tf.nn.gelu(x), tf.nn.gelu(x, True), tf.nn.silu(x)], IMAGE)
    w.add(lambda x: tf.cast(x, tf.int32), w.random(9) * 9)
    w.add(v1.where, np.array([True, False, True]), (3, 3), (3, 3))
    w.add(tf.where, np.array([True, False, True]), (3, 3), (3, 1))
    for layout, channels in (("NHWC", 4), ("NCHW", 7)):
        w.add(lambda x: tf.nn.bias_add(x, w.random(channels), layout), IMAGE)
    for dtype, values in product(
        (tf.float16, tf.bfloat16, tf.float64, tf.int8, tf.uint16, tf.int64, tf.bool), ([3], [1, 0, 2, 2])
    ):
        w.add(
            lambda x: (
                x * tf.cast(tf.constant(np.array(values).astype(dtype.as_numpy_dtype).tolist(), dtype, [4]), tf.float32)
            ),
            IMAGE,
        )


def quantisation(w: Writer) -> None:
    for mode, dtype in product(("MIN_COMBINED", "MIN_FIRST", "SCALED"), (tf.quint8, tf.qint8)):
        stored = (np.arange(0, 256, 7) - 128 * (dtype is tf.qint8)).astype(dtype.as_numpy_dtype)
        w.add(lambda x: x + tf.quantization.dequantize(tf.constant(stored, dtype), -0.7, 1.9, mode), (1,))
    for bits, narrow in product((8, 4), (True, False)):
        w.add(lambda x: tf.quantization.fake_quant_with_min_max_args(x, -0.63, 0.8, bits, narrow), IMAGE)
        w.add(lambda x: tf.quantization.fake_quant_with_min_max_vars(x, 0.1, 0.8, bits, narrow), IMAGE)
    w.add(
        lambda x: tf.quantization.fake_quant_with_min_max_vars_per_channel(
            x, w.random(4, high=0), w.random(4, low=0.1)
        ),
        IMAGE,
    )


def reductions(w: Writer) -> None:
    for name, axes, keeps in product(("mean", "sum", "max", "min", "prod"), (1, [-1, 0], []), (True, False)):
        w.add(lambda x: getattr(tf, f"reduce_{name}")(x, axes, keeps), (2, 3, 4))
    w.add(lambda x: [tf.reduce_any(x, 1), tf.reduce_all(x, 1)], w.random(9, 2) > 0)
    w.add(lambda x: [tf.argmax(x, 2), tf.argmin(x, -1, tf.int32)], IMAGE)
    w.add(lambda x: tuple(tf.math.top_k(x, 3)), IMAGE)
    for first, second in product((True, False), repeat=2):
        w.add(lambda x: tf.cumsum(x, 1, first, second), (2, 5))
        w.add(lambda a, b: tf.matmul(a, b, first, second), (4, 4), (4, 4))
        w.add(lambda a, b: tf.matmul(a, b, adjoint_a=first, adjoint_b=second), (2, 4, 4), (4, 4))
    w.add(lambda a, b: tf.einsum("bij,bkj->bik", a, b), (2, 3, 4), (2, 5, 4))
    # With an open length, it computes the order of its transpose in the graph.
    w.add(lambda a: tf.tensordot(v1.placeholder_with_default(a, [None, 3, 4]), w.random(3, 5), [[1], [0]]), (2, 3, 4))
    w.add(lambda a: tf.tensordot(a, w.random(4, 5), [[2], [0]]), (2, 3, 4))


def windows(w: Writer) -> None:
    for padding, (strides, dilations) in product(
        ("SAME", "VALID", [[0, 0], [1, 0], [2, 1], [0, 0]]), (([1, 2, 2, 1], [1, 1]), ([1] * 4, [2, 3]))
    ):
        for depth in (4, 2):
            w.add(lambda x: tf.nn.conv2d(x, w.random(3, 2, depth, 6), strides, padding, dilations=dilations), IMAGE)
        for multiplier in (1, 2):
            w.add(
                lambda x: tf.nn.depthwise_conv2d(
                    x, w.random(3, 2, 4, multiplier), strides, padding, dilations=dilations
                ),
                IMAGE,
            )
        w.add(lambda x: tf.nn.max_pool2d(x, [3, 3], strides, padding), IMAGE)
    for padding in ("SAME", "VALID"):
        w.add(lambda x: tf.nn.avg_pool2d(x, [3, 2], [2, 1], padding), IMAGE)
        w.add(lambda x: tf.nn.atrous_conv2d(x, w.random(3, 3, 4, 5), 2, padding), IMAGE)
        w.add(lambda x: tf.nn.conv3d(x, w.random(2, 3, 2, 2, 3), [1, 1, 2, 1, 1], padding), (1, 4, 5, 6, 2))
        w.add(lambda x: [tf.nn.max_pool3d(x, 2, 2, padding), tf.nn.avg_pool3d(x, 2, 2, padding)], (1, 4, 5, 6, 2))
    for padding, size in (
        ("SAME", (14, 18)),
        ("SAME", (13, 17)),
        ("VALID", (15, 20)),
        ("VALID", (16, 21)),
        ([[0, 0], [1, 0], [2, 1], [0, 0]], (14, 17)),
    ):
        w.add(lambda x: tf.nn.conv2d_transpose(x, w.random(3, 4, 5, 4), [1, *size, 5], 2, padding), IMAGE)
    for operation, is_training in product((raw.FusedBatchNorm, raw.FusedBatchNormV3), (True, False)):
        statistics = {name: w.random(4, low=0.1) for name in ("scale", "offset", "mean", "variance")}
        w.add(lambda x: operation(x=x, **statistics, epsilon=0.01, is_training=is_training)[0], IMAGE)
    w.add(lambda x: raw.FusedBatchNormV3(x=x, **statistics, is_training=False, data_format="NCHW")[0], (1, 4, 7, 9))
    w.add(lambda x: tf.nn.lrn(x, 1, 1.5, 0.4, 0.6), IMAGE)
    w.add(lambda x: [tf.nn.depth_to_space(x, 2), tf.nn.space_to_depth(x, 2)], (1, 4, 6, 8))
    for kind, (aligns, centres), sides in product(
        ("Bilinear", "NearestNeighbor", "Bicubic"), ((False, False), (True, False), (False, True)), ([12, 20], [4, 5])
    ):
        # TensorFlow takes its cubic weights from a table of 1,024 steps.
        resize, error = getattr(raw, f"Resize{kind}"), 2e-3 if kind == "Bicubic" else 1e-5
        w.add(
            lambda x: resize(images=x, size=sides, align_corners=aligns, half_pixel_centers=centres), IMAGE, error=error
        )


def rearrangements(w: Writer) -> None:
    w.add(lambda x: [x[0, 1:5:2], x[..., ::-1], x[:, None, -1, 7:2:-2], x[:, :3, ..., 1]], IMAGE)
    w.add(lambda x: tf.reshape(x, [tf.shape(x, tf.int64)[1], -1]), IMAGE)
    w.add(lambda x: [raw.Shape(input=x), raw.Size(input=x), raw.Rank(input=x)], IMAGE)
    w.add(lambda x: [tf.transpose(x, [0, 3, 1, 2]), tf.expand_dims(x, -1), tf.squeeze(x), tf.squeeze(x, [0])], IMAGE)
    w.add(lambda a, b: [tf.concat([a, b], -1), tf.stack([a, b], 1), tf.stack([a, b], -1)], (2, 3), (2, 3))
    w.add(lambda x: [*tf.unstack(x, axis=-1), *tf.split(x, 3, 2), *tf.split(x, [2, -1], 1)], IMAGE)
    w.add(lambda x: [tf.slice(x, [0, 1, 2, 0], [1, -1, 3, 2]), tf.reverse(x, [1, -1]), tf.tile(x, [2, 1, 2, 1])], IMAGE)
    for mode, value in (("CONSTANT", 0), ("CONSTANT", 0.5), ("REFLECT", 0), ("SYMMETRIC", 0)):
        w.add(lambda x: tf.pad(x, [[0, 0], [1, 2], [3, 0], [0, 1]], mode, value), IMAGE)
    picks = np.int32([[1, 0], [0, 1]])
    w.add(
        lambda x, i: [
            tf.gather(x, i, axis=-1),
            tf.gather(x, i, axis=1, batch_dims=1),
            tf.gather_nd(x, i),
            raw.Gather(params=x, indices=i),
        ],
        (2, 3, 4),
        picks,
    )
    w.add(lambda x: [tf.broadcast_to(x, [2, 3]), tf.fill([2, 2], x[0]), x + tf.range(1.0, 10, 4)], (3,))
    w.add(tf.where, w.random(3, 4) > 0)
    w.add(lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [2, 1]]), (2, 7, 9, 2))
    w.add(lambda x: tf.batch_to_space(x, [2, 3], [[1, 0], [2, 1]]), (12, 3, 4, 2))


def detections(w: Writer) -> None:
    def boxes(*shape: int) -> Array:
        corners = w.random(*shape, 2, low=-0.1, high=0.7)
        return np.concatenate([corners, corners + w.random(*shape, 2, low=0.2, high=0.5)], -1)

    w.add(lambda b, s: tf.image.non_max_suppression(b, s, 9, 0.3, 0.2), boxes(30), w.random(30, low=0))
    for shared, each, clips in product((1, 3), (2, 20), (True, False)):
        w.add(
            lambda b, s: tuple(tf.image.combined_non_max_suppression(b, s, each, 12, 0.4, 0.3, clip_boxes=clips)),
            boxes(2, 30, shared),
            w.random(2, 30, 3, low=0),
        )


def cuts(w: Writer) -> None:
    def looping(x: Any) -> Any:
        body = tf.nn.relu(tf.exp(x, "before"))
        return tf.tanh(
            tf.identity(tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * 0.5), (0, body))[1], "after")
        )

    for uses_functions in (False, True):
        (v1.enable_control_flow_v2 if uses_functions else v1.disable_control_flow_v2)()
        path, inputs, outputs = w.freeze(looping, (IMAGE,))
        w.cases.expect_refusal(path, "stop before that with --outputs Relu or start after that with --inputs while")
        path, inputs, outputs = w.freeze(looping, (IMAGE,))
        w.cases.expect(path, inputs, {"before": np.exp(inputs["x0"])}, options=["--outputs", "before"])
        path, inputs, outputs = w.freeze(looping, (IMAGE,))
        w.cases.expect(
            path,
            {"after": np.exp(inputs["x0"]) / 8},
            {"y0": outputs["y0"]},
            options=["--inputs", "after", "--outputs", "y0"],
        )
        w.add(lambda x: tf.map_fn(lambda image: tf.image.resize(image, [5, 6]), x), IMAGE)


def saved_models(w: Writer) -> None:
    class Small(tf.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            self.filters, self.table = tf.Variable(w.random(3, 3, 4, 5)), tf.Variable(w.random(5, 2))

        def inner(self, x: Any) -> Any:
            return tf.math.top_k(tf.nn.conv2d(x, self.filters, 1, "SAME"), 2)

        def outer(self, image: Any, gain: Any) -> Any:
            best = tf.function(self.inner)(image)
            return {"values": best.values * gain, "rows": tf.gather(self.table, best.indices), "indices": best.indices}

        def counting(self, x: Any) -> Any:
            return self.table.assign_add(x)

    module, inputs = Small(), {"image": w.random(*IMAGE), "gain": w.random()}
    specs = [tf.TensorSpec([None, None, None, 4]), tf.TensorSpec([])]
    for key, options in (
        ("serving_default", None),
        ("other", tf.saved_model.SaveOptions(experimental_sharding_callback=tf.train.experimental.ShardByTaskPolicy())),
    ):
        folder = w.cases.folder("SavedModel")
        tf.saved_model.save(module, str(folder), {key: tf.function(module.outer, specs)}, options)
        w.cases.expect(
            folder / "saved_model.pb", inputs, {name: y.numpy() for name, y in module.outer(**inputs).items()}
        )
    folder = w.cases.folder("SavedModel")
    tf.saved_model.save(module, str(folder), tf.function(module.counting, [tf.TensorSpec([5, 2])]))
    w.cases.expect_refusal(folder / "saved_model.pb", "changes variables")

    for uses_resources in (True, False):
        folder = w.cases.folder("SavedModel")
        folder.rmdir()
        with tf.Graph().as_default(), v1.Session() as session:
            image = v1.placeholder(tf.float32, IMAGE)
            output = tf.nn.conv2d(image, v1.Variable(w.random(3, 3, 4, 5), use_resource=uses_resources), 1, "SAME")
            session.run(v1.global_variables_initializer())
            v1.saved_model.simple_save(session, str(folder), {"image": image}, {"features": output})
            expected = session.run({"features": output}, {image: inputs["image"]})
        w.cases.expect(folder / "saved_model.pb", {"image": inputs["image"]}, expected)


def write(cases: Cases) -> None:
    for family in (elementwise, quantisation, reductions, windows, rearrangements, detections, cuts, saved_models):
        family(Writer(cases))
