"""The `tercel` command, which is a program inside the package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):  # by Python, and the program would inherit that
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("tercel"), ["tercel", *sys.argv[1:]])


if __name__ == "__main__":
    main()
