"""Results as plain data, for JSON, and that data as text."""

import math
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from statistics import geometric_mean
from textwrap import shorten
from typing import Any

from tools.bench.contest import Result
from tools.bench.description import Tensors
from tools.bench.peak import Peak, Work
from tools.bench.runtimes import RUNTIMES

Record = dict[str, Any]


def setting_record(runtimes: Iterable[str], threads: int, picture: Path | None, peak: Peak | None) -> Record:
    versions = {}
    for package in (RUNTIMES[name].package for name in runtimes):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    cpu = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": cpu[1] if cpu else platform.machine(),
        "peak": asdict(peak) if peak else None,
        "threads": threads,
        "picture": picture.name if picture else None,
        "versions": versions,
    }


def model_record(
    path: Path, inputs: Tensors, results: Mapping[str, Result], work: Work | None, least_seconds: float | None
) -> Record:
    """`speedup` is a peer's median over Tercel's. A peer with a wrong answer is never the fastest."""
    ours = results.get("tercel", Result())
    rows: dict[str, Record] = {}
    for name, result in results.items():
        rows[name] = {"status": result.status, "detail": result.detail}
        if result.seconds:
            minimum = min(result.seconds)
            rows[name] |= {
                "runs": len(result.seconds),
                "median_ms": result.median * 1e3,
                "minimum_ms": minimum * 1e3,
                "share_of_peak": least_seconds / minimum if least_seconds else None,
                "speedup": result.median / ours.median if ours.seconds and result is not ours else None,
            }
    sound = [name for name, result in results.items() if result is not ours and result.status == "agrees"]
    return {
        "model": str(path),
        "inputs": {name: list(array.shape) for name, array in inputs.items()},
        "work": asdict(work) if work else None,
        "runtimes": rows,
        "fastest_peer": min(sound, key=lambda name: results[name].median, default=None),
    }


def speedup_of(record: Record) -> float | None:
    """Over the fastest peer, where Tercel's answer agrees."""
    rows = record["runtimes"]
    if rows.get("tercel", {}).get("status") != "agrees" or not record["fastest_peer"]:
        return None
    return float(rows[record["fastest_peer"]]["speedup"])


def format_setting(setting: Record) -> str:
    lines = [f"{setting['cpu']}, threads: {setting['threads']}, picture: {setting['picture'] or 'none (noise)'}"]
    if peak := setting["peak"]:
        lines.append(
            f"One core's peak with {peak['isa']}: {peak['fp32']:.0f} GMAC/s in fp32, {peak['int8']:.0f} in int8"
        )
    lines.append(", ".join(f"{package} {version}" for package, version in setting["versions"].items()))
    return "\n".join(lines)


def format_model(record: Record) -> str:
    title = [Path(record["model"]).name, *("x".join(map(str, shape)) for shape in record["inputs"].values())]
    if record["work"]:
        title.append(f"{record['work']['macs'] / 1e9:.3g} GMAC")
    rows = [[name, *_times(row), _speedup(row), _answer(row)] for name, row in record["runtimes"].items()]
    starts = (
        f"  {name} goes from the file to a first result in {start['ms']:.1f} ms, and adds {start['added_mb']:.1f} MB"
        for name, start in record.get("start", {}).items()
    )
    return "\n".join(["  ".join(title), _table(["Runtime", *_TIME_HEADINGS, "Speedup", "Answer"], rows), *starts])


def format_summary(records: Sequence[Record]) -> str:
    rows = []
    for record in records:
        ours, peer = (record["runtimes"].get(name, {}) for name in ("tercel", record["fastest_peer"]))
        against = [record["fastest_peer"] or "-", *_times(peer)[:2], _speedup(peer)]
        faster = [
            name
            for name, row in record["runtimes"].items()
            if row is not ours and row["status"] == "wrong" and row["median_ms"] < peer.get("median_ms", math.inf)
        ]
        note = f" (a faster peer is left out as wrong: {', '.join(faster)})" if faster else ""
        rows.append([Path(record["model"]).name, *_times(ours), *against, ours.get("status", "-") + note])
    headings = ["Tercel on", *_TIME_HEADINGS, "Fastest peer", *_TIME_HEADINGS[:2], "Speedup", "Answer"]
    lines = [_table(headings, rows)]
    for kind, quantized in (("quantized", True), ("float", False)):
        if ratios := [
            ratio for record in records if (ratio := speedup_of(record)) and record["quantized"] == quantized
        ]:
            lines.append(
                f"  {len(ratios)} {kind}: geometric mean {geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x"
            )
    return "\n".join(lines)


_TIME_HEADINGS = ["Median ms", "Least ms", "Of peak"]


def _times(row: Record) -> list[str]:
    formats = {"median_ms": ".3f", "minimum_ms": ".3f", "share_of_peak": ".0%"}
    return [format(row[key], style) if row.get(key) else "-" for key, style in formats.items()]


def _speedup(row: Record) -> str:
    return f"{row['speedup']:.2f}x" if row.get("speedup") else "-"


def _answer(row: Record) -> str:
    detail = re.sub(r"^.*\.cpp:\d+: ", "", row["detail"])  # OpenVINO puts a trace before its reason.
    return shorten(f"{row['status']}: {detail}", 120)


def _table(headings: list[str], rows: list[list[str]]) -> str:
    """The first and the last column are aligned left, the others right."""
    first, *widths, _ = (max(map(len, column)) for column in zip(headings, *rows, strict=True))
    return "\n".join(
        "  ".join(["", row[0].ljust(first), *map(str.rjust, row[1:-1], widths), row[-1]]) for row in (headings, *rows)
    )
