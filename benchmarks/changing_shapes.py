"""Times real packages whose inputs change shape on every call, on ONNX Runtime and on the stand-in, with one thread.

    pip install dist/anyfer-*.whl -r tests/python/clients/requirements.txt

Each figure is from a process of its own: the seconds of all calls, those of importing and loading before them, and the
peak memory. A workload may also be an ONNX file with open sizes: a text encoder, a Piper voice, Kokoro, or a
model of sounds or of images.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

WORDS = "the quick brown fox jumps over 13 lazy dogs while 42 owls watch from a tall oak".split()  # noqa: SIM905


def page_of(lines: list[str], width: int) -> Image.Image:
    page = Image.new("RGB", (width, 60 * len(lines)), "white")
    ImageDraw.Draw(page).multiline_text((10, 8), "\n".join(lines), "black", ImageFont.load_default(36), spacing=24)
    return page


def rapidocr() -> Callable[[], object]:
    """Ten pages, each of another size and with lines of other lengths."""
    from rapidocr import RapidOCR

    read = RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1, "Global.log_level": "error"})
    pages = [
        page_of(
            [" ".join(WORDS[line : line + 2 + (page + 3 * line) % 7]) for line in range(8 + page % 3)], 700 + 40 * page
        )
        for page in range(10)
    ]
    return lambda: [read(np.asarray(page)) for page in pages]


def ddddocr() -> Callable[[], object]:
    """Its beta model, which ends in an LSTM, on nine widths."""
    from ddddocr import DdddOcr

    read = DdddOcr(beta=True, show_ad=False)
    pages = [page_of(["k7m3x5ed82ab"[:length]], 26 * length) for length in range(4, 13)]
    return lambda: [read.classification(page) for page in pages]


def scenes(count: int) -> list[NDArray[np.float32]]:
    """Crops of the sample photo, all of one size, as [3, 480, 640] in 0..1."""
    photo = Image.open(Path(__file__).parents[1] / "samples/coffee.png").convert("RGB")
    boxes = [(4 * i, 3 * (i % 11), photo.width - 5 * (i % 7), photo.height - 2 * i) for i in range(count)]
    return [np.asarray(photo.resize((640, 480), box=box), np.float32).transpose(2, 0, 1).copy() / 255 for box in boxes]


def export_faster_rcnn(path: str) -> None:
    """torchvision's smallest, with seeded weights that are scaled so that it finds other objects in each scene."""
    import torch
    from torchvision.models.detection import fasterrcnn_mobilenet_v3_large_320_fpn

    torch.manual_seed(0)
    model = fasterrcnn_mobilenet_v3_large_320_fpn(weights=None, weights_backbone=None).eval()
    images = [torch.from_numpy(scene) for scene in scenes(8)]
    with torch.no_grad():
        for layer in model.backbone.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1
        model.backbone.train()(model.transform(images)[0].tensors)
        model.eval().roi_heads.box_predictor.cls_score.weight *= 4
        options = {"opset_version": 17, "input_names": ["image"], "dynamo": False}
        torch.onnx.export(model, ([images[0]],), path, **options)


def faster_rcnn() -> Callable[[], object]:
    """33 scenes of one size, in which the numbers of proposals and of objects differ."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(os.environ["FASTER_RCNN"], options, providers=["CPUExecutionProvider"])
    images = scenes(33)
    return lambda: [session.run(None, {"image": image}) for image in images]


def model_file(path: str) -> Callable[[], object]:
    """40 texts of 8 to 125 tokens, 10 of 30 to 120 phonemes, 6 sounds of 1 to 3.5 s, or 20 images of 256 to 640.

    Kokoro takes far longer than Piper, so it gets 6 texts of 10 to 35 phonemes.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names, random = [port.name for port in session.get_inputs()], np.random.default_rng(0)

    def text(length: int) -> dict[str, object]:
        others = {name: np.full((1, length), name == "attention_mask", np.int64) for name in names}
        return others | {"input_ids": random.integers(1000, 9000, (1, length))}

    def speech(length: int) -> dict[str, object]:
        without_noise = np.array([0, 1, 0], np.float32)  # So that both runtimes make sounds of one length.
        return {
            "input": random.integers(1, 60, (1, length)),
            "input_lengths": np.array([length]),
            "scales": without_noise,
        }

    def styled_speech(length: int) -> dict[str, object]:
        return {
            "input_ids": random.integers(43, 69, (1, length)),
            "style": np.zeros((1, 256), np.float32),
            "speed": np.ones(1, np.float32),
        }

    def image(height: int, width: int) -> dict[str, object]:
        return {names[0]: random.random((1, 3, height, width), np.float32)}

    if "style" in names:
        feeds = [styled_speech(length) for length in random.permutation(range(10, 40, 5))]
    elif "input_ids" in names:
        feeds = [text(length) for length in random.permutation(range(8, 128, 3))]
    elif "scales" in names:
        feeds = [speech(length) for length in random.permutation(range(30, 130, 10))]
    elif "input_values" in names:
        lengths = random.permutation(range(16_000, 64_000, 8000))
        feeds = [{"input_values": random.random((1, length), np.float32)} for length in lengths]
    else:
        feeds = [image(height, width) for height in range(256, 641, 96) for width in range(256, 641, 128)]
    return lambda: [len(session.run(None, feed)) for feed in feeds]


WORKLOADS = {"rapidocr": rapidocr, "ddddocr": ddddocr, "faster_rcnn": faster_rcnn}


def measure(name: str) -> None:
    work = WORKLOADS[name]() if name in WORKLOADS else model_file(name)
    start = time.process_time()
    work()
    print(json.dumps([time.process_time() - start, start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"or ONNX files; default: {' '.join(WORKLOADS)}")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--export", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.export:
        export_faster_rcnn(args.export)
        return
    if args.measure:
        measure(args.workloads[0])
        return
    # Both runtimes size their pools by the processors that they may use, or at least are held to this one.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    environment = os.environ | {"ANYFER_DEVICE": "cpu", "ORT_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as folder:
        environment["FASTER_RCNN"] = f"{folder}/faster_rcnn.onnx"
        for name in args.workloads or WORKLOADS:
            if name == "faster_rcnn":  # In a process of its own, as a child's peak memory starts from its parent's.
                subprocess.run([sys.executable, __file__, "--export", environment["FASTER_RCNN"]], check=True)
            for runtime, launcher in (("ONNX Runtime", []), ("anyfer", ["-m", "anyfer.onnxruntime"])):
                command = [sys.executable, *launcher, __file__, "--measure", name]
                calls, loading, megabytes = json.loads(
                    subprocess.check_output(command, env=environment).splitlines()[-1]
                )
                print(
                    f"{Path(name).stem:13} {runtime:14}{calls:6.2f} s{loading:6.2f} s to load{megabytes:7.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
