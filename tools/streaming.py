"""Times a video through a detector: Tercel's stream beside a loop of OpenCV and LiteRT."""

import argparse
import itertools
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import cv2
from ai_edge_litert.interpreter import Interpreter

import tercel
from tools import SHARED_DATA


def with_peers(video: Path, model: Path) -> Iterator[object]:
    interpreter = Interpreter(str(model), num_threads=tercel.thread_count())
    interpreter.allocate_tensors()
    port = interpreter.get_input_details()[0]
    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        small = cv2.resize(frame, (port["shape"][2], port["shape"][1]))
        interpreter.set_tensor(port["index"], cv2.cvtColor(small, cv2.COLOR_BGR2RGB)[None])
        interpreter.invoke()
        yield [interpreter.get_tensor(output["index"]) for output in interpreter.get_output_details()]


def with_loop(video: Path, model: Path) -> Iterator[object]:
    detector = tercel.Detector(tercel.load(model))
    with tercel.Camera(video) as camera:
        for frame in camera:
            yield detector(frame.image)


def with_stream(video: Path, model: Path) -> Iterator[object]:
    yield from tercel.stream(video, tercel.Detector(tercel.load(model)))


def with_command(video: Path, model: Path) -> Iterator[object]:
    with subprocess.Popen(["tercel", "stream", video, model], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as run:
        yield from run.stdout or ()


WAYS: dict[str, Callable[[Path, Path], Iterator[object]]] = {
    "OpenCV and LiteRT": with_peers,
    "Camera and Detector": with_loop,
    "tercel.stream": with_stream,
    "tercel stream": with_command,
}


def rate(results: Iterator[object], frames: int) -> float:
    next(results)
    start = time.perf_counter()
    count = sum(1 for _ in itertools.islice(results, frames))
    return count / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev streaming", description=__doc__)
    parser.add_argument("--video", type=Path, default=SHARED_DATA / "images/bottle-detection.mp4")
    default_model = SHARED_DATA / "models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
    parser.add_argument("--model", type=Path, default=default_model, help="a TFLite detector with a uint8 input")
    parser.add_argument("--frames", type=int, default=150)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rates: dict[str, list[float]] = {name: [] for name in WAYS}
    for _, (name, way) in itertools.product(range(arguments.rounds), WAYS.items()):
        rates[name].append(rate(way(arguments.video, arguments.model), arguments.frames))
    for name, measured in rates.items():
        print(
            f"{name:20} {statistics.median(measured):5.0f} frames a second ({min(measured):.0f} to {max(measured):.0f})"
        )


if __name__ == "__main__":
    main()
