import re
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
from quantize.networks import encoder, graph_of, pictures, quantize, saved, snr

import tercel

SCALED = tercel.Preprocess(mean=127.5, std=127.5)


def test_every_form_of_the_same_samples_gives_the_same_file(tmp_path):
    graph, samples = encoder(), pictures(10)
    np.save(tmp_path / "all.npy", samples)
    np.save(tmp_path / "columns.npy", np.asfortranarray(samples.astype(">f8")))
    (tmp_path / "each").mkdir()
    for i, sample in enumerate(samples):
        np.save(tmp_path / "each" / f"{i}.npy", sample)
    forms = [
        samples,
        samples[:, None],
        samples[:, :, ::-1].copy()[:, :, ::-1],
        {"image": samples},
        list(samples),
        ({"image": sample[None].astype("d")} for sample in samples),
        [[sample] for sample in samples],
        [samples[:3], samples[3:]],
        tmp_path / "all.npy",
        tmp_path / "columns.npy",
        str(tmp_path / "each"),
    ]
    assert len({saved(quantize(graph, form), tmp_path) for form in forms}) == 1


def test_a_buffer_may_be_reused_for_each_sample(tmp_path):
    def refilled(buffer):
        for sample in pictures(10):
            buffer[...] = sample
            yield buffer

    expected = saved(quantize(encoder(), pictures(10)), tmp_path)
    assert saved(quantize(encoder(), refilled(np.empty((1, 3, 24, 24), "f"))), tmp_path) == expected


def test_a_folder_as_people_keep_it(tmp_path):
    pixels = ((pictures(6).transpose(0, 2, 3, 1) + 1) * 127.5).astype("uint8")
    (tmp_path / "set" / "more").mkdir(parents=True)
    for name, picture in zip(["a.PNG", "b.png", "c.bmp", "d.png", "more/e.png"], pixels, strict=False):
        PIL.Image.fromarray(picture).save(tmp_path / "set" / name)
    sideways = PIL.Image.Exif()
    sideways[0x112] = 6
    PIL.Image.fromarray(np.rot90(pixels[5])).save(tmp_path / "set/more/f.png", exif=sideways)
    for name in ("._a.png", ".DS_Store", "notes.txt", "Thumbs.db"):
        (tmp_path / "set" / name).write_text("no picture")
    small = quantize(encoder(), tmp_path / "set", preprocess=SCALED)
    assert tercel.load(small).preprocess == SCALED
    images = [tercel.Image(picture, "rgb") for picture in pixels]
    assert saved(small, tmp_path) == saved(quantize(encoder(), images, preprocess=SCALED), tmp_path)
    with pytest.raises(tercel.InvalidArgumentError, match=r"does not say how pictures become.*mean"):
        quantize(encoder(), tmp_path / "set")


def test_several_inputs_and_a_fixed_batch():
    graph = graph_of(
        "g (float[2, 3, 24, 24] a, float[2, 3, 24, 24] b) => (float[?, ?, ?, ?] y) { s = Sub(a, b)  y = Conv(s, w) }",
        w=(32, 3, 3, 3),
    )
    small = quantize(graph, {"b": 3 * pictures(9), "a": pictures(9, seed=1)})
    assert small.report.calibration_samples == 4
    assert snr(graph, small, [[pictures(2, seed=2), 3 * pictures(2, seed=3)]]) > 35
    with pytest.raises(tercel.InvalidArgumentError, match="only 2 sample"):
        quantize(graph, {"a": pictures(4), "b": pictures(6)})
    with pytest.raises(tercel.InvalidArgumentError, match="takes 'a', 'b'"):
        quantize(graph, pictures(4))


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "empty; give a folder of pictures, or arrays such as float32[1, 3, 24, 24]"),
        (pictures(0), "empty"),
        (np.insert(pictures(3), 2, np.nan, 0), "sample 2: it holds NaN or infinity for input 'image'"),
        (np.full((3, 24, 24), 1e300), "NaN or infinity"),
        (np.full((3, 24, 24), 3e38), "gives NaN or infinity"),
        (pictures(3).transpose(0, 2, 3, 1), "looks like NHWC where the model has NCHW"),
        (pictures(3, side=16), "[1, 3, 24, 24]"),
        (pictures(3).astype("uint8"), "Give an array of float32"),
        (7, "give a folder, an array, or an iterable"),
        ("no such folder", "no such folder: no such file"),
    ],
)
def test_bad_samples_say_what_to_give(samples, message):
    with pytest.raises(tercel.Error, match=re.escape(message)):
        quantize(encoder(), samples)


def test_an_empty_folder(tmp_path):
    with pytest.raises(tercel.InvalidArgumentError, match=r"empty.*JPEG, PNG, BMP or \.npy"):
        quantize(encoder(), tmp_path, preprocess=SCALED)


def test_the_iterables_own_error_comes_through():
    def failing():
        yield pictures(3)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        quantize(encoder(), failing())


def test_memory_does_not_follow_the_size_of_an_npy_file(tmp_path):
    """Ten times the samples are 57 MB more."""
    graph_of(
        "g (float[1, 3, 64, 64] x) => (float[?, ?, ?, ?] y) { y = Conv<strides=[4, 4]>(x, w) }", w=(32, 3, 4, 4)
    ).save(tmp_path / "model.tercel")
    program = "import sys, tercel; tercel.quantize(*sys.argv[1:]); print(open('/proc/self/status').read())"

    def peak(count):
        np.save(tmp_path / "samples.npy", pictures(128, side=64).repeat(count // 128, 0))
        arguments = [sys.executable, "-c", program, tmp_path / "model.tercel", tmp_path / "samples.npy"]
        status = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
        (tmp_path / "samples.npy").unlink()
        return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1])

    assert peak(1280) < peak(128) + 5000
