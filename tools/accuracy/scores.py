"""Top-1 and mAP of two models on the same pictures, with a paired 95% interval for the difference."""

import contextlib
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tercel

# The score when each picture counts so many times.
Score = Callable[[NDArray[Any]], float]


def paired(exact: Score, noisy: Score, count: int) -> str:
    """By the bootstrap."""
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 400)
    low, high = np.percentile([exact(weights) - noisy(weights) for weights in draws], [2.5, 97.5])
    before, after = exact(np.ones(count)), noisy(np.ones(count))
    return f"{before:.1f} to {after:.1f} on {count} pictures, a loss of {before - after:.2f} ({low:.2f} to {high:.2f})"


def top1(answers: Sequence[int], truth: Sequence[int]) -> Score:
    return lambda weights: float(100 * np.average(np.equal(answers, truth), weights=weights))


def coco_boxes(coco128: Path, tiny_coco: Path) -> dict[Path, list[dict[str, Any]]]:
    """The labelled objects in the val2017 pictures of both sets, with classes from 0 to 79."""
    listed = json.loads((tiny_coco / "tiny_coco/annotations/instances_val2017.json").read_bytes())
    classes = sorted(category["id"] for category in listed["categories"])
    boxes = {
        tiny_coco / "tiny_coco/val2017" / image["file_name"]: [
            {"category_id": classes.index(one["category_id"]), "bbox": one["bbox"], "iscrowd": one["iscrowd"]}
            for one in listed["annotations"]
            if one["image_id"] == image["id"]
        ]
        for image in listed["images"]
    }
    known = {path.name for path in boxes}
    for labels in sorted((coco128 / "object_detection/labels/val2017").glob("*.txt")):
        path = coco128 / "images/val2017" / f"{labels.stem}.jpg"
        if path.name not in known:
            image = tercel.Image.open(path)
            rows = np.array(labels.read_text().split(), float).reshape(-1, 5) * [1, *[image.width, image.height] * 2]
            boxes[path] = [
                {"category_id": int(c), "bbox": [x - w / 2, y - h / 2, w, h], "iscrowd": 0} for c, x, y, w, h in rows
            ]
    return boxes


def _as_coco(pictures: Sequence[Sequence[dict[str, Any]]]) -> COCO:
    objects = [{**one, "image_id": number} for number, picture in enumerate(pictures) for one in picture]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": number} for number in range(len(pictures))],
        "categories": [{"id": number} for number in range(80)],
        "annotations": [{**one, "id": i + 1, "area": one["bbox"][2] * one["bbox"][3]} for i, one in enumerate(objects)],
    }
    coco.createIndex()
    return coco


def mean_average_precision(
    found: Sequence[Sequence[dict[str, Any]]], truth: Sequence[Sequence[dict[str, Any]]]
) -> Score:
    """COCO's, at overlaps of 0.5 to 0.95. pycocotools matches the boxes, and the rest is done here to take weights."""
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(_as_coco(truth), _as_coco(found), "bbox")
        evaluation.params.areaRng = evaluation.params.areaRng[:1]
        evaluation.evaluate()
    classes = []
    for number in range(80):
        entries = [entry for entry in evaluation.evalImgs if entry and entry["category_id"] == number]
        if entries:
            order = np.argsort(-np.concatenate([entry["dtScores"] for entry in entries]), kind="stable")
            hits, ignored = (
                np.hstack([entry[key] for entry in entries])[:, order] > 0 for key in ("dtMatches", "dtIgnore")
            )
            owners = np.array([entry["image_id"] for entry in entries for _ in entry["dtScores"]], int)[order]
            objects = np.array([entry["image_id"] for entry in entries for skip in entry["gtIgnore"] if not skip], int)
            classes.append((hits & ~ignored, ~ignored, owners, objects))

    def score(weights: NDArray[Any]) -> float:
        precisions = []
        for hits, counted, owners, objects in classes:
            if total := weights[objects].sum():
                right = np.cumsum(hits * weights[owners], 1)
                precision = np.pad(right / np.maximum(np.cumsum(counted * weights[owners], 1), 1), [(0, 0), (0, 1)])
                best = np.maximum.accumulate(precision[:, ::-1], 1)[:, ::-1]
                precisions += [
                    p[np.searchsorted(r / total, np.linspace(0, 1, 101))] for p, r in zip(best, right, strict=True)
                ]
        return float(100 * np.mean(precisions))

    return score
