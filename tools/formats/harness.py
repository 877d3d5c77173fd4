"""Cases as folders, and running anyfer on them. This needs only NumPy, so a machine without the runtimes can replay."""

import json
import math
import os
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Array = Any
PROGRAM = os.environ.get("ANYFER_PROGRAM", str(Path(__file__).parents[2] / "build/bin/anyfer"))
CORPUS = Path(os.environ.get("ANYFER_SHARED", "../shared")).resolve() / "corpus"


def anyfer(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([PROGRAM, *map(str, arguments)], capture_output=True, text=True, timeout=600, check=False)


def relative_error(found: Array, expected: Array) -> float:
    difference = np.linalg.norm(found.astype(np.float64) - expected.astype(np.float64))
    return float(difference / max(np.linalg.norm(expected.astype(np.float64)), 1e-30))


@dataclass
class Cases:
    """Writes a folder for each case: a model, its inputs, and what its own runtime makes of them."""

    root: Path
    seed: int = 0

    def random(self, *shape: int, low: float = -1, high: float = 1) -> Array:
        self.seed += 1
        return np.random.default_rng(self.seed).uniform(low, high, shape).astype(np.float32)

    def folder(self, name: str) -> Path:
        count = len(list(self.root.glob(f"{name}-*")))
        folder = self.root / f"{name}-{count}"
        folder.mkdir(parents=True)
        return folder

    def expect(
        self,
        model: Path,
        inputs: Mapping[str, Array],
        outputs: Mapping[str, Array],
        *,
        error: float = 1e-5,
        steps: int = 0,
        biases: Mapping[str, float] | None = None,
        options: Sequence[str] = (),
        about: object = "",
    ) -> None:
        """Floats must be within a relative L2 `error`; integers within `steps` each, and `biases` on average."""
        for index, tensor in enumerate(inputs.values()):
            np.save(model.parent / f"input{index}.npy", tensor)
        np.savez(model.parent / "expected.npz", **outputs)
        self._describe(
            model, inputs=list(inputs), error=error, steps=steps, biases=biases, options=list(options), about=str(about)
        )

    def expect_refusal(self, model: Path, message: str) -> None:
        self._describe(model, refusal=message)

    def expect_objects(self, model: Path, image: str, objects: list[dict[str, Any]], **limits: float) -> None:
        """`anyfer detect` must find them with no options. The limits are `pixels`, `score` and the threshold `conf`.

        `median_pixels` may limit the median box too. An object's "ties" are boxes that may stand in its place.
        """
        self._describe(model, image=image, objects=objects, **limits)

    @staticmethod
    def _describe(model: Path, **facts: object) -> None:
        path = model.parent / "case.json"
        earlier = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps({**earlier, "model": model.name, **facts}))


def check_tensors(folder: Path, case: dict[str, Any], device: list[str], scratch: Path) -> tuple[str, float]:
    inputs = [word for i, name in enumerate(case["inputs"]) for word in ("-i", f"{name}={folder}/input{i}.npy")]
    result = anyfer("run", folder / case["model"], *inputs, *case["options"], *device, "-o", scratch / "found.npz")
    if result.returncode != 0:
        return result.stderr.strip() or f"exit code {result.returncode}", 0
    found, expected, worst = np.load(scratch / "found.npz"), np.load(folder / "expected.npz"), 0.0
    if sorted(found) != sorted(expected):
        return f"the outputs are {sorted(found)}, not {sorted(expected)}", 0
    biases = case.get("biases") or {}
    for name in expected:
        ours, theirs = found[name], expected[name]
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{name} is {ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}", 0
        if theirs.dtype.kind == "f":
            worst = max(worst, error := relative_error(ours, theirs))
            if not error <= case["error"]:
                return f"{name} has a relative error of {error:.2g}, above {case['error']:.2g}", error
        elif (distance := np.abs(ours.astype(np.int64) - theirs).max(initial=0)) > case["steps"]:
            return f"{name} is off by {distance}", 0
        elif name in biases and abs(bias := np.mean(ours.astype(np.int64) - theirs)) > biases[name]:
            return f"{name} is off by {bias:.2g} on average", 0
    return "", worst


def check_objects(folder: Path, case: dict[str, Any], device: list[str]) -> str:
    photo = folder / case["image"] if (folder / case["image"]).exists() else CORPUS / case["image"]
    result = anyfer("detect", "-m", folder / case["model"], photo, "--json", *device)
    if result.returncode != 0:
        return result.stderr.strip()

    def distance(a: dict[str, Any], b: dict[str, Any]) -> float:
        is_alike = all(a[key] == b[key] for key in ("name", "class") if key in a and key in b)
        if not is_alike or abs(a["score"] - b["score"]) > case["score"]:
            return math.inf
        firsts, seconds = (np.array([one["xyxy"], *one.get("ties", [])]) for one in (a, b))
        return float(np.abs(firsts[:, None] - seconds).max(-1).min())

    found, distances = json.loads(result.stdout)["detections"], []
    for some, others in ((found, case["objects"]), (case["objects"], found)):
        for one in some:
            if one["score"] > case["conf"] + case["score"]:
                distances.append(min((distance(one, other) for other in others), default=math.inf))
                if distances[-1] > case["pixels"]:
                    return f"{one} is not among {others[:8]}"
    if not distances:
        return "there are no objects to compare"
    median = np.median(distances)
    return f"the median box is {median:.1f} pixels off" if median > case.get("median_pixels", math.inf) else ""


def check(folder: Path, device: list[str], scratch: Path) -> tuple[str, float]:
    """What is wrong with anyfer's answers, if anything, and their largest relative error."""
    case = json.loads((folder / "case.json").read_text())
    if "refusal" in case:
        result = anyfer("inspect", folder / case["model"], *device)
        is_right = result.returncode == 1 and case["refusal"] in result.stderr
        return "" if is_right else f"expected {case['refusal']!r}, but got {result.stderr!r}", 0
    problem, error = check_tensors(folder, case, device, scratch) if "inputs" in case else ("", 0)
    if not problem and "objects" in case:
        problem = check_objects(folder, case, device)
    return f"{problem} {case.get('about', '')}" if problem else "", error


def time_with_twin(folder: Path, device: str, seconds: float) -> tuple[float, float]:
    """The best of three median latencies in milliseconds, of the model and of its twin, taken in turns."""

    def latency(name: str) -> float:
        result = anyfer("bench", folder / name, "-d", device, "-t", seconds, "--json")
        return float(json.loads(result.stdout)["latency_ms"]["median"])

    model = json.loads((folder / "case.json").read_text())["model"]
    own, twin = zip(*((latency(model), latency("twin.onnx")) for _ in range(3)), strict=True)
    return min(own), min(twin)
