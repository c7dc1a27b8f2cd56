"""Time frames and JPEG files to inputs and results, beside OpenCV"""

import argparse
import itertools
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np
from onnx import TensorProto, helper

import tercel
from tools import ROOT, SHARED_DATA
from tools.bench.description import describe
from tools.bench.runtimes import PEERS
from tools.frames import opencv
from tools.frames.opencv import Pixels

FRAME_SIZE = 2160, 1620
MODELS = {
    "birds": ("mobilenet_v2_1.0_224_inat_bird_quant.tflite", "parrot.jpg"),
    "ssd": ("coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite", "cat_720p.jpg"),
}
TURNS = 4

# Runs for about so many seconds, and gives the time of each run.
Contestant = Callable[[float], list[float]]


def repeating(work: Callable[[], object]) -> Contestant:
    def take_turn(seconds: float) -> list[float]:
        times: list[float] = []
        while sum(times) < seconds:
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
        return times

    return take_turn


def medians(contestants: Mapping[str, Contestant], seconds: float) -> dict[str, float]:
    """In milliseconds. The contestants take turns, after one to warm up."""
    for contestant in contestants.values():
        contestant(0.01)
    turns = [{name: contestant(seconds / TURNS) for name, contestant in contestants.items()} for _ in range(TURNS)]
    return {name: 1000 * statistics.median(time for turn in turns for time in turn[name]) for name in contestants}


def pool_of(frame: Pixels) -> Callable[[], Pixels]:
    """Several copies in turn, as a camera has, so that the frame is not in the cache."""
    return itertools.cycle([frame.copy() for _ in range(4)]).__next__


def photograph(data: Path, name: str) -> Pixels:
    return cv2.resize(
        tercel.Image.open(data / "images" / name).to_numpy("bgr"), FRAME_SIZE, interpolation=cv2.INTER_CUBIC
    )


def identity(size: tuple[int, int], threads: int) -> tercel.Model:
    x, y = (helper.make_tensor_value_info(name, TensorProto.UINT8, [1, size[1], size[0], 3]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "identity", [x], [y])
    return tercel.load(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString(), threads=threads
    )


def time_input(frame: Pixels, form: str, size: tuple[int, int], interpolation: str, options: argparse.Namespace) -> str:
    model, preprocess = identity(size, options.threads), tercel.Preprocess(interpolation=interpolation)
    frames = pool_of(frame)
    ways: dict[str, Callable[[Pixels], Any]] = {
        "tercel": lambda frame: tercel.Image(frame, form).to_input(model, preprocess)
    }
    if interpolation in opencv.INTERPOLATIONS:
        ways["opencv"] = opencv.to_rgb(form, size, interpolation)
        if form == "nv12":
            ways["planes"] = opencv.planes_first(size, interpolation)
    times = medians(
        {name: repeating(partial(lambda way: way(frames()), way)) for name, way in ways.items()}, options.seconds
    )
    line = f"{form:11} {interpolation:10} {size[0]}x{size[1]}  {times['tercel']:6.2f} ms"
    for name in list(ways)[1:]:
        apart = np.abs(ways["tercel"](frame)[0].astype(int) - ways[name](frame)).max()
        line += f"  {name} {times[name]:6.2f} ms, {times[name] / times['tercel']:4.1f}x, {apart} levels apart"
    return line


def time_inputs(options: argparse.Namespace) -> None:
    bgr = photograph(options.data, "parrot.jpg")
    for size, form, how in itertools.product(
        [(224, 224), (640, 480)], opencv.TO_RGB, ["bilinear", "area", "antialias"]
    ):
        print(time_input(opencv.as_frame(bgr, form), form, size, how, options), flush=True)


def build_timer(folder: Path) -> Path:
    library = Path(tercel.__file__).with_name("tercel").resolve().parent
    compiler = [os.environ.get("CXX", "c++"), "-std=c++20", "-O1", f"-I{ROOT / 'include'}"]
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-ltercel"]
    subprocess.run(
        [*compiler, str(Path(__file__).with_name("timing.cc")), *linking, "-o", str(folder / "timing")], check=True
    )
    return folder / "timing"


@contextmanager
def from_cpp(command: list[str], expected: int) -> Iterator[Contestant]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def take_turn(seconds: float) -> list[float]:
            assert process.stdin and process.stdout
            print(seconds, file=process.stdin, flush=True)
            runs = [run.split(":") for run in process.stdout.readline().split()]
            if {int(best) for best, _ in runs} != {expected}:
                raise SystemExit("the C++ program did not give the answer that Python did")
            return [float(took) for _, took in runs]

        yield take_turn


def time_model(name: str, timer: Path, options: argparse.Namespace) -> None:
    path, picture = options.data / "models" / MODELS[name][0], options.data / "images" / MODELS[name][1]
    model, description = tercel.load(path, threads=options.threads), describe(path)
    task: tercel.Task[Any] = tercel.Task(model)
    size = (model.inputs[0].shape[2] or 0, model.inputs[0].shape[1] or 0)
    bgr = photograph(options.data, picture.name)
    feed = {description.inputs[0].name: opencv.to_rgb("bgr", size, "bilinear")(bgr)[None]}
    peers = {
        peer: PEERS[peer].load(description, feed, options.threads)
        for peer in options.peers
        if name == "birds" or peer != "openvino"
    }
    alone = medians({peer: repeating(run) for peer, run in peers.items()}, options.seconds)
    peer = min(alone, key=alone.__getitem__)

    def compare(
        title: str, form: str, file: Path, image: Callable[[], tercel.Image], pixels: Callable[[], Pixels]
    ) -> None:
        convert = opencv.to_rgb("bgr" if form == "jpeg" else form, size, "bilinear")
        with from_cpp([str(timer), str(path), str(options.threads), form, str(file)], task(image())[0].id) as cpp:
            theirs = repeating(lambda: (convert(pixels()), peers[peer]()))
            times = medians({"Python": repeating(lambda: task(image())), "C++": cpp, peer: theirs}, options.seconds)
        ours = "  ".join(
            f"{front} {times[front]:5.2f} ms, {times[peer] / times[front]:.1f}x" for front in ("Python", "C++")
        )
        print(f"{name:6} {title:16} OpenCV and {peer} {times[peer]:5.2f} ms  {ours}", flush=True)

    for form in opencv.TO_RGB:
        frames = pool_of(opencv.as_frame(bgr, form))
        np.save(timer.with_name("frame.npy"), frames())
        compare(
            form,
            form,
            timer.with_name("frame.npy"),
            partial(lambda frames, form: tercel.Image(frames(), form), frames, form),
            frames,
        )
    cv2.imwrite(str(timer.with_name("frame.jpg")), bgr)
    for file in (timer.with_name("frame.jpg"), picture):
        opened = tercel.Image.open(file)
        reading = opencv.read_reduced(str(file), (opened.width, opened.height), size)
        compare(f"JPEG {opened.width}x{opened.height}", "jpeg", file, partial(tercel.Image.open, file), reading)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev frames", description=__doc__)
    parser.add_argument("what", choices=["inputs", "results"], help="frame to input, or frame and JPEG to result")
    parser.add_argument("--data", type=Path, default=SHARED_DATA, help="the folder with models/ and images/")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure")
    parser.add_argument("--peers", nargs="+", default=["litert", "openvino"], choices=list(PEERS))
    options = parser.parse_args()
    cv2.setNumThreads(options.threads)
    if options.what == "inputs":
        time_inputs(options)
        return
    with TemporaryDirectory() as folder:
        timer = build_timer(Path(folder))
        for name in MODELS:
            time_model(name, timer, options)


if __name__ == "__main__":
    main()
