"""Embeds a folder of pictures on Ray Data, and writes the vectors as Parquet files:

pip install "ray[data]"
python embed_with_ray.py face-reidentification-retail-0095.xml faces/ vectors/

It starts Ray on this machine, unless RAY_ADDRESS names a cluster. The model is loaded here, and reaches each worker as
a pickle, so the workers need Tercel and both folders, but not the model's file.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np

import tercel

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
import ray


class Embed:
    """Ray makes one in each worker, and calls it with batches of files."""

    def __init__(self, model: tercel.Model) -> None:
        self.model = model

    def __call__(self, batch: dict[str, Any]) -> dict[str, Any]:
        # Each picture is decoded while those before it run. A model that does not say how it takes pictures also needs
        # a tercel.Preprocess here.
        jobs = [self.model.submit(tercel.Image.open(data).to_input(self.model)) for data in batch["bytes"]]
        vectors = np.stack([job.result()[0].ravel() for job in jobs])
        return {"path": batch["path"], "embedding": vectors / np.linalg.norm(vectors, axis=1, keepdims=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Embeds a folder of pictures on Ray Data.")
    parser.add_argument("model")
    parser.add_argument("pictures", type=Path)
    parser.add_argument("vectors", type=Path)
    arguments = parser.parse_args()
    model = tercel.load(arguments.model, threads=1, dequantize=True)  # Ray gives each worker one core

    ray.init(include_dashboard=False)
    workers = max(1, int(ray.cluster_resources()["CPU"]) - 1)  # one core is left to read and write
    files = ray.data.read_binary_files(
        str(arguments.pictures.resolve()), include_paths=True, file_extensions=["jpg", "jpeg", "png", "bmp"]
    )
    embedded = files.map_batches(
        Embed,
        fn_constructor_args=(model,),
        batch_size=32,
        num_cpus=1,
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=workers),
    )
    embedded.write_parquet(str(arguments.vectors.resolve()))


if __name__ == "__main__":
    main()
