"""Compares `anyfer eval` with pycocotools on the same detections: all twelve figures, and each class's mAP.

The detections are those of the corpus's three detectors, and seeded random ones with crowds and tied scores.
"""

import argparse
import contextlib
import io
import json
import random
import sys
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from comparing import CORPUS, Json, make_parser, run_anyfer

KEYS = ["mAP50-95", "mAP50", "mAP75", "mAP_small", "mAP_medium", "mAP_large"]
KEYS += ["mAR1", "mAR10", "mAR100", "mAR_small", "mAR_medium", "mAR_large"]
TOLERANCE = 0.001


def evaluate(labels: Path, results: Path) -> COCOeval:
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(labels)
        evaluation = COCOeval(truth, truth.loadRes(str(results)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation


def largest_difference(report: Json, evaluation: COCOeval) -> float:
    """pycocotools has -1 where anyfer has null."""
    pairs = [(-1 if report[key] is None else report[key], evaluation.stats[i]) for i, key in enumerate(KEYS)]
    classes = {row["id"]: row["mAP50-95"] for row in report["classes"]}
    for index, category in enumerate(evaluation.params.catIds):
        pairs.append((classes.get(category, -1), evaluation.eval["precision"][:, :, index, 0, -1].mean()))
    return float(max(abs(ours - theirs) for ours, theirs in pairs))


def write_random_set(folder: Path, seed: int, images: int, most_guesses: int) -> tuple[Path, Path]:
    """Whole numbers make overlaps that equal a threshold, and areas that equal a limit."""
    chance = random.Random(seed)
    labels: list[Json] = []
    results: list[Json] = []
    for image in chance.sample(range(1, images + 1), images):
        for _ in range(chance.randrange(8)):
            box = [chance.randrange(60), chance.randrange(60), *chance.choices([10, 20, 32, 50, 96, 140], k=2)]
            owner = {"image_id": image, "category_id": chance.choice([1, 3, 7])}
            area, is_crowd = box[2] * box[3] * chance.choice([1, 0.6]), int(chance.random() < 0.15)
            labels.append({"id": len(labels) + 1, **owner, "bbox": box, "area": area, "iscrowd": is_crowd})
            for _ in range(chance.choice([0, 1, 1, 2, most_guesses])):
                guess = [value + chance.choice([0, 0, 0, -2, 2, 5, 10]) for value in box]
                results.append({**owner, "bbox": guess, "score": round(chance.random(), 1)})
                owner["category_id"] = chance.choice([owner["category_id"]] * 30 + [1, 9])
    dataset = {
        "images": [{"id": image} for image in range(images, 0, -1)],
        "categories": [{"id": category, "name": f"class {category}"} for category in (7, 1, 3, 9)],
        "annotations": labels,
    }
    paths = folder / "labels.json", folder / "results.json"
    for path, content in zip(paths, (dataset, results), strict=True):
        path.write_text(json.dumps(content, separators=(",", ":")) + "\n")
    return paths


def compare_detector(options: argparse.Namespace, model: str) -> float:
    labels, results = CORPUS / "coco/instances.json", options.work / "results.json"
    (report,) = run_anyfer(options, "eval", "-m", CORPUS / f"models/onnx/{model}.onnx", labels, "-o", results)
    difference = largest_difference(report, evaluate(labels, results))
    print(f"{model}: mAP50 {report['mAP50']:.4f}, mAP50-95 {report['mAP50-95']:.4f}; differs by {difference:.6f}")
    return difference


def main() -> None:
    parser = make_parser(__doc__)
    parser.add_argument("--fixture", type=Path, metavar="FOLDER", help="only write the files of tests/vision/coco")
    options = parser.parse_args()
    if options.fixture:
        stats = evaluate(*write_random_set(options.fixture, seed=1, images=10, most_guesses=6)).stats
        (options.fixture / "pycocotools.json").write_text(json.dumps(dict(zip(KEYS, stats, strict=True))) + "\n")
        return
    options.work.mkdir(parents=True, exist_ok=True)
    differences = []
    for seed in range(30):
        labels, results = write_random_set(options.work, seed, images=5 + seed, most_guesses=5 * seed)
        (report,) = run_anyfer(options, "eval", labels, "--results", results)
        differences.append(largest_difference(report, evaluate(labels, results)))
    print(f"{len(differences)} random data sets differ by at most {max(differences):.6f}")
    differences += [compare_detector(options, model) for model in ("yolov8n", "yolov5n_fp16", "yolox_nano")]
    sys.exit(max(differences) > TOLERANCE)


if __name__ == "__main__":
    main()
