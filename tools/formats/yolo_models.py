"""YOLOv8n with the corpus's weights, as Ultralytics exports it for OpenVINO and for LiteRT, in floats and in int8."""

import json
import shutil
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import onnx
import torch
from ai_edge_litert.interpreter import OpResolverType
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox
from ultralytics.utils.metrics import box_iou
from ultralytics.utils.ops import xywh2xyxy

import openvino_cases
import tflite_operators
from harness import CORPUS, Array, Cases, relative_error
from tflite_layers import expect_layers

TWIN, PHOTO = CORPUS / "models/onnx/yolov8n.onnx", "images/bus.jpg"
SIDE, CONF, IOU = 640, 0.25, 0.7


def checkpoint(folder: Path) -> Path:
    yolo = YOLO("yolov8n.yaml")
    model = yolo.model.fuse().eval()
    model.model[9].cv1.act = torch.nn.SiLU()  # As the weights were trained.
    weights = {t.name: torch.tensor(onnx.numpy_helper.to_array(t)) for t in onnx.load(TWIN).graph.initializer}
    model.load_state_dict({name: weights[name] for name in model.state_dict()})
    model.names = dict(enumerate((CORPUS / "coco/names.txt").read_text().splitlines()))
    torch.save({"model": model, "train_args": {"task": "detect"}}, folder / "yolov8n.pt")
    return folder / "yolov8n.pt"


def calibration_data(folder: Path) -> Path:
    (folder / "images").mkdir()
    for photo in sorted((CORPUS / "coco/images").iterdir())[:8]:
        shutil.copy(photo, folder / "images")
    shutil.copytree(CORPUS / "coco/labels", folder / "labels", copy_function=shutil.copyfile)
    path = folder / "data.yaml"
    path.write_text(json.dumps({"path": str(folder), "train": "images", "val": "images", "nc": 80}))
    return path


def predictions(exported: Path, tie: float) -> list[dict[str, Any]]:
    """Each with the boxes that NMS dropped for it though their scores are within `tie` of its own.

    In int8 many of a good box's neighbours get the same score, and any of them may be kept.
    """
    model = YOLO(exported, task="detect")
    kept, every = (model(CORPUS / PHOTO, conf=CONF, iou=iou, verbose=False)[0] for iou in (IOU, 1.0))
    others, objects = every.boxes.data, []
    for row in kept.boxes.data:
        overlaps = box_iou(row[None, :4], others[:, :4])[0]
        ties = others[(overlaps > IOU) & (others[:, 5] == row[5]) & (others[:, 4] > row[4] - tie), :4].tolist()
        objects.append(
            {"xyxy": row[:4].tolist(), "score": float(row[4]), "name": kept.names[int(row[5])], "ties": ties}
        )
    return objects


def limits_between(one: Array, other: Array, scale: float) -> dict[str, float]:
    """How far two outputs differ in the corners and scores of the boxes that pass the threshold."""
    first, second = (output[0].T[one[0, 4:].max(0) > CONF] for output in (one, other))
    pixels = np.abs(xywh2xyxy(first[:, :4]) - xywh2xyxy(second[:, :4])).max() * scale
    return {"pixels": float(pixels), "score": float(np.abs(first[:, 4:] - second[:, 4:]).max())}


def openvino_answers(path: Path, image: Array) -> tuple[dict[str, Array], dict[str, Array], dict[str, Array]]:
    """The inputs, the outputs, and those without its integer kernels."""
    settings = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": False}
    plain = openvino_cases.CORE.compile_model(path, "CPU", settings)
    inputs = {plain.input().any_name: image}
    outputs = openvino_cases.infer(path, inputs)
    return inputs, outputs, dict.fromkeys(outputs, plain(inputs)[0])


def litert_answers(path: Path, image: Array) -> tuple[dict[str, Array], dict[str, Array], dict[str, Array]]:
    inputs, outputs = tflite_operators.infer(path, [image], OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    return inputs, outputs, tflite_operators.infer(path, [image], OpResolverType.AUTO)[1]


def write(cases: Cases) -> None:
    work = cases.folder("exports")
    weights, data = checkpoint(work), calibration_data(work)
    photo = cv2.imread(str(CORPUS / PHOTO))
    pixels = LetterBox((SIDE, SIDE))(image=photo)
    image = np.ascontiguousarray(pixels[None, :, :, ::-1].transpose(0, 3, 1, 2) / np.float32(255))
    for form, bits in (("openvino", 32), ("openvino", 16), ("openvino", 8), ("litert", 32), ("litert", 8)):
        exported = Path(YOLO(weights).export(format=form, quantize=bits, **({"data": data} if bits == 8 else {})))
        folder = cases.folder(f"{form}-{bits}")
        for file in exported.iterdir() if exported.is_dir() else [exported]:
            shutil.copy(file, folder)
        if bits == 32:
            shutil.copyfile(TWIN, folder / "twin.onnx")
        path = next(folder.glob("*.xml" if form == "openvino" else "*.tflite"))
        inputs, outputs, others = (openvino_answers if form == "openvino" else litert_answers)(path, image)
        spread = max(map(relative_error, others.values(), outputs.values()))
        print(f"{folder.name}: its own runtime's kernels differ by {spread:.2g}")
        cases.expect(path, inputs, outputs, error=2 * spread if bits == 8 else 1e-4)
        if (form, bits) == ("litert", 8):
            expect_layers(cases, "litert-8", path, image)
        limits, tie = {"pixels": 2.0, "score": 0.02}, 0.0
        if bits == 8:
            scale = max(photo.shape) / (SIDE if form == "openvino" else 1)  # LiteRT's boxes are fractions.
            limits = limits_between(next(iter(outputs.values())), next(iter(others.values())), scale)
            tie = limits["score"]
            limits["median_pixels"] = 2.0  # Few boxes differ so much, and a fault in decoding would move them all.
            print(f"{folder.name}: their boxes by {limits['pixels']:.1f} pixels, and their scores by {tie:.2g}")
        cases.expect_objects(path, PHOTO, predictions(exported, tie), conf=CONF, **limits)
