"""Writes the standard networks, with seeded random weights, in float and int8."""

import argparse

from tools import MODELS_FOLDER
from tools.models import PRECISIONS, export
from tools.models.networks import NETWORKS


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NETWORKS)} (default: all)")
    names = parser.parse_args().names or list(NETWORKS)
    if unknown := [name for name in names if name not in NETWORKS]:
        parser.error(f"no network named {', '.join(unknown)}: choose from {', '.join(NETWORKS)}")
    for name in names:
        for precision in PRECISIONS:
            print(export(name, precision, MODELS_FOLDER), flush=True)


if __name__ == "__main__":
    main()
