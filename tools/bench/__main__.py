"""Times Tercel beside other runtimes, each in its own process and taking turns, and checks the answers.

Speedup is a peer's median over Tercel's; differences under 10% are noise. The share of peak is of the least time.
The exit status is 1 if Tercel fails or disagrees with the peers.
"""

import argparse
import json
import math
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tools import DEMO_PICTURE, MODELS_FOLDER, SHARED_DATA, written_whole
from tools.bench import report
from tools.bench.chart import draw_chart
from tools.bench.contest import Result, compete
from tools.bench.description import READERS, describe
from tools.bench.inputs import Shape, make_inputs
from tools.bench.peak import Peak, count_work, measure_peak
from tools.bench.runtimes import RUNTIMES
from tools.bench.start import measure_start
from tools.bench.worker import WorkerError, isolated

TIMED = [name for name, runtime in RUNTIMES.items() if runtime.timed]


def _file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text}")
    return Path(text)


def _positive(convert: type[int] | type[float]) -> Callable[[str], float]:
    def positive(text: str) -> float:
        if not 0 < convert(text) < math.inf:
            raise ValueError(text)
        return convert(text)

    return positive


def _runtimes(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in TIMED]:
        raise argparse.ArgumentTypeError(f"no runtime named {', '.join(unknown)}: choose from {', '.join(TIMED)}")
    return names


def _shape(text: str) -> tuple[str, Shape]:
    if not (match := re.fullmatch(r"(.+)=([1-9]\d*(?:x[1-9]\d*)*)", text)):
        raise argparse.ArgumentTypeError(f"expected NAME=1x3x224x224, not {text}")
    return match[1], tuple(map(int, match[2].split("x")))


def _parser() -> argparse.ArgumentParser:
    pictures = (path for path in (SHARED_DATA / "images" / "parrot.jpg", DEMO_PICTURE) if path.exists())
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=_file, metavar="MODEL", help="default: ../shared/data/models and build/models")
    add("--threads", type=_positive(int), default=1, metavar="N", help="default: 1")
    add("--seconds", type=_positive(float), default=2, metavar="S", help="for each runtime and model (default: 2)")
    add("--runtimes", type=_runtimes, default=TIMED, metavar="A,B", help=f"default: {','.join(TIMED)}")
    add("--shape", type=_shape, action="append", default=[], metavar="NAME=1x3x224x224", help="may be repeated")
    add("--picture", type=_file, default=next(pictures, None), metavar="FILE", help="for image-shaped inputs")
    add("--precision", choices=("fp32", "bf16"), default="fp32", help="for Tercel and OpenVINO (default: fp32)")
    add("--avx2", action="store_true", help="hold Tercel and OpenVINO to AVX2, and time only those")
    add("--start", action="store_true", help="also measure from the file to a first result, in new processes")
    add("--chart", type=Path, metavar="FILE.svg", help="also draw the speedups there")
    add("--json", type=Path, metavar="FILE", help="also write the results there")
    return parser


def _benchmark(path: Path, options: argparse.Namespace, peak: Peak | None) -> report.Record:
    try:
        model = replace(describe(path), precision=options.precision)
        inputs = make_inputs(model, options.picture, dict(options.shape))
    except Exception as error:  # Each format's reader has exception types of its own.
        return report.model_record(path, {}, {"tercel": Result("failed", f"no input made: {error}")}, None, None)
    results = compete(model, inputs, options.runtimes, options.threads, options.seconds)
    work = None
    if peak:
        with suppress(WorkerError):  # The count is unknown for a model that Tercel cannot read.
            work = isolated(count_work, model, inputs)
    least_seconds = work.least_seconds(peak, options.threads) if work and peak else None
    start = measure_start(model, inputs, options.runtimes, options.threads) if options.start else {}
    record = report.model_record(path, inputs, results, work, least_seconds)
    return record | {"quantized": model.quantized, "start": start}


def main() -> int:
    parser = _parser()
    options = parser.parse_args()
    found = (path for folder in (SHARED_DATA / "models", MODELS_FOLDER) for path in sorted(folder.glob("*")))
    paths = options.models or [path for path in found if path.suffix in READERS]
    if not paths:
        parser.error("no models: name some files, or run ./dev models first")

    if options.avx2:
        os.environ |= {"TERCEL_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
        options.runtimes = ["tercel", "openvino"]

    peak = None
    try:
        peak = isolated(measure_peak)
    except WorkerError as error:
        print(f"The peak was not measured: {error.message}", file=sys.stderr)
    setting = report.setting_record(options.runtimes, options.threads, options.picture, peak)
    print(report.format_setting(setting), flush=True)
    records = []
    for path in paths:
        records.append(_benchmark(path, options, peak))
        print(f"\n{report.format_model(records[-1])}", flush=True)
    print(f"\n{report.format_summary(records)}")
    if options.chart:
        with written_whole(options.chart) as draft:
            draft.write_text(draw_chart(setting, records))
    if options.json:
        with written_whole(options.json) as draft:
            draft.write_text(json.dumps({**setting, "models": records}, indent=2) + "\n")

    if unused := [name for name, _ in options.shape if not any(name in record["inputs"] for record in records)]:
        parser.error(f"--shape had no effect: no model has an input named {', '.join(unused)}")
    passing = {"agrees", "unchecked"} if options.models else {"agrees", "unchecked", "unsupported"}
    ours = [record["runtimes"]["tercel"] for record in records if "tercel" in record["runtimes"]]
    return 0 if all(row["status"] in passing for row in ours) else 1


if __name__ == "__main__":
    sys.exit(main())
