"""Compares faces with ArcFace R50, or another model that takes an aligned face in RGB, scaled to -1..1:

python embed_faces.py arcface_r50.onnx first.jpg second.jpg ...

The faces go in as uint8 pixels, run in batches of two, and land in this program's own buffer.
"""

import argparse
import sys

import numpy as np

import tercel


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints how like the first face each one is, from -1 to 1.")
    parser.add_argument("model")
    parser.add_argument("faces", nargs="+")
    parser.add_argument("--timeout", type=float, default=1.0, help="seconds for each face (default: 1)")
    arguments = parser.parse_args()
    try:
        graph = tercel.read(arguments.model)
        scaled = tercel.Preprocess(color="rgb", mean=127.5, std=127.5)
        graph.set_input(graph.inputs[0].name, dtype="uint8", layout="NHWC", preprocess=scaled)
        # A timeout counts the time in the queue, so that holds one batch, and submit waits for room in it.
        model = tercel.load(graph, max_batch=2, batch_timeout=0.05, max_queue=2, dequantize=True)
        model.warmup()

        [output] = model.outputs
        embeddings = np.empty((len(arguments.faces), output.shape[-1] or 0), np.float32)
        jobs = [
            model.submit(tercel.Image.open(face).to_input(model), out={output.name: row}, timeout=arguments.timeout)
            for face, row in zip(arguments.faces, embeddings, strict=True)
        ]
        for job in jobs:
            job.result()
    except tercel.Error as error:
        sys.exit(str(error))

    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    for face, likeness in zip(arguments.faces, embeddings @ embeddings[0], strict=True):
        print(f"{likeness:.4f} {face}")


if __name__ == "__main__":
    main()
