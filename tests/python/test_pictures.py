"""Image, Preprocess and Classifier, as Python gives them."""

import gc

import numpy as np
import pytest

import tercel

BIRDS = "models/mobilenet_v2_1.0_224_inat_bird_quant.tflite"


def test_the_parrot_is_a_scarlet_macaw(data):
    labels = data / "labels/inat_bird_labels.txt"
    picture = tercel.Image.open(data / "images/parrot.jpg")
    found = tercel.Classifier(tercel.load(data / BIRDS), labels=labels)(picture)
    assert (found[0].id, found[0].label) == (923, "Ara macao (Scarlet Macaw)")
    assert len(found) == 5
    listed = tercel.Classifier(data / BIRDS, labels=tercel.read_labels(labels), top=2)
    assert listed(picture) == found[:2]
    assert listed(tercel.Image(picture.to_numpy("bgr"), "bgr"))[0][:2] == found[0][:2]
    with pytest.raises(TypeError, match=r"tercel\.Image"):
        listed(picture.to_numpy())


def test_a_crop_keeps_the_array_alive():
    pixels = np.random.default_rng(0).integers(0, 256, (600, 400, 3), np.uint8)
    part = tercel.Image(pixels.copy()[::-1], "bgr").crop(tercel.Box(10, 20, 110, 70))
    gc.collect()
    assert (part.width, part.height, part.format) == (100, 50, "bgr")
    np.testing.assert_array_equal(part.to_numpy("rgb"), pixels[::-1][20:70, 10:110, ::-1])


@pytest.mark.parametrize(
    "options", [{"color": "grb"}, {"mean": (1, 2)}, {"std": "wide"}, {"resize": "fit"}, {"size": (0, 4)}, {"size": 1.5}]
)
def test_a_wrong_preprocess_is_refused_at_once(options):
    with pytest.raises(tercel.InvalidArgumentError):
        tercel.Preprocess(**options)
