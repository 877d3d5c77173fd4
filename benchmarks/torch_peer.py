"""PyTorch at its fastest: fp16, channels-last, batch norm folded, compiled with frozen weights, in a CUDA graph.

The weights are random, as they do not change the work that a network does.
"""

import functools
import os
import re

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


@functools.cache
def announce() -> None:
    note(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}")


def compiled_ms(architecture: str, batch: int) -> float:
    """Returns the median time from launch to synchronisation."""
    network, shape = (build_yolo if architecture.startswith("yolo") else build_timm)(architecture)
    announce()
    torch.backends.cudnn.benchmark = True
    # Past a few recompilations of one function, torch.compile falls back to eager mode.
    torch.compiler.reset()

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
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream):
            compiled(images)

    def launch_and_wait() -> None:
        graph.replay()
        torch.cuda.synchronize()

    return median_ms(launch_and_wait)
