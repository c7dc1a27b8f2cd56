"""Classifies a photograph of a cat with a pretrained ResNet-18."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys

from tools.demo import assets

# ImageNet's statistics, in pixel units, and the centre crop that the model was evaluated with.
PREPROCESSING = ["--mean", "123.675,116.28,103.53", "--std", "58.395,57.12,57.375", "--resize", "crop"]


def main() -> int:
    argparse.ArgumentParser(prog="./dev demo", description=__doc__).parse_args()
    try:
        model, picture, labels = map(os.path.relpath, (assets.model(), assets.picture(), assets.labels()))
    except assets.DownloadError as error:
        sys.exit(str(error))
    command = ["tercel", "run", model, picture, "--labels", labels, *PREPROCESSING]
    print(f"{assets.CREDITS}\n\n$ {shlex.join(command)}", flush=True)
    if not shutil.which("tercel"):
        sys.exit("There is no tercel command on the PATH. ./dev demo builds one.")
    return subprocess.run(command, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
