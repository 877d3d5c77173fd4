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

from common import median_ms, note

# Ultralytics reads these as it is imported. They keep it off the network and out of the table.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

import torch

YOLO_INPUT = (3, 640, 640)


class UnknownArchitectureError(Exception):
    """Neither Ultralytics nor timm builds a network of that name."""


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


def build(architecture: str) -> tuple[torch.nn.Module, tuple[int, ...]]:
    return (build_yolo if architecture.startswith("yolo") else build_timm)(architecture)


def export(architecture: str, path: str) -> None:
    network, shape = build(architecture)
    # Untrained networks fade to zeros, on which a GPU draws less power and runs faster. These weights keep them alive.
    gain = 2.4 if architecture.startswith("yolo") else 1.2
    for weights in network.parameters():
        if weights.dim() > 1 and weights.numel() > 16:
            weights.data.normal_(std=(gain / weights[0].numel()) ** 0.5)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network, (torch.rand(1, *shape),), path, opset_version=17, dynamo=False)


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
        compiled = torch.compile(network, dynamic=False, options={"freezing": True})

        # Compiling and choosing cuDNN's algorithms cannot be captured, so they happen first, on the same stream.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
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
