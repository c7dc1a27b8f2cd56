"""Says what a picture shows:

python classify.py mobilenet_v2_1.0_224_inat_bird_quant.tflite inat_bird_labels.txt parrot.jpg
"""

import argparse
import sys

import tercel


def main() -> None:
    parser = argparse.ArgumentParser(description="Says what a picture shows.")
    for name in ("model", "labels", "picture"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    try:
        # A model that does not say how it takes pictures also needs preprocess=tercel.Preprocess(...).
        classify = tercel.Classifier(tercel.load(arguments.model), labels=arguments.labels)
        for best in classify(tercel.Image.open(arguments.picture)):
            print(f"{best.score:.3f} {best.id:4} {best.label}")
    except tercel.Error as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
