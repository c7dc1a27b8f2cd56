"""Draws people's skeletons, with a pose model that is first given another output and another size:

python pose.py human-pose-estimation-0001.xml street.jpg skeletons.jpg
"""

import argparse
import sys

import tercel


def main() -> None:
    parser = argparse.ArgumentParser(description="Draws people's skeletons.")
    for name in ("model", "picture", "drawn"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    try:
        graph = tercel.read(arguments.model)
        # Programs that look for the heatmaps' peaks themselves want a pooled copy. PoseEstimator does without it.
        graph.rename("Mconv7_stage2_L2", "heatmaps")
        graph.add_node("MaxPool", ["heatmaps"], output="pooled", kernel_shape=[3, 3], pads=[1, 1, 1, 1])
        graph.add_output("pooled")
        graph.reshape({"data": (1, 3, 256, 344)})
        for output in graph.outputs:
            print(f"{output.name}: {output.shape[2]}x{output.shape[3]}")

        picture = tercel.Image.open(arguments.picture)
        # The new size suits pictures of about 4:3, which may fill it. Without `preprocess`, they are letterboxed.
        poses = tercel.PoseEstimator(tercel.load(graph), preprocess=tercel.Preprocess(color="bgr", resize="stretch"))(
            picture
        )
        for pose in poses:
            print(f"a person with the score {pose.score:.2f} at {pose.box.x0:.0f}, {pose.box.y0:.0f}")
        tercel.draw(picture, poses).save(arguments.drawn)
    except tercel.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
