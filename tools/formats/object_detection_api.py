"""SSDs with seeded weights, built and exported by the TensorFlow Object Detection API in each of its generations."""

import os
import shutil
import subprocess
import sys
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image

from harness import CORPUS, Array, Cases

OUTPUTS = ("detection_boxes", "detection_scores", "detection_classes", "num_detections")
PHOTO, SIDE = "images/face.png", 300

LAYERS = """conv_hyperparams { activation: RELU_6 regularizer { l2_regularizer {} }
  initializer { variance_scaling_initializer {} } batch_norm { scale: true epsilon: 0.001 } }"""

# As ssdlite_mobilenet_v2_coco is configured.
PIPELINE = """model { ssd {
  num_classes: %(classes)d
  image_resizer { fixed_shape_resizer { height: 300 width: 300 } }
  feature_extractor { type: "%(extractor)s" use_depthwise: true min_depth: 16 depth_multiplier: %(width)f
    override_base_feature_extractor_hyperparams: true %(layers)s }
  box_coder { faster_rcnn_box_coder { y_scale: 10 x_scale: 10 height_scale: 5 width_scale: 5 } }
  matcher { argmax_matcher {} }
  similarity_calculator { iou_similarity {} }
  box_predictor { convolutional_box_predictor { kernel_size: 3 use_depthwise: true %(layers)s } }
  anchor_generator { ssd_anchor_generator { num_layers: 6 min_scale: 0.2 max_scale: 0.95
    aspect_ratios: [1, 2, 0.5, 3, 0.3333] } }
  post_processing { score_converter: SIGMOID batch_non_max_suppression { score_threshold: %(threshold)g
    iou_threshold: 0.6 max_detections_per_class: %(each)d max_total_detections: 100 } }
  loss { localization_loss { weighted_smooth_l1 {} } classification_loss { weighted_sigmoid {} } }
} }"""


def import_api(generation: int) -> Any:
    """It was written for Keras 2, older releases of protobuf and NumPy, and libraries that only training uses."""
    os.environ.update(TF_USE_LEGACY_KERAS="1", PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python")
    import tensorflow as tf

    for path in (
        "official.legacy.image_classification.efficientnet",
        "tensorflow_io",
        "tensorflow.contrib.quantize.python",
        "tensorflow.contrib.image.python.ops",
    ):
        for name in accumulate(path.split("."), "{}.{}".format):
            sys.modules.setdefault(name, mock.MagicMock())
    for part in ("", ".normalization", ".base", ".core", ".convolutional", ".pooling"):
        sys.modules[f"tf_keras.legacy_tf_layers{part}"] = import_module(f"tf_keras.src.legacy_tf_layers{part}")
    tf.compat.v1.estimator = mock.MagicMock()
    vars(np).update(int=int)
    from object_detection.utils import tf_version

    tf.get_logger().setLevel("ERROR")
    if generation == 1:
        tf.compat.v1.disable_v2_behavior()
        tf_version.is_tf1, tf_version.is_tf2 = (lambda: True), (lambda: False)
    return tf


def pipeline(**choices: object) -> Any:
    from google.protobuf import text_format
    from object_detection.protos import pipeline_pb2

    return text_format.Parse(PIPELINE % {"layers": LAYERS, **choices}, pipeline_pb2.TrainEvalPipelineConfig())


def seeded(cases: Cases, variable: Any) -> Array:
    """Filters that keep the signal's size, and biases that leave most scores low."""
    shape, name = variable.shape.as_list(), variable.name
    if len(shape) == 4:
        terms = shape[0] * shape[1] * (1 if shape[3] == 1 else shape[2])
        return cases.random(*shape) * np.float32(np.sqrt(4 / terms))
    if "bias" in name:
        return cases.random(*shape) - np.float32(2 * ("ClassPredictor" in name))
    return cases.random(*shape) / 4 + np.float32("gamma" in name or "variance" in name)


def suppress_as_in_2018(
    boxes: Any, scores: Any, score_thresh: float, iou_thresh: float, each: int, total: int, **more: Any
) -> Any:
    """The order of the models in the first zoo: filter by score and clip, and only then suppress."""
    import tensorflow.compat.v1 as tf
    from object_detection.core import box_list, box_list_ops

    shared, kept = tf.unstack(boxes, axis=1)[0], []
    for column in range(scores.shape[1]):
        own = box_list.BoxList(shared)
        own.add_field("scores", tf.reshape(tf.slice(scores, [0, column], tf.stack([tf.shape(scores)[0], 1])), [-1]))
        for key, field in {"masks": more["masks"][:, 0], **(more["additional_fields"] or {})}.items():
            own.add_field(key, field)
        own = box_list_ops.clip_to_window(box_list_ops.filter_greater_than(own, score_thresh), more["clip_window"])
        own = box_list_ops.change_coordinate_frame(own, more["clip_window"])
        limit = tf.minimum(each, own.num_boxes())
        picks = tf.raw_ops.NonMaxSuppressionV2(
            boxes=own.get(), scores=own.get_field("scores"), max_output_size=limit, iou_threshold=iou_thresh
        )
        kept.append(box_list_ops.gather(own, picks))
        kept[-1].add_field("classes", tf.zeros_like(kept[-1].get_field("scores")) + column)
    best = box_list_ops.sort_by_field(box_list_ops.concatenate(kept), "scores")
    count = tf.minimum(total, best.num_boxes())
    return box_list_ops.gather(best, tf.range(count)), count


def expect(cases: Cases, path: Path, name: str, run: Any) -> None:
    """The tensors for a photo of any size, and the objects for the pixels that `detect` would make of it."""
    import cv2

    photo = np.asarray(Image.open(CORPUS / PHOTO).convert("RGB"))
    cases.expect(path, {name: photo[None]}, run(photo[None]), error=1e-4)
    boxes, scores, classes, _ = (x[0] for x in run(cv2.resize(photo, (SIDE, SIDE))[None]).values())
    corners = boxes[:, [1, 0, 3, 2]] * np.tile(photo.shape[1::-1], 2)
    rows = zip(corners.tolist(), scores.tolist(), classes.astype(int).tolist(), strict=True)
    objects = [{"xyxy": box, "score": score, "class": number} for box, score, number in rows if score > 0.5]
    cases.expect_objects(path, PHOTO, objects, conf=max(0.5, float(scores[-1])), pixels=1, score=0.01)


def first_generation(cases: Cases, name: str) -> None:
    tf = import_api(1).compat.v1
    from object_detection import exporter
    from object_detection.builders import model_builder
    from object_detection.core import post_processing

    exporter.profile_inference_graph = lambda _: None
    choices = {"classes": 90, "width": 1, "threshold": 1e-8, "each": 100}
    if name.endswith("2018"):
        choices = {"classes": 5, "width": 0.25, "threshold": 0.3, "each": 7}
        post_processing.multiclass_non_max_suppression = suppress_as_in_2018
    config, work = pipeline(extractor="ssd_mobilenet_v2", **choices), cases.folder(f"{name}-work")
    with tf.Graph().as_default(), tf.Session() as session:
        model = model_builder.build(config.model, is_training=False)
        model.predict(*model.preprocess(tf.zeros([1, SIDE, SIDE, 3])))
        variables = tf.global_variables()
        session.run([v.initializer for v in variables], {v.initializer.inputs[1]: seeded(cases, v) for v in variables})
        session.run(tf.train.get_or_create_global_step().initializer)
        checkpoint = tf.train.Saver().save(session, str(work / "seeded"))
    with tf.Graph().as_default():
        exporter.export_inference_graph("image_tensor", config, checkpoint, str(work))
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString((work / "frozen_inference_graph.pb").read_bytes()), name="")

        def run(image: Array) -> Any:
            return session.run({key: f"{key}:0" for key in OUTPUTS}, {"image_tensor:0": image})

        expect(
            cases,
            Path(shutil.move(work / "frozen_inference_graph.pb", cases.folder(f"{name}-frozen"))),
            "image_tensor",
            run,
        )
        expect(
            cases,
            Path(shutil.move(work / "saved_model/saved_model.pb", cases.folder(f"{name}-saved"))),
            "inputs",
            run,
        )
    shutil.rmtree(work)


def second_generation(cases: Cases, name: str) -> None:
    tf = import_api(2)
    from object_detection import export_tflite_graph_lib_tf2, exporter_lib_v2
    from object_detection.builders import model_builder

    config, work = (
        pipeline(extractor="ssd_mobilenet_v2_keras", classes=5, width=0.5, threshold=1e-8, each=100),
        cases.folder(f"{name}-work"),
    )
    model = model_builder.build(config.model, is_training=False)
    model.predict(*model.preprocess(tf.zeros([1, SIDE, SIDE, 3])))
    for variable in model.variables:
        variable.assign(seeded(cases, variable))
    tf.train.Checkpoint(model=model).save(work / "seeded")
    exporter_lib_v2.export_inference_graph("image_tensor", config, str(work), str(work / "whole"))
    folder = cases.folder(name)
    shutil.copytree(work / "whole/saved_model", folder, dirs_exist_ok=True)
    loaded = tf.saved_model.load(folder)
    expect(
        cases,
        folder / "saved_model.pb",
        "input_tensor",
        lambda image: {key: loaded(image)[key].numpy() for key in OUTPUTS},
    )

    export_tflite_graph_lib_tf2.export_tflite_model(config, str(work), str(work / "lite"), 10, use_regular_nms=False)
    path = cases.folder(f"{name}-tflite") / "model.tflite"
    path.write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(work / "lite/saved_model")).convert())
    from ai_edge_litert.interpreter import OpResolverType

    from tflite_operators import infer

    cases.expect(path, *infer(path, [cases.random(1, SIDE, SIDE, 3)], OpResolverType.AUTO), error=1e-4)
    shutil.rmtree(work)


def write(cases: Cases) -> None:
    """TensorFlow's generation can be chosen only once in a process."""
    for name in ("ssdlite", "ssdlite-2018", "ssd-tf2"):
        subprocess.run([sys.executable, __file__, name, cases.root], check=True)


if __name__ == "__main__":
    (second_generation if sys.argv[1].endswith("tf2") else first_generation)(Cases(Path(sys.argv[2])), sys.argv[1])
