"""Builds the fuzzers of tests/fuzz with sanitizers, runs each, and lists the kinds of fault that they find."""

import argparse
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from tools import ROOT
from tools.fuzz.seeds import LARGEST

FUZZERS = ("onnx", "tflite", "openvino", "native", "script", "picture", "npy")
BUILD = ROOT / "build" / "fuzz"
CORPUS = BUILD / "corpus"
FAULTS = BUILD / "faults"
SEED_TESTS = ("tests/formats", "tests/image", "tests/cli", "tests/quantize")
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


@contextmanager
def running(name: str, arguments: list[str], log: Path) -> Iterator[subprocess.Popen[bytes]]:
    """A fuzzer, in a process group of its own, all of which is ended afterwards."""
    with TemporaryDirectory() as scratch, log.open("wb") as output:  # A fuzzer that crashes cannot tidy up.
        process = subprocess.Popen(
            [BUILD / "tests" / "fuzz" / f"fuzz_{name}", *LIMITS, *arguments],
            env={**os.environ, "TMPDIR": scratch, "UBSAN_OPTIONS": "print_stacktrace=1"},
            stdout=output,
            stderr=output,
            preexec_fn=os.setpgrp,
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def cpu_seconds(group: int) -> float:
    """Of the group's processes, and of the children that they have waited for."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_bytes().rpartition(b")")[2].split()
            ticks += sum(map(int, fields[11:15])) if int(fields[2]) == group else 0
    return ticks / os.sysconf("SC_CLK_TCK")


def fuzz(name: str, seconds: float) -> None:
    """Goes on past faults until it has had `seconds` of CPU time after reading its corpus, however busy the machine."""
    persist = ["-fork=1", "-ignore_crashes=1", "-ignore_timeouts=1", "-ignore_ooms=1"]
    options = [f"-max_len={LARGEST}", "-entropic_scale_per_exec_time=1", f"-artifact_prefix={FAULTS / name}/"]
    log = BUILD / f"{name}.log"
    with running(name, [*persist, *options, str(CORPUS / name)], log) as process:

        def wait_until(condition: Callable[[], bool]) -> None:
            while not condition():
                if process.poll() is not None:
                    sys.exit(f"fuzz_{name} stopped; see {log}")
                time.sleep(1)

        wait_until(lambda: b"starting to fuzz" in log.read_bytes())
        start = cpu_seconds(process.pid)
        wait_until(lambda: cpu_seconds(process.pid) - start >= seconds)
        spent = cpu_seconds(process.pid) - start
    inputs, edges = [(0, 0), *re.findall(r"^#(\d+): cov: (\d+)", log.read_text(errors="replace"), re.MULTILINE)][-1]
    print(f"{name}: at least {inputs} inputs in {spent:.0f} s of CPU time reached {edges} edges", flush=True)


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
        log = path.with_suffix(".log")
        with running(name, [str(path)], log) as process:
            passed = process.wait() == 0
        kind = kind_of(log.read_text(errors="replace"))
        if passed or kind in kinds:
            path.unlink()
            log.unlink()
            continue
        kinds.add(kind)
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
