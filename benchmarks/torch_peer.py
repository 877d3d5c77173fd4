"""PyTorch at its fastest: fp16, channels-last, batch norm folded, compiled with frozen weights, in a CUDA graph.

    python3 benchmarks/torch_peer.py time ARCHITECTURE BATCH
    python3 benchmarks/torch_peer.py export ARCHITECTURE FILE.onnx

The weights are random, as they do not change the work that a network does.
"""

import json
import os
import re
import sys
import time
import warnings
from collections.abc import Callable
from typing import Any

from common import median_ms, note

# Ultralytics reads these as it is imported. They keep it off the network and out of the table.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
# The checks in transformers read tensors on the host, which would cut the compiled graph into pieces.
os.environ.update(TRANSFORMERS_DISABLE_TORCH_CHECK="1")

import torch

YOLO_INPUT = (3, 640, 640)
SEGMENTATION_INPUT = (3, 512, 512)

# The class in transformers, the side of the input, and what differs from the default configuration.
TRANSFORMERS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "detr-r50": ("DetrForObjectDetection", 640, {"num_labels": 91}),
    "rt-detr-r18": (
        "RTDetrForObjectDetection",
        640,
        {
            "backbone_config": {
                "model_type": "rt_detr_resnet",
                "layer_type": "basic",
                "depths": [2, 2, 2, 2],
                "hidden_sizes": [64, 128, 256, 512],
                "out_indices": [2, 3, 4],
            },
            "encoder_in_channels": [128, 256, 512],
            "hidden_expansion": 0.5,
            "decoder_layers": 3,
            "num_labels": 80,
        },
    ),
    "d-fine": ("DFineForObjectDetection", 640, {"num_labels": 80}),
    "rf-detr": ("RfDetrForObjectDetection", 560, {"num_labels": 91}),
    "segformer-b0": ("SegformerForSemanticSegmentation", 512, {"num_labels": 150}),
}


class UnknownArchitectureError(Exception):
    """None of the packages builds a network of that name."""


class Selecting(torch.nn.Module):  # type: ignore[misc]
    """A network that returns some entries of another's dictionary."""

    def __init__(self, network: torch.nn.Module, *keys: str) -> None:
        super().__init__()
        self.network = network
        self.keys = keys

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        results = self.network(images)
        return tuple(results[key] for key in self.keys)


def build_yolo(name: str) -> tuple[torch.nn.Module, tuple[int, ...]]:
    from ultralytics.nn.tasks import DetectionModel

    if re.match(r"yolov[35](?!.*u$)", name):
        raise UnknownArchitectureError('Ultralytics builds only the "u" variant, which has a heavier head')
    try:
        network = DetectionModel(f"{name.removesuffix('u')}.yaml", verbose=False)
    except FileNotFoundError:
        raise UnknownArchitectureError("Ultralytics has no such architecture") from None
    network.eval().fuse(verbose=False)
    # The head then returns the decoded boxes alone, as the ONNX file does.
    head = network.model[-1]
    head.export = True
    head.format = "onnx"
    return network, YOLO_INPUT


def build_timm(name: str) -> tuple[torch.nn.Module, tuple[int, ...]]:
    import timm

    if not timm.is_model(name):
        raise UnknownArchitectureError("timm has no such architecture")
    network = timm.create_model(name).eval()
    shape = tuple(network.pretrained_cfg["input_size"])
    if isinstance(network, timm.models.ResNet):
        from torch.fx.experimental.optimization import fuse

        network = fuse(network)
    return network, shape


def build_transformer(name: str) -> tuple[torch.nn.Module, tuple[int, ...]]:
    import transformers

    class_name, side, settings = TRANSFORMERS[name]
    kind = getattr(transformers, class_name)
    keys = ["logits", "pred_boxes"] if class_name.endswith("Detection") else ["logits"]
    return Selecting(kind(kind.config_class(**settings)), *keys).eval(), (3, side, side)


def build_segmenter(name: str) -> tuple[torch.nn.Module, tuple[int, ...]]:
    from torchvision.models import get_model

    return Selecting(get_model(name, weights_backbone=None), "out").eval(), SEGMENTATION_INPUT


def build(architecture: str) -> tuple[torch.nn.Module, tuple[int, ...]]:
    if architecture in TRANSFORMERS:
        return build_transformer(architecture)
    if architecture.startswith(("deeplabv3_", "fcn_", "lraspp_")):
        return build_segmenter(architecture)
    return (build_yolo if architecture.startswith("yolo") else build_timm)(architecture)


def export(architecture: str, path: str) -> None:
    network, shape = build(architecture)
    # Untrained networks fade to zeros, on which a GPU draws less power and runs faster. These weights keep them alive.
    gain = 2.4 if architecture.startswith("yolo") else 1.2
    for weights in network.parameters():
        if weights.dim() > 1 and weights.numel() > 16:
            weights.data.normal_(std=(gain / weights[0].numel()) ** 0.5)
    # The exporter lacks antialiasing, with which RF-DETR resizes a constant table.
    interpolate = torch.nn.functional.interpolate
    torch.nn.functional.interpolate = lambda *given, **named: interpolate(*given, **{**named, "antialias": False})
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.rand(1, *shape),), path, opset_version=17, dynamo=False)


def compile_frozen(network: torch.nn.Module, images: torch.Tensor) -> Callable[[torch.Tensor], object]:
    """Inductor's own choice of layouts fails on some views, as in EdgeNeXt. The network is channels-last without it."""
    try:
        compiled: Callable[[torch.Tensor], object] = torch.compile(network, dynamic=False, options={"freezing": True})
        compiled(images)
    except torch._dynamo.exc.BackendCompilerFailed:
        note("compiling again, without layout_optimization")
        torch.compiler.reset()
        compiled = torch.compile(network, dynamic=False, options={"freezing": True, "layout_optimization": False})
    return compiled


def measure(architecture: str, batch: int) -> dict[str, float]:
    """Returns the median time from launch to synchronisation, and the time from a built network to a compiled run."""
    network, shape = build(architecture)
    started = time.perf_counter()
    note(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")
    torch.backends.cudnn.benchmark = True

    with torch.no_grad():
        network = network.to("cuda", torch.float16, memory_format=torch.channels_last)
        images = torch.rand(batch, *shape).to("cuda", torch.float16, memory_format=torch.channels_last)
        # YOLO heads cache their anchors on the first call, which must not become part of the compiled graph.
        network(images)

        # Compiling and choosing cuDNN's algorithms cannot be captured, so they happen first, on the same stream.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            compiled = compile_frozen(network, images)
            for _ in range(3):
                compiled(images)
        first_s = time.perf_counter() - started
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            compiled(images)

    def launch_and_wait() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return {"ms": median_ms(launch_and_wait), "first_s": first_s}


if __name__ == "__main__":
    _, action, architecture, argument = sys.argv
    try:
        if action == "export":
            export(architecture, argument)
        else:
            print(json.dumps(measure(architecture, int(argument))))
    except UnknownArchitectureError as error:
        sys.exit(f"{architecture}: {error}")
