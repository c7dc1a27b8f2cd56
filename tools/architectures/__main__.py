"""Exports architectures from torchvision, timm, Hugging Face and Keras, and checks Tercel against a peer on each."""

import argparse
import sys
from pathlib import Path

from tools import ROOT, written_whole
from tools.architectures import EXPORTERS
from tools.bench import oracle, runtimes
from tools.bench.agreement import Verdict
from tools.bench.description import describe
from tools.bench.inputs import make_inputs


def examine(path: Path, picture: Path | None, *, export_only: bool) -> Verdict:
    if not path.exists():
        with written_whole(path) as draft:
            EXPORTERS[path.name](draft)
    if export_only:
        return Verdict(True, "exported")
    model = describe(path)
    inputs = make_inputs(model, picture)
    return oracle.check(model, inputs, runtimes.run("tercel", model, inputs))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev architectures", description=__doc__)
    parser.add_argument("words", nargs="*", help="take only the files whose names hold one of these")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "architectures", help="where files are kept")
    parser.add_argument("--picture", type=Path, help="the input; seeded noise by default")
    parser.add_argument("--export-only", action="store_true")
    arguments = parser.parse_args()
    names = [name for name in EXPORTERS if any(word in name for word in arguments.words or [""])]
    if not names:
        parser.error(f"nothing matches; there are {', '.join(EXPORTERS)}")
    passed = 0
    for name in names:
        try:
            verdict = examine(arguments.folder / name, arguments.picture, export_only=arguments.export_only)
        except Exception as error:  # Each framework has exception types of its own, and the others should still run.
            verdict = Verdict(False, f"{type(error).__name__}: {error}")
        passed += verdict.agrees
        print(f"{'ok' if verdict.agrees else 'FAILED':7}{name:56}{verdict.detail}", flush=True)
    print(f"{passed} of {len(names)} passed")
    return 0 if passed == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
