"""A PyCoral program that classifies in a worker thread, while the main thread goes on. Only its import is new:

python infer_in_thread.py mobilenet_v2_1.0_224_inat_bird_quant.tflite parrot.jpg
"""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

from tercel.compat.tflite import make_interpreter, run_inference  # was: from pycoral.utils.edgetpu


def classify(model: str, picture: str) -> tuple[int, float]:
    interpreter = make_interpreter(model)
    interpreter.allocate_tensors()
    _, height, width, _ = interpreter.get_input_details()[0]["shape"]
    pixels = np.asarray(Image.open(picture).convert("RGB").resize((width, height)))
    run_inference(interpreter, pixels.ravel())  # reads the array where it is, without the GIL

    output = interpreter.get_output_details()[0]
    scores = interpreter.tensor(output["index"])()[0]
    scale, zero_point = output["quantization"]
    best = int(scores.argmax())
    return best, (scale or 1) * (float(scores[best]) - zero_point)


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints a picture's best class.")
    parser.add_argument("model")
    parser.add_argument("picture")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(1) as worker:
        answer = worker.submit(classify, arguments.model, arguments.picture)
        turns = 0
        while not answer.done():
            turns += 1
    try:
        best, score = answer.result()
    except (OSError, ValueError, NotImplementedError) as error:
        sys.exit(str(error))
    print(f"{score:.3f} {best:4}")
    print(f"Meanwhile the main thread went round its loop {turns} times.")


if __name__ == "__main__":
    main()
