"""New classes from a few pictures."""

import numpy as np
import pytest
from cli.driving import BIRDS

import tercel

NAMES = ["cat_720p", "owl", "parrot", "pets"]


@pytest.fixture(scope="module")
def views(data):
    """Six parts of each photograph, to learn from and to test with."""
    random = np.random.default_rng(0)
    pictures = {name: tercel.Image.open(data / f"images/{name}.jpg") for name in NAMES}
    return {
        name: [
            picture.crop((random.uniform([0, 0, 0.7, 0.7], [0.3, 0.3, 1, 1])) * ([picture.width, picture.height] * 2))
            for _ in range(6)
        ]
        for name, picture in pictures.items()
    }


def taught(source, views, names, **options):
    learner = tercel.Learner(source, **options)
    for name in names:
        for view in views[name][:3]:
            learner.add(name, view)
    return learner


def assert_knows(graph, views):
    classify = tercel.Task(graph)
    for name in NAMES:
        for view in views[name][3:]:
            best = classify(view)[0]
            assert (best.label, best.score > 0.6) == (name, True)


@pytest.mark.parametrize("method", ["imprint", "softmax"])
@pytest.mark.parametrize(
    ("model", "preprocess"),
    [(BIRDS, None), ("models/shufflenet-v2-12-int8.onnx", tercel.Preprocess(mean=(124, 116, 104), std=58))],
)
def test_unseen_views_are_recognized(data, views, model, preprocess, method):
    assert_knows(taught(data / model, views, NAMES, preprocess=preprocess).learn(method), views)


def test_classes_are_added_to_those_that_were_imprinted(data, views, tmp_path):
    taught(data / BIRDS, views, NAMES[:2]).learn().save(tmp_path / "first.tercel")
    second = taught(tmp_path / "first.tercel", views, NAMES[2:], keep_classes=True)
    assert second.labels == NAMES
    assert_knows(second.learn(), views)
    with pytest.raises(tercel.InvalidArgumentError, match="cannot be kept"):
        tercel.Learner(data / BIRDS, keep_classes=True)


def test_a_folder_with_a_damaged_picture(data, views, tmp_path, capfd):
    learner = tercel.Learner(data / BIRDS)
    with pytest.raises(tercel.InvalidArgumentError, match="a folder of pictures for each class"):
        learner.add_folder(tmp_path)
    with pytest.raises(tercel.InvalidArgumentError, match="at least 2 classes"):
        learner.learn()
    for name in NAMES:
        (tmp_path / name).mkdir()
        views[name][0].save(tmp_path / name / "A.JPG")
    (tmp_path / "owl/broken.png").write_bytes(b"\x89PNG")
    learner.add_folder(tmp_path)
    assert "broken.png" in capfd.readouterr().err
    assert_knows(learner.learn(), views)


def test_a_gallery_takes_each_labels_nearest_embedding():
    gallery = tercel.Gallery()
    for label, embedding in [("a", [0, 2]), ("b", [-1, 0]), ("a", [3, 4]), ("c", [4, 3])]:
        gallery.add(label, embedding)
    assert gallery.match([5, 0], threshold=0.1, top=9) == [(2, "c", pytest.approx(0.8)), (0, "a", pytest.approx(0.6))]
    assert tercel.similarity([1, 0], [-2, 0]) == -1
    with pytest.raises(tercel.InvalidArgumentError, match="2 and 3 numbers"):
        gallery.match([1, 2, 3])
