"""Runs a detector on every frame of a 2160x1620 camera at 20 frames a second, and accounts for each frame:

python watch.py aravis://127.0.0.1 coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite 300

Without a camera, try aravis://Fake_1, or start `arv-fake-gv-camera-0.8 -i 127.0.0.1`.
"""

import argparse
import mmap
import sys
import time
from pathlib import Path

import tercel

FEATURES = {"Width": 2160, "Height": 1620, "AcquisitionFrameRate": 20}


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def watch(source: str, path: str, seconds: float) -> tercel.CameraStats:
    model = tercel.load(path)
    model.warmup()  # before the camera starts, so that the first frame is as quick as any
    detector = tercel.Detector(model)
    end = time.monotonic() + seconds
    with tercel.Camera(
        source, strategy="all", features=FEATURES, on_event=lambda event: print(event.message)
    ) as camera:
        for frame, detections in tercel.stream(camera, detector):
            if frame.number % 200 == 0:
                age = (time.monotonic_ns() - frame.monotonic_ns) / 1e6
                print(f"frame {frame.number}: {len(detections)} found, {age:.0f} ms old, {resident_megabytes():.1f} MB")
            if time.monotonic() >= end:
                break
        return camera.stats


def main() -> None:
    parser = argparse.ArgumentParser(description="Runs a detector on every frame of a camera.")
    parser.add_argument("source")
    parser.add_argument("model")
    parser.add_argument("seconds", type=float)
    arguments = parser.parse_args()
    try:
        stats = watch(arguments.source, arguments.model, arguments.seconds)
    except tercel.Error as error:
        sys.exit(str(error))
    print(f"{stats.delivered} delivered, {stats.skipped} skipped, {stats.incomplete} incomplete, ", end="")
    print(f"{stats.missing} missing, {stats.reconnects} reconnects")


if __name__ == "__main__":
    main()
