"""Models with metadata from MediaPipe's writer, and the objects that MediaPipe's own ObjectDetector finds with them."""

import sys
from typing import Any
from unittest import mock

import cv2
import numpy as np
import tensorflow as tf

from harness import CORPUS, Cases

sys.modules["sounddevice"] = mock.MagicMock()  # Its audio tasks are imported too.
sys.modules["mediapipe.tasks.cc.metadata.python"] = mock.MagicMock()  # The wheel lacks this part of the writer.
sys.modules[
    "mediapipe.tasks.cc.metadata.python"
]._pywrap_metadata_version.GetMinimumMetadataParserVersion.return_value = "1.5.0"

import mediapipe as mp  # noqa: E402
from mediapipe.tasks.python.metadata.metadata_writers import metadata_info, metadata_writer  # noqa: E402
from mediapipe.tasks.python.metadata.metadata_writers import object_detector as writer  # noqa: E402

SIDE, CELLS, NAMES = 64, 8, ["apple", "pear", "sweet plum"]


def expect(cases: Cases, name: str, model: bytes, side: int, **limits: float) -> None:
    """The photo has the input's size already, so that no difference in resizing takes part."""
    path = cases.folder(name) / "model.tflite"
    path.write_bytes(model)
    pixels = cv2.resize(cv2.imread(str(CORPUS / "images/bus.jpg")), (side, side), interpolation=cv2.INTER_AREA)
    cv2.imwrite(str(path.with_name("photo.png")), pixels)
    options = mp.tasks.vision.ObjectDetectorOptions(mp.tasks.BaseOptions(str(path)), score_threshold=0.5)
    with mp.tasks.vision.ObjectDetector.create_from_options(options) as detector:
        found = detector.detect(mp.Image(mp.ImageFormat.SRGB, np.ascontiguousarray(pixels[:, :, ::-1]))).detections
    objects = []
    for one in found:
        box, best = one.bounding_box, one.categories[0]
        corners = np.clip([box.origin_x, box.origin_y, box.origin_x + box.width, box.origin_y + box.height], 0, side)
        objects.append({"xyxy": corners.tolist(), "score": best.score, "name": best.category_name})
    cases.expect_objects(path, "photo.png", objects, conf=0.5, **limits)


def raw_detector(cases: Cases, is_exponential: bool) -> bytes:
    """A small network with seeded weights, whose outputs are still to be decoded as EfficientDet-Lite's are."""

    def network(image: Any) -> Any:
        def outputs(count: int, gain: float) -> Any:
            filters = cases.random(SIDE // CELLS, SIDE // CELLS, 3, count) * gain
            return tf.reshape(tf.nn.conv2d(image, filters, SIDE // CELLS, "VALID"), [1, -1, count])

        sizes = 0 if is_exponential else np.float32([0, 0, 5, 4])
        return outputs(4, 0.1) + sizes, outputs(len(NAMES), 0.3) - 1

    function = tf.function(network).get_concrete_function(tf.TensorSpec([1, SIDE, SIDE, 3]))
    model = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    centres = 0.3 + np.arange(CELLS) / 12  # MediaPipe moves a box that crosses the top or the left, and we clip it.
    anchors = [writer.FixedAnchor(x, y, 0.3, 0.2) for y in centres for x in centres]
    decoding = writer.TensorsDecodingOptions(len(NAMES), len(anchors), 4, 0, 0, 2, 8, 10, 4, 5, is_exponential, True)
    described = writer.MetadataWriter.create_for_models_without_nms(
        bytearray(model),
        [100.0],
        [70.0],
        metadata_writer.Labels().add(NAMES),
        writer.SsdAnchorsOptions(writer.FixedAnchorsSchema(anchors)),
        decoding,
        metadata_info.RawDetectionOutputTensorsOrder.SCORE_LOCATION,  # The converter reverses them.
    )
    return bytes(described.populate()[0])


def write(cases: Cases) -> None:
    # MediaPipe rounds a box's corner and its size down to whole pixels. On the quantised model, the 0.016 of
    # the image by which LiteRT's kernels differ comes on top.
    folder = CORPUS / "models/tflite"
    names = (folder / "ssd_mobilenet_v1_coco_labels.txt").read_text().splitlines()[1:]
    model = bytearray((folder / "ssd_mobilenet_v1_coco_uint8.tflite").read_bytes())
    labels = metadata_writer.Labels().add([name.upper() for name in names])
    described = writer.MetadataWriter.create_for_models_with_nms(model, [127.5], [127.5], labels)
    expect(cases, "with-nms", bytes(described.populate()[0]), 300, pixels=7, score=0.05)
    for is_exponential in (True, False):
        expect(cases, "without-nms", raw_detector(cases, is_exponential), SIDE, pixels=2, score=0.002)
