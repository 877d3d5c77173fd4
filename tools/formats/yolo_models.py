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

import openvino_operators
import tflite_operators
from harness import CORPUS, Array, Cases, relative_error

TWIN, PHOTO = CORPUS / "models/onnx/yolov8n.onnx", "images/bus.jpg"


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


def predictions(exported: Path) -> list[dict[str, Any]]:
    found = YOLO(exported, task="detect")(CORPUS / PHOTO, verbose=False)[0]
    return [{"xyxy": row[:4], "score": row[4], "name": found.names[int(row[5])]} for row in found.boxes.data.tolist()]


def openvino_answers(path: Path, image: Array) -> tuple[dict[str, Array], dict[str, Array], dict[str, Array]]:
    """The inputs, the outputs, and those without its integer kernels."""
    settings = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": False}
    plain = openvino_operators.CORE.compile_model(path, "CPU", settings)
    inputs = {plain.input().any_name: image}
    outputs = openvino_operators.infer(path, inputs)
    return inputs, outputs, dict.fromkeys(outputs, plain(inputs)[0])


def litert_answers(path: Path, image: Array) -> tuple[dict[str, Array], dict[str, Array], dict[str, Array]]:
    inputs, outputs = tflite_operators.infer(path, [image], OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    return inputs, outputs, tflite_operators.infer(path, [image], OpResolverType.AUTO)[1]


def write(cases: Cases) -> None:
    work = cases.folder("exports")
    weights, data = checkpoint(work), calibration_data(work)
    pixels = cv2.resize(cv2.imread(str(CORPUS / PHOTO)), (640, 640))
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
        # In int8 a good box's neighbours all get the highest score, and NMS may keep any of them.
        limits = {"pixels": 35, "score": 0.1} if bits == 8 else {"pixels": 2, "score": 0.02}
        cases.expect_objects(path, PHOTO, predictions(exported), conf=0.25, **limits)
