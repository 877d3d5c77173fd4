"""Cases for OpenVINO's operations on regions, priors and detections."""

from itertools import product
from typing import Any

import numpy as np
from openvino import opset15 as ops

from harness import Array
from openvino_cases import Writer, ints, node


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
