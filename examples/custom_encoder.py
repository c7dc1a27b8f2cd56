"""Quantizes a custom feature encoder, such as PIPs' BasicEncoder, and checks the result against the float model:

python custom_encoder.py encoder.onnx pictures/ encoder.tercel

The encoder takes pictures in -1..1. `./dev models pips_encoder` writes one, with random weights.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

import tercel

# The model scales pixels itself, and its last layer gets 16 bits.
SCRIPT = """
scaling = normalization([127.5, 127.5, 127.5], [127.5, 127.5, 127.5])
quantization_param(output_layer1, precision_mode=a16_w16)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description="Quantizes an encoder that takes pictures in -1..1.")
    for name in ("model", "pictures", "output"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    try:
        graph = tercel.read(arguments.model)
        tercel.quantize(graph, arguments.pictures, script=SCRIPT).save(arguments.output)

        # The file knows how it takes pictures. Names and float32 are as they were, and so is the scale of the values.
        exact, small = tercel.load(graph), tercel.load(arguments.output)
        pixels = tercel.Image.open(min(arguments.pictures.iterdir())).to_input(small)
        expected = exact.run(pixels / 127.5 - 1)
        for name, values in small.run(pixels).items():
            scale = np.vdot(values, expected[name]) / np.vdot(expected[name], expected[name])
            print(f"{name}: {values.dtype}{list(values.shape)}, {scale:.3f} times the float model's values")
    except (tercel.Error, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
