import gc
import itertools
import shutil
import threading

import numpy as np
import pytest
from capture.rig import SSD, accounted, needs, wait_until
from cli.driving import BIRDS

import tercel


@pytest.fixture(scope="module")
def detector(data):
    return tercel.Detector(tercel.load(data / SSD), threshold=0.5)


@pytest.fixture(scope="module")
def birds(data):
    return tercel.Classifier(tercel.load(data / BIRDS), labels=data / "labels/inat_bird_labels.txt")


@pytest.fixture(scope="module")
def images(data):
    return [tercel.Image.open(path) for path in sorted((data / "images").glob("0*.jpg"))]


def test_results_are_those_of_calling_each_task(detector, birds, images, data):
    model = tercel.load(data / SSD)
    tasks = {"things": detector, "birds": birds, "width": lambda image: image.width}
    results = list(tercel.stream(images, tasks))
    assert [frame.number for frame, _ in results] == [0, 1, 2]
    assert [result for _, result in results] == [
        {name: task(image) for name, task in tasks.items()} for image in images
    ]
    assert [result for _, result in tercel.stream(iter(images), [model])] == [
        [tercel.Detector(model)(image)] for image in images
    ]


def test_a_producer_may_reuse_its_buffer():
    def produce():
        buffer = np.zeros((4, 4), np.uint8)
        for value in range(50):
            buffer[:] = value
            yield tercel.Image(buffer, "gray")

    frames = [frame for frame, _ in tercel.stream(produce(), [])]
    assert [frame.image.to_numpy("gray")[0, 0] for frame in frames] == list(range(50))


def test_a_result_does_not_wait_for_the_next_picture_and_the_producers_error_comes_last(detector, images):
    seen = threading.Event()

    def produce():
        yield images[0]
        seen.wait()
        raise KeyError("unplugged")

    running = tercel.stream(produce(), detector)
    assert next(running)[1] == detector(images[0])
    seen.set()
    with pytest.raises(KeyError, match="unplugged"):
        next(running)


def test_wrong_arguments_are_named(detector, birds, images):
    with pytest.raises(TypeError, match=r"expected a tercel\.Image"):
        list(tercel.stream([np.zeros((4, 4, 3), np.uint8)], detector))
    with pytest.raises(TypeError, match="but got Image"):
        tercel.stream(images[0], detector)
    with pytest.raises(TypeError, match="expected a task"):
        tercel.stream(images, "model.tflite")
    with pytest.raises(ValueError, match="starts with a detector"):
        tercel.Cascade(birds, detector)


def test_several_sources_each_keep_their_order(detector, data, tmp_path):
    for folder, count in [("a", 5), ("b", 2)]:
        (tmp_path / folder).mkdir()
        for number in range(count):
            shutil.copy(data / "images/000000252219.jpg", tmp_path / folder / f"{number}.jpg")
    numbers = {}
    for frame, _ in tercel.stream([tmp_path / "a", tercel.Camera(tmp_path / "b")], detector):
        numbers.setdefault(frame.source[-1], []).append(frame.number)
    assert numbers == {"a": [0, 1, 2, 3, 4], "b": [0, 1]}


@pytest.mark.parametrize("max_batch", [1, 4])
def test_a_cascade_names_the_bird_in_its_box(detector, data, max_batch):
    birds = tercel.Classifier(tercel.load(data / BIRDS, max_batch=max_batch))
    parrot = tercel.Image.open(data / "images/parrot.jpg")
    cascade = tercel.Cascade(detector, birds)
    [(_, crops)] = tercel.stream([parrot], cascade)
    assert crops == cascade(parrot)
    assert [crop.detection for crop in crops] == detector(parrot)
    assert crops[0].result[0].id == 923


@needs("gstreamer")
def test_a_slow_reader_never_falls_behind(detector):
    with tercel.Camera("test://", features={"AcquisitionFrameRate": 100}) as camera:
        running = tercel.stream(camera, detector)
        with pytest.raises(ValueError, match="one stream at a time"):
            tercel.stream(camera, detector)
        newest = []
        for frame, _ in itertools.islice(running, 8):
            # At most four frames are under way, so this one was taken after the fifth last came out.
            assert len(newest) < 5 or frame.number >= newest[-5] - 1
            newest.append(accounted(camera.stats))
            wait_until(lambda: accounted(camera.stats) >= newest[-1] + 6)
        del running
        gc.collect()
        assert camera.stats.delivered == 8
        assert camera.stats.skipped > 20
