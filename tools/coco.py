"""Score detection and poses on labelled COCO pictures, beside a peer with reference decoding"""

import argparse
import ast
import contextlib
import io
import json
import subprocess
import sys
import zipfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import openvino
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tercel
from tools import ROOT, SHARED_DATA
from tools.bench.description import describe
from tools.bench.runtimes import RUNTIMES as LOADERS

Array = NDArray[Any]
Found = list[dict[str, Any]]  # in the format of COCO's results, without the picture's id
# Quantized models round differently in each runtime, so a second peer shows how far apart sound ones are. Tercel with
# the reference decoding shows the share of the preprocessing and the decoding.
RUNTIMES = {
    ".tflite": ["litert", "litert-reference", "tercel"],
    ".onnx": ["onnxruntime", "tercel"],
    ".xml": ["openvino", "openvino-reference", "tercel"],
}
THRESHOLD, IOU = 0.01, 0.65


def box_result(category: int, score: float, x0: float, y0: float, x1: float, y1: float) -> dict[str, Any]:
    return {"category_id": category, "score": float(score), "bbox": [float(n) for n in (x0, y0, x1 - x0, y1 - y0)]}


def pose_result(score: float, points: Any) -> dict[str, Any]:
    return {"category_id": 1, "score": float(score), "keypoints": np.ravel(points).astype(float).tolist()}


@cache
def loaded(peer: str, path: Path) -> Callable[[Array], list[Array]]:
    model = describe(path)
    port = model.inputs[0]
    feed = np.zeros([length or 1 for length in port.shape], port.dtype)
    if peer.startswith("openvino"):  # the benchmark's loader takes its input only once
        settings = {"INFERENCE_PRECISION_HINT": "f32", "LP_TRANSFORMS_MODE": peer == "openvino"}
        compiled = openvino.Core().compile_model(path, "CPU", settings)
        return lambda picture: list(compiled(picture[None].astype(port.dtype)).to_tuple())
    run_once = LOADERS[peer].load(model, {port.name: feed}, 1)

    def outputs(picture: Array) -> list[Array]:
        feed[...] = picture
        return run_once()

    return outputs


def letterboxed(bgr: Array, width: int, height: int, pad: int, *, centred: bool = False) -> tuple[Array, float, Array]:
    """The input, the factor that it was scaled by, and where its top left corner is."""
    scale = min(width / bgr.shape[1], height / bgr.shape[0])
    small = cv2.resize(bgr, (round(bgr.shape[1] * scale), round(bgr.shape[0] * scale)))
    left, top = ((width - small.shape[1]) // 2, (height - small.shape[0]) // 2) if centred else (0, 0)
    padded = np.full((height, width, 3), pad, np.uint8)
    padded[top : top + small.shape[0], left : left + small.shape[1]] = small
    return padded, scale, np.array([left, top])


def reference_ssd(peer: str, path: Path, bgr: Array, categories: list[int]) -> Found:
    boxes, classes, scores, count = loaded(peer, path)(cv2.resize(bgr, (300, 300))[..., ::-1])
    corners = boxes[0].clip(0, 1)[:, [1, 0, 3, 2]] * np.tile(bgr.shape[1::-1], 2)
    return [box_result(categories[int(classes[0, i])], scores[0, i], *corners[i]) for i in range(int(count[0]))]


def reference_yolox(peer: str, path: Path, bgr: Array, categories: list[int]) -> Found:
    pixels, scale, _ = letterboxed(bgr, 416, 416, 114)
    rows = loaded(peer, path)(pixels.transpose(2, 0, 1))[0][0]
    cells = np.array([(x, y, stride) for stride in (8, 16, 32) for y, x in np.ndindex(416 // stride, 416 // stride)])
    centres, sizes = (rows[:, :2] + cells[:, :2]) * cells[:, 2:] / scale, np.exp(rows[:, 2:4]) * cells[:, 2:] / scale
    ids, scores = rows[:, 5:].argmax(1), rows[:, 4] * rows[:, 5:].max(1)
    kept = cv2.dnn.NMSBoxesBatched(
        np.hstack([centres - sizes / 2, sizes]).tolist(), scores.tolist(), ids.tolist(), THRESHOLD, IOU
    )
    corners = np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, np.tile(bgr.shape[1::-1], 2))
    return [box_result(categories[ids[i]], scores[i], *corners[i]) for i in kept[:100]]


def reference_movenet(peer: str, path: Path, bgr: Array) -> Found:
    pixels, scale, corner = letterboxed(bgr, 192, 192, 0, centred=True)
    points = loaded(peer, path)(pixels[..., ::-1])[0][0, 0]
    return [pose_result(points[:, 2].mean(), np.hstack([(points[:, 1::-1] * 192 - corner) / scale, points[:, 2:]]))]


@cache
def model_zoo_decoder() -> Any:
    """Open Model Zoo's own grouping. Its package no longer imports with today's OpenVINO, so only the class is run."""
    folder = ROOT / "build" / "coco"
    if not list(folder.glob("*.whl")):
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, "openvino-model-api==0.1.0"],
            check=True,
        )
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        module = ast.parse(wheel.read("openvino/model_api/models/open_pose.py"))
    module.body = [item for item in module.body if isinstance(item, ast.ClassDef) and item.name == "OpenPoseDecoder"]
    names: dict[str, Any] = {"np": np, "clip": np.clip}
    exec(compile(module, "open_pose.py", "exec"), names)
    return names["OpenPoseDecoder"]()


def reference_openpose(peer: str, path: Path, bgr: Array) -> Found:
    pixels, scale, _ = letterboxed(bgr, 456, 256, 0)
    fields, heatmaps = loaded(peer, path)(pixels.transpose(2, 0, 1))
    pooled = np.stack([cv2.dilate(heat, np.ones((3, 3), np.uint8)) for heat in heatmaps[0].astype(np.float32)])
    poses, scores = model_zoo_decoder()(heatmaps, heatmaps * (heatmaps == pooled), fields)
    return [pose_result(score, pose * [8 / scale, 8 / scale, 1]) for pose, score in zip(poses, scores, strict=True)]


def average_precision(labels: Any, pictures: Path, kind: str, find: Callable[[Path], Found]) -> float:
    found = [
        {**one, "image_id": key} for key, entry in labels.imgs.items() for one in find(pictures / entry["file_name"])
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = COCOeval(labels, labels.loadRes(found), kind)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * float(evaluation.stats[0])


def from_file(decode: Callable[[Any], Found], file: Path) -> Found:
    return decode(cv2.imread(str(file)))


def read_annotations(path: Path) -> Any:
    labels = COCO()
    labels.dataset = {"info": {}, **json.loads(path.read_text())}
    with contextlib.redirect_stdout(io.StringIO()):
        labels.createIndex()
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev coco", description=__doc__)
    parser.add_argument("coco", type=Path, help="a folder with annotations/ and val2017/, as COCO has them")
    parser.add_argument("--split", default="val2017")
    parser.add_argument("--data", type=Path, default=SHARED_DATA, help="the folder with models/")
    options = parser.parse_args()
    objects, people = (
        read_annotations(options.coco / f"annotations/{name}_{options.split}.json")
        for name in ("instances", "person_keypoints")
    )

    def report(path: Path, kind: str, ours: Callable[[tercel.Image], Found], theirs: Callable[..., Found]) -> None:
        score = partial(average_precision, objects if kind == "bbox" else people, options.coco / options.split, kind)
        line = f"{path.name}: AP {score(lambda file: ours(tercel.Image.open(file))):.2f}; with the reference decoding:"
        for runtime in RUNTIMES[path.suffix]:
            decode = partial(theirs, runtime, path)
            line += f" {runtime} {score(partial(from_file, decode)):.2f}"
        print(line, flush=True)

    def report_boxes(name: str, decoder: str, categories: list[int], reference: Callable[..., Found]) -> None:
        path = options.data / "models" / name
        detect = tercel.Detector(path, decoder, threshold=THRESHOLD, iou=IOU)
        report(
            path,
            "bbox",
            lambda image: [box_result(categories[one.id], one.score, *one.box) for one in detect(image)],
            partial(reference, categories=categories),
        )

    def report_poses(name: str, reference: Callable[..., Found]) -> None:
        path = options.data / "models" / name
        estimate = tercel.PoseEstimator(path, threshold=0)
        report(
            path,
            "keypoints",
            lambda image: [pose_result(one.score, one.keypoints) for one in estimate(image)],
            reference,
        )

    report_boxes("coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite", "ssd", list(range(1, 91)), reference_ssd)
    report_boxes("yolox_nano.onnx", "yolox", sorted(objects.cats), reference_yolox)
    report_poses("movenet_single_pose_lightning_ptq.tflite", reference_movenet)
    report_poses("human-pose-estimation-0001-int8.xml", reference_openpose)


if __name__ == "__main__":
    main()
