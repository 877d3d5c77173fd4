"""Compares `anyfer detect` with the ultralytics package on that package's own ONNX exports, head by head.

The YOLOv8 models take all weights that fit from the corpus's YOLOv8n. Other weights are seeded and random. "track"
compares the ids that both give on the corpus's video.
"""

import argparse
import sys
from dataclasses import dataclass
from pathlib import Path

from comparing import CORPUS, PHOTOS, Agreement, Json, detections_from, make_parser, run_anyfer

# isort: split

import numpy
import onnx
import torch
from PIL import Image
from pycocotools import mask as run_lengths
from torchvision.ops import clip_boxes_to_image
from ultralytics import RTDETR, YOLO
from ultralytics.engine.results import Results

from seeded_weights import calibrate_norms, shift_logits

CONFIDENCE, SIDE = 0.25, 320
LEAST_MASK_OVERLAP = 0.98
NEAR_THE_NMS_THRESHOLD = (0.699, 0.701)
"""An overlap within rounding of 0.7 may fall to either side."""
TRAINED = CORPUS / "models/onnx/yolov8n.onnx"


@dataclass(frozen=True)
class Export:
    architecture: str
    nms: bool | None = None
    """None leaves NMS to the caller, True puts it in the model, and False takes the end-to-end branch."""


EXPORTS = {
    "yolov5nu": Export("yolov5n"),
    "yolov9t": Export("yolov9t"),
    "yolov10n": Export("yolov10n", nms=False),
    "yolo11n": Export("yolo11n"),
    "yolo12n": Export("yolo12n"),
    "yolo26n-raw": Export("yolo26n"),
    "rtdetr": Export("yolov8n-rtdetr"),
    "yolo11n-cls": Export("yolo11n-cls"),
    **{f"yolov8n{task}": Export(f"yolov8n{task}") for task in ("-seg", "-pose", "-obb")},
    **{f"yolov8n{task}-nms": Export(f"yolov8n{task}", nms=True) for task in ("", "-seg", "-pose", "-obb")},
    **{f"yolo26n{task}": Export(f"yolo26n{task}", nms=False) for task in ("", "-seg", "-pose", "-obb")},
}
WITH_OUR_NMS = [
    name for name, export in EXPORTS.items() if export.nms is None and name not in ("rtdetr", "yolo11n-cls")
]


def open_model(name: str, path: Path | str) -> YOLO | RTDETR:
    tasks = {"-seg": "segment", "-pose": "pose", "-obb": "obb", "-cls": "classify"}
    task = next((task for suffix, task in tasks.items() if suffix in name), "detect")
    return RTDETR(str(path)) if "rtdetr" in name else YOLO(str(path), task=task)


def take_trained_weights(network: torch.nn.Module) -> None:
    """They have their normalisations folded in. A branch for another number of classes stays as it is."""
    trained = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in onnx.load(TRAINED).graph.initializer}
    network.fuse(verbose=False)
    other_classes = network.model[-1].nc != 80
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            if name in trained and not (other_classes and name.startswith("model.22.cv3")):
                parameter.copy_(torch.tensor(trained[name]))


def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    architecture = EXPORTS[name].architecture
    model = open_model(name, f"{architecture}.yaml")
    network, head = model.model, model.model.model[-1]
    pixels = numpy.stack([Image.open(photo).convert("RGB").resize((SIDE, SIDE)) for photo in PHOTOS])
    images = torch.tensor(pixels).permute(0, 3, 1, 2) / 255
    calibrate_norms(network, images)

    is_seeded = architecture.startswith("yolov8") and name != "rtdetr"
    if is_seeded:
        take_trained_weights(network)
    if name == "rtdetr":
        shift_logits([head.dec_score_head[-1]], lambda: network(images), 20 * len(PHOTOS), CONFIDENCE)
    elif model.task != "classify" and not (is_seeded and head.nc == 80):
        branches = head.one2one_cv3 if EXPORTS[name].nms is False else head.cv3
        shift_logits([branch[-1] for branch in branches], lambda: network(images), 20 * len(PHOTOS), CONFIDENCE)
    for module_name, module in head.named_modules():
        if "cv4" in module_name and isinstance(module, torch.nn.Conv2d) and module.bias is not None:
            module.weight.data.mul_(2)  # Angles, key points and masks then differ from box to box.

    network.pt_path = str(path.with_suffix(".pt"))  # The export is named after it.
    model.export(format="onnx", imgsz=SIDE, nms=EXPORTS[name].nms, opset=18)


def detections_in(result: Results) -> list[Json]:
    if result.probs is not None:
        whole = [0, 0, *reversed(result.orig_shape)]
        return detections_from(torch.tensor([whole] * 5), result.probs.top5conf, torch.tensor(result.probs.top5))
    boxes = result.boxes if result.obb is None else result.obb
    detections = detections_from(clip_boxes_to_image(boxes.xyxy, result.orig_shape), boxes.conf, boxes.cls)
    for index, detection in enumerate(detections):
        if result.obb is not None:
            detection["corners"] = boxes.xyxyxyxy[index].tolist()
        if result.keypoints is not None:
            detection["keypoints"] = result.keypoints.data[index].tolist()
        if result.masks is not None:
            detection["mask"] = result.masks.data[index].numpy()
        if boxes.id is not None:
            detection["track"] = int(boxes.id[index])
    return detections


def compare_export(options: argparse.Namespace, name: str) -> bool:
    path = options.work / f"{name}.onnx"
    if not path.exists():
        export(name, path)
    model, agreement, shared, covered = open_model(name, path), Agreement(), 0, 0
    for photo, frame in zip(PHOTOS, run_anyfer(options, "detect", "-m", path, *PHOTOS), strict=True):
        # retina_masks gives masks in the photo's pixels, as anyfer does.
        result = model.predict(photo, imgsz=SIDE, conf=CONFIDENCE, retina_masks=True, device="cpu")[0]
        for iou in NEAR_THE_NMS_THRESHOLD:
            if name in WITH_OUR_NMS and len(frame["detections"]) != len(result):
                (frame,) = run_anyfer(options, "detect", "-m", path, photo, "--iou", iou)
        confidence = -1 if model.task == "classify" else CONFIDENCE
        for ours, theirs in agreement.add(frame["detections"], detections_in(result), confidence):
            if "mask" in theirs:
                mask = run_lengths.decode(ours["mask"])
                shared += numpy.logical_and(mask, theirs["mask"]).sum()
                covered += numpy.logical_or(mask, theirs["mask"]).sum()
    remark = f"; masks overlap by {shared / covered:.4f}" if covered else ""
    return agreement.report(name, remark, shared >= LEAST_MASK_OVERLAP * covered)


def compare_tracks(options: argparse.Namespace) -> bool:
    """Ultralytics reports a track's smoothed box, so detections are paired by their scores."""
    video = CORPUS / "video/people.mp4"
    frames = run_anyfer(options, "detect", "-m", TRAINED, video, "--track")
    results = YOLO(TRAINED, task="detect").track(video, tracker="bytetrack.yaml", stream=True, device="cpu")
    our_ids: dict[int, int] = {}
    same = total = 0
    for frame, result in zip(frames, results, strict=True):
        theirs = [detection for detection in detections_in(result) if "track" in detection]
        total += max(len(theirs), len(frame["detections"]))
        for their in theirs:
            alike = [our for our in frame["detections"] if our["class"] == their["class"]]
            if our := min(alike, key=lambda our: abs(our["score"] - their["score"]), default=None):
                same += our_ids.setdefault(their["track"], our["track"]) == our["track"]
    agrees = same >= 0.98 * total > 0 and len(set(our_ids.values())) == len(our_ids)
    print(
        f"{'track':20} {'ok' if agrees else 'DIFFERS':8}{same:5} of {total} boxes in the same of {len(our_ids)} tracks"
    )
    return agrees


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: track, {', '.join(EXPORTS)}")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    names = options.names or [*EXPORTS, "track"]
    verdicts = [compare_tracks(options) if name == "track" else compare_export(options, name) for name in names]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
