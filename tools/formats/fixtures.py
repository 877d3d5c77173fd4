"""Writes the small models of tests/import/files, so that CI needs no TensorFlow. Run it from the root."""

from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np

from harness import Cases
from object_detection_api import import_api
from tflite_operators import Tensor, model_bytes, result

FILES = Path("tests/import/files")
tf = import_api(2)
random = Cases(FILES).random


def classifier() -> None:
    module = tf.Module()
    module.weights = [tf.Variable(random(*shape)) for shape in ((3, 3, 3, 8), (3, 3, 8, 1), (1, 1, 8, 8), (8, 5), (8,))]
    stem, depthwise, mixing, dense, offset = module.weights

    def block(x: Any) -> Any:
        y = tf.nn.silu(tf.nn.bias_add(tf.nn.depthwise_conv2d(x, depthwise, [1] * 4, "SAME", dilations=[2, 2]), offset))
        return tf.nn.conv2d(y, mixing, 1, "SAME") + x

    def network(image: Any) -> Any:
        x = tf.nn.conv2d(tf.pad(image, [[0, 0], [0, 1], [0, 1], [0, 0]]), stem, 2, "VALID")
        x = tf.compat.v1.nn.fused_batch_norm(x, offset, offset, offset, offset * offset, is_training=False)[0]
        return {"scores": tf.reduce_mean(tf.function(block)(tf.nn.relu6(x)), [1, 2]) @ dense}

    folder, image = FILES / "classifier", random(2, 8, 8, 3)
    tf.saved_model.save(module, str(folder), tf.function(network, [tf.TensorSpec([None, 8, 8, 3])]))
    (folder / "fingerprint.pb").unlink()
    np.save(folder / "input.npy", image)
    np.save(folder / "scores.npy", network(tf.constant(image))["scores"])


def freeze(path: Path, outputs: list[str]) -> None:
    graph = tf.compat.v1.graph_util.extract_sub_graph(tf.compat.v1.get_default_graph().as_graph_def(), outputs)
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(graph.SerializeToString())


def detector() -> None:
    """The API's own resizing and postprocessing, around one convolution."""
    from object_detection.core import post_processing, preprocessor
    from object_detection.utils import shape_utils

    image = tf.compat.v1.placeholder(tf.uint8, [None, None, None, 3], "image_tensor")
    resized = shape_utils.resize_images_and_return_shapes(
        tf.cast(image, tf.float32), lambda x: preprocessor.resize_image(x, None, 8, 8)
    )[0]
    rows = tf.reshape(tf.nn.conv2d(resized / 128 - 1, random(2, 2, 3, 6), 2, "VALID"), [-1, 16, 6])
    corners = rows[..., :2] * 0.2 + 0.2
    boxes = tf.concat([corners, corners + tf.sigmoid(rows[..., 2:4])], 2)[:, :, None]
    kept = post_processing.batch_multiclass_non_max_suppression(
        boxes, tf.sigmoid(rows[..., 4:]), 0.6, 0.3, 10, 12, tf.constant([0.0, 0, 1, 1])
    )
    outputs = {
        "detection_boxes": kept[0],
        "detection_scores": kept[1],
        "detection_classes": kept[2] + 1,
        "num_detections": tf.cast(kept[5], tf.float32),
    }
    pixels = random(1, 11, 14, 3, low=0, high=255).astype(np.uint8)
    with tf.compat.v1.Session() as session:
        results = session.run({name: tf.identity(y, name) for name, y in outputs.items()}, {image: pixels})
    freeze(FILES / "detector/frozen.pb", list(outputs))
    for name, tensor in {"input": pixels, **results}.items():
        np.save(FILES / f"detector/{name}.npy", tensor)


def mediapipe_detector() -> None:
    from mediapipe_models import raw_detector  # It imports TensorFlow, which import_api must be the first to do.

    (FILES / "detector.tflite").write_bytes(raw_detector(Cases(FILES), is_exponential=True))


def yolov5_description() -> None:
    """Packed as YOLOv5's exporter does it, beside a file of another program's."""
    path = FILES / "described.tflite"
    path.write_bytes(model_bytes("RELU", [Tensor(random(1, 2, 2, 3))], [result(np.float32)], None))
    with ZipFile(path, "a") as archive:
        archive.writestr(ZipInfo("metadata.json"), "[]")
        archive.writestr(ZipInfo("meta.txt"), str({"stride": 32, "names": {0: "ant", 1: "bee"}}))


def loop() -> None:
    x = tf.exp(tf.compat.v1.placeholder(tf.float32, [2], "x"), "before")
    tf.square(tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y / 2), (0, x))[1], "y")
    freeze(FILES / "loop.pb", ["y"])


if __name__ == "__main__":
    classifier()
    mediapipe_detector()
    tf.compat.v1.disable_control_flow_v2()
    for write in (detector, loop):
        with tf.Graph().as_default():
            write()
    yolov5_description()
