"""Builds the fuzzers of tests/fuzz with sanitizers, runs each, and lists the kinds of fault that they find."""

import argparse
import math
import os
import re
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import ROOT
from tools.fuzz.seeds import LARGEST

FUZZERS = ("onnx", "tflite", "openvino", "picture", "npy")
BUILD = ROOT / "build" / "fuzz"
CORPUS = BUILD / "corpus"
FAULTS = BUILD / "faults"
SEED_TESTS = ("tests/formats", "tests/image", "tests/cli")
LIMITS = ("-timeout=10", "-rss_limit_mb=2048", "-detect_leaks=0")  # leaks are still found, at exit


def build(names: list[str]) -> None:
    if not (BUILD / "build.ninja").exists():
        options = ["-GNinja", "-DTERCEL_FUZZ=ON", "-DTERCEL_VARIANTS=portable"]
        subprocess.run(["cmake", "-S", ROOT, "-B", BUILD, *options], check=True)
    subprocess.run(["cmake", "--build", BUILD, "--target", *(f"fuzz_{name}" for name in names)], check=True)


def collect_seeds(tests: list[str]) -> None:
    """A test that fails has still left its files."""
    plugin = ["-p", "tools.fuzz.seeds", f"--corpus={CORPUS}"]
    subprocess.run([sys.executable, "-m", "pytest", "-q", "--tb=no", "-rN", *plugin, *tests], cwd=ROOT, check=False)


def call(name: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    with TemporaryDirectory() as scratch:  # A fuzzer that crashes cannot tidy up.
        return subprocess.run(
            [BUILD / "tests" / "fuzz" / f"fuzz_{name}", *LIMITS, *arguments],
            env={**os.environ, "TMPDIR": scratch, "UBSAN_OPTIONS": "print_stacktrace=1"},
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def fuzz(name: str, seconds: float) -> None:
    """Goes on past faults until it has had `seconds` of CPU time, however busy the machine is."""
    start = cpu_seconds()
    inputs, edges = 0, 0
    while (left := seconds - (cpu_seconds() - start)) > 0:
        persist = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1"]
        options = [f"-max_total_time={math.ceil(left)}", f"-max_len={LARGEST}", f"-artifact_prefix={FAULTS / name}/"]
        log = call(name, *persist, *options, CORPUS / name).stderr
        progress = re.findall(r"^#(\d+): cov: (\d+)", log, re.MULTILINE)
        if not progress:
            sys.exit(f"fuzz_{name} did not start:\n{log}")
        inputs, edges = inputs + int(progress[-1][0]), int(progress[-1][1])
    print(f"{name}: {inputs} inputs in {cpu_seconds() - start:.0f} s of CPU time reached {edges} edges", flush=True)


def kind_of(log: str) -> str:
    """What happened, and the innermost line of Tercel on the stack."""
    what = re.search(r"runtime error: (\D*)|ERROR: \w+: ([\w-]+)", log)
    where = re.search(rf"^ +#\d+ .* {re.escape(str(ROOT))}/(src/\S+?:\d+)", log, re.MULTILINE)
    return f"{where[1] if where else 'unknown place'}: {(what[1] or what[2] or '').strip() if what else 'failure'}"


def report_faults(name: str) -> int:
    """Keeps the smallest file of each kind, with its log, and deletes those that pass now."""
    kinds = set()
    for log in (FAULTS / name).glob("*.log"):
        log.unlink()
    for path in sorted((FAULTS / name).iterdir(), key=lambda path: path.stat().st_size):
        result = call(name, path)
        kind = kind_of(result.stderr)
        if result.returncode == 0 or kind in kinds:
            path.unlink()
            continue
        kinds.add(kind)
        path.with_suffix(".log").write_text(result.stderr)
        print(f"{kind}\n    {os.path.relpath(path)}", flush=True)
    print(f"{name}: {len(kinds)} kinds of fault", flush=True)
    return len(kinds)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz", description=__doc__)
    parser.add_argument("fuzzers", nargs="*", metavar="FUZZER", help=f"of {', '.join(FUZZERS)} (default: all)")
    parser.add_argument("--seconds", type=float, default=600, help="of CPU time for each; 0 only retries known faults")
    parser.add_argument("--seed", action="append", metavar="TESTS", help="add the files of these tests to the corpus")
    arguments = parser.parse_args()
    names = arguments.fuzzers or list(FUZZERS)
    if unknown := set(names) - set(FUZZERS):
        parser.error(f"there is no fuzzer {min(unknown)}")
    try:
        build(names)
    except subprocess.CalledProcessError:
        return 1
    if arguments.seed or not CORPUS.exists():
        collect_seeds(arguments.seed or list(SEED_TESTS))
    faults = 0
    for name in names:
        if not (CORPUS / name).is_dir():
            sys.exit(f"There are no seeds for {name}; give --seed with tests that use such files.")
        (FAULTS / name).mkdir(parents=True, exist_ok=True)
        if arguments.seconds > 0:
            fuzz(name, arguments.seconds)
        faults += report_faults(name)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
