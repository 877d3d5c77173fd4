"""Compares `anyfer detect` with the packages that define the other families: transformers and torchvision.

"detr" is anyfer's default model against its published checkpoint, which is downloaded. The others are exported here,
with seeded random weights. The peer's network and postprocessing get pixels that OpenCV has resized, as anyfer does.
"""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from comparing import PHOTOS, Agreement, Json, detections_from, make_parser, run_anyfer

# isort: split

import cv2
import numpy
import torch
import torchvision
import transformers

from seeded_weights import calibrate_norms

IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
SIDE, CONFIDENCE = 320, 0.5


@dataclass
class Peer:
    detect: Callable[[int, tuple[int, int]], list[Json]]
    """Takes a photo's index, and its height and width."""
    confidence: float
    options: list[object] = field(default_factory=list)
    """What anyfer needs."""


def load_photos(side: int, mean: Sequence[float] = (0,), deviation: Sequence[float] = (1,)) -> torch.Tensor:
    pixels = numpy.stack([cv2.resize(cv2.imread(str(photo))[..., ::-1], (side, side)) for photo in PHOTOS])
    return torch.tensor((pixels / 255 - mean) / deviation, dtype=torch.float32).permute(0, 3, 1, 2)


def export(
    options: argparse.Namespace,
    name: str,
    network: torch.nn.Module,
    run: Callable[[torch.Tensor], object],
    outputs: list[str],
) -> Path:
    wrapper = torch.nn.Module()
    wrapper.network, wrapper.forward = network, run
    path: Path = options.work / f"{name}.onnx"
    example = (torch.rand(1, 3, SIDE, SIDE),)
    torch.onnx.export(wrapper.eval(), example, path, output_names=outputs, opset_version=17, dynamo=False)
    return path


def transformer_peer(
    network: torch.nn.Module,
    processor: transformers.BaseImageProcessor,
    images: torch.Tensor,
    confidence: float,
    *options: object,
) -> Peer:
    def detect(index: int, size: tuple[int, int]) -> list[Json]:
        (found,) = processor.post_process_object_detection(network(images[index, None]), confidence, [size])
        boxes = torchvision.ops.clip_boxes_to_image(found["boxes"], size)
        return detections_from(boxes, found["scores"], found["labels"])

    return Peer(detect, confidence, list(options))


def detr(_: argparse.Namespace) -> Peer:
    network = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    return transformer_peer(network, transformers.DetrImageProcessor(), load_photos(800, *IMAGENET), 0.9)


def untrained_transformer(
    options: argparse.Namespace,
    name: str,
    network: torch.nn.Module,
    processor: transformers.BaseImageProcessor,
    images: torch.Tensor,
) -> Peer:
    for parameter in network.parameters():
        if parameter.dim() > 1 and not parameter.any():
            torch.nn.init.normal_(parameter, std=0.02)  # Layers that refine boxes start at zero.
    calibrate_norms(network, images)
    shift = -network(images).logits.flatten().topk(20 * len(PHOTOS)).values[-1]  # So many then score above a half.
    for name_of_parameter, parameter in network.named_parameters():
        if "class_embed" in name_of_parameter and "enc_" not in name_of_parameter and parameter.dim() == 1:
            parameter.add_(shift)

    def run(pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        outputs = network(pixels)
        return outputs.logits, outputs.pred_boxes

    path = export(options, name, network, run, ["logits", "pred_boxes"])
    return transformer_peer(network, processor, images, CONFIDENCE, "-m", path)


def rt_detr(options: argparse.Namespace) -> Peer:
    backbone = transformers.RTDetrResNetConfig(depths=[1] * 4, out_indices=[2, 3, 4])
    config = transformers.RTDetrConfig(
        backbone_config=backbone, num_labels=80, decoder_layers=2, freeze_backbone_batch_norms=False
    )
    network, processor = transformers.RTDetrForObjectDetection(config), transformers.RTDetrImageProcessor()
    return untrained_transformer(options, "rt-detr", network, processor, load_photos(SIDE))


def d_fine(options: argparse.Namespace) -> Peer:
    config = transformers.DFineConfig(num_labels=80, decoder_layers=2, freeze_backbone_batch_norms=False)
    network, processor = transformers.DFineForObjectDetection(config), transformers.RTDetrImageProcessor()
    return untrained_transformer(options, "d-fine", network, processor, load_photos(SIDE))


def rf_detr(options: argparse.Namespace) -> Peer:
    backbone = transformers.RfDetrDinov2Config(
        hidden_size=96, num_hidden_layers=4, image_size=SIDE, patch_size=16, num_windows=2, out_indices=[2, 4]
    )
    config = transformers.RfDetrConfig(backbone_config=backbone, num_labels=91, decoder_layers=2)
    network, processor = transformers.RfDetrForObjectDetection(config), transformers.RfDetrImageProcessor()
    for module in network.modules():
        if hasattr(module, "interpolate_pos_encoding"):
            # The positions already have the image's size, and their resizing cannot be exported.
            module.interpolate_pos_encoding = lambda *_, own=module.position_embeddings: own
    return untrained_transformer(options, "rf-detr", network, processor, load_photos(SIDE, *IMAGENET))


def ssd(options: argparse.Namespace) -> Peer:
    """torchvision's SSDLite, cut before its decoding. Its anchors go to anyfer in a file."""
    network = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=6)
    images = load_photos(SIDE, [0.5], [0.5])
    trunk = torch.nn.ModuleList([network.backbone, network.head])
    trunk.forward = lambda pixels: network.head(list(network.backbone(pixels).values()))
    calibrate_norms(trunk, images)
    network.eval()
    batch = torchvision.models.detection.image_list.ImageList(images[:1], [(SIDE, SIDE)])
    anchors = network.anchor_generator(batch, list(network.backbone(images[:1]).values()))
    anchor_file = options.work / "anchors.txt"
    numpy.savetxt(anchor_file, torchvision.ops.box_convert(anchors[0], "xyxy", "cxcywh").numpy() / SIDE)
    while (trunk(images)["cls_logits"].softmax(-1)[..., 1:] > CONFIDENCE).sum() > 30 * len(PHOTOS):
        for branch in network.head.classification_head.module_list:
            branch[-1].bias[::6] += 0.5  # The background.
    network.score_thresh, network.nms_thresh = CONFIDENCE, 1  # It clips boxes before NMS, and anyfer after.

    def detect(index: int, size: tuple[int, int]) -> list[Json]:
        (found,) = network.postprocess_detections(trunk(images[index, None]), anchors, [(SIDE, SIDE)])
        boxes = found["boxes"] * torch.tensor(size[::-1] * 2) / SIDE
        return detections_from(boxes, found["scores"], found["labels"] - 1)

    path = export(options, "ssd", trunk, lambda pixels: tuple(trunk(pixels).values()), ["offsets", "logits"])
    settings = ["--head", "ssd", "--anchors", anchor_file, "--mean", 127.5, "--std", 127.5, "--iou", 1]
    return Peer(detect, CONFIDENCE, ["-m", path, *settings])


PEERS = {"detr": detr, "rt-detr": rt_detr, "d-fine": d_fine, "rf-detr": rf_detr, "ssd": ssd}


def compare(options: argparse.Namespace, name: str) -> bool:
    torch.manual_seed(0)
    peer, agreement = PEERS[name](options), Agreement()
    for index, frame in enumerate(run_anyfer(options, "detect", *peer.options, *PHOTOS)):
        agreement.add(frame["detections"], peer.detect(index, (frame["height"], frame["width"])), peer.confidence)
    return agreement.report(name)


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {', '.join(PEERS)}")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        verdicts = [compare(options, name) for name in options.names or PEERS]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
