"""Cameras' formats, bilinear and area resizing, and reduced JPEG pictures."""

import io

import cv2
import numpy as np
import pytest
from cli.driving import one_operator
from PIL import Image, ImageOps

import tercel

WIDTH, HEIGHT = 202, 66
HALVED, PAIRED = (HEIGHT * 3 // 2, WIDTH), (HEIGHT, WIDTH, 2)
# Each format's shape, OpenCV's conversion, and how far apart the two may be.
FORMATS = {
    "bgra": ((HEIGHT, WIDTH, 4), cv2.COLOR_BGRA2RGB, 0),
    "gray": ((HEIGHT, WIDTH), cv2.COLOR_GRAY2RGB, 0),
    "nv12": (HALVED, cv2.COLOR_YUV2RGB_NV12, 1),
    "nv21": (HALVED, cv2.COLOR_YUV2RGB_NV21, 1),
    "i420": (HALVED, cv2.COLOR_YUV2RGB_I420, 1),
    "yuyv": (PAIRED, cv2.COLOR_YUV2RGB_YUYV, 1),
    "uyvy": (PAIRED, cv2.COLOR_YUV2RGB_UYVY, 1),
    **{
        f"bayer_{order.lower()}": ((HEIGHT, WIDTH), getattr(cv2, f"COLOR_Bayer{order}2RGB"), 0)
        for order in ("RGGB", "BGGR", "GRBG", "GBRG")
    },
}


def random_bytes(shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def levels_apart(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b)).max()


@pytest.fixture(scope="module")
def resized(tmp_path_factory):
    model = tercel.load(one_operator(tmp_path_factory.mktemp("model") / "m.onnx", [1, None, None, 3], "uint8"))
    return lambda image, size, **options: image.to_input(model, tercel.Preprocess(size=size, **options))[0]


@pytest.mark.parametrize("name", FORMATS)
def test_formats_and_resizing(resized, name):
    shape, code, allowed = FORMATS[name]
    frame = random_bytes(shape)
    image, rgb = tercel.Image(frame, name), cv2.cvtColor(frame, code)
    assert (image.width, image.height) == (WIDTH, HEIGHT)
    assert levels_apart(image.to_numpy(), rgb) <= allowed
    for size in [(21, 7), (101, 33), (150, 50), (300, 100)]:
        for how, flag in [("bilinear", cv2.INTER_LINEAR), ("area", cv2.INTER_AREA)]:
            assert (
                levels_apart(resized(image, size, interpolation=how), cv2.resize(rgb, size, interpolation=flag))
                <= allowed + 1
            )


@pytest.mark.parametrize("name", FORMATS)
def test_strides_change_nothing(name):
    frame = random_bytes(FORMATS[name][0])
    padded = np.pad(frame, [(0, 0), (3, 6), *[(0, 0)] * (frame.ndim - 2)])[:, 3:-6]
    for view in (padded, np.asfortranarray(frame), frame[::-1, ::-1].copy()[::-1, ::-1]):
        np.testing.assert_array_equal(tercel.Image(view, name).to_numpy(), tercel.Image(frame, name).to_numpy())
        np.testing.assert_array_equal(tercel.Image(view, name).to_numpy(name), frame)


def test_separate_planes():
    frame = random_bytes(HALVED)
    luma, pairs = frame[:HEIGHT], frame[HEIGHT:].reshape(HEIGHT // 2, -1, 2)
    for planes, name in [
        ((luma, pairs), "nv12"),
        ((luma, frame[HEIGHT:]), "nv12"),
        ((luma, pairs[..., 0], pairs[..., 1]), "i420"),
    ]:
        np.testing.assert_array_equal(tercel.Image(planes, name).to_numpy(), tercel.Image(frame, "nv12").to_numpy())
    with pytest.raises(tercel.InvalidArgumentError, match=r"plane 1 .* must be uint8\[33, 101, 2\]"):
        tercel.Image((luma, pairs[1:]), "nv12")
    with pytest.raises(tercel.InvalidArgumentError, match=r"height \* 3 / 2"):
        tercel.Image(frame[1:], "nv12")


@pytest.mark.parametrize("full_range", [False, True])
@pytest.mark.parametrize(("matrix", "red", "blue"), [("bt601", 0.299, 0.114), ("bt709", 0.2126, 0.0722)])
def test_matrices_and_ranges(matrix, red, blue, full_range):
    rgb = random_bytes((9, 50, 3)).repeat(2, 1)
    y = rgb @ [red, 1 - red - blue, blue]
    u, v = (rgb[..., 2] - y) / (2 - 2 * blue), (rgb[..., 0] - y) / (2 - 2 * red)
    if not full_range:
        y, u, v = 16 + y * 219 / 255, u * 224 / 255, v * 224 / 255
    frame = np.stack([y, 128 + np.where(np.arange(100) % 2, v, u)], -1).round().clip(0, 255).astype(np.uint8)
    assert levels_apart(tercel.Image(frame, "yuyv", matrix=matrix, full_range=full_range).to_numpy(), rgb) <= 2


def test_sixteen_bit_gray():
    levels = np.array([[0, 15, 16, 4095, 65535]], np.uint16)
    assert tercel.Image(levels, "gray").to_numpy("gray").tolist() == [[0, 0, 0, 15, 255]]
    assert tercel.Image(levels, "gray16", bits=12).to_numpy("gray").tolist() == [[0, 0, 1, 255, 255]]


def test_a_copy_outlives_the_frame():
    frame = random_bytes(HALVED)
    part = tercel.Image(frame, "nv12").crop((3, 5, 50, 20))
    before, copy = part.to_numpy(), part.copy()
    frame[:] = 0
    np.testing.assert_array_equal(copy.to_numpy(), before)
    assert not np.array_equal(part.to_numpy(), before)


def large_jpeg(orientation=1, mode="RGB"):
    """Smooth enough that only a shift would tell a reduced picture from a whole one. No side is a multiple of 8."""
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(random_bytes((16, 20, 3))).resize((1003, 801)).convert(mode).save(
        stream, "JPEG", exif=exif, quality=95, subsampling=0
    )
    return stream.getvalue()


@pytest.mark.parametrize(("orientation", "mode"), [*((turn, "RGB") for turn in range(1, 9)), (1, "L"), (6, "CMYK")])
def test_a_reduced_jpeg_shows_the_same_places(resized, orientation, mode):
    contents = large_jpeg(orientation, mode)
    image = tercel.Image.open(contents)
    whole = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(contents))).convert("RGB"))
    for box, size in [((0, 0, 2000, 2000), 60), ((101, 203, 700, 777), 130), ((5, 5, 505, 505), 200)]:
        reduced, exact = (resized(source.crop(box), size) for source in (image, tercel.Image(whole, "rgb")))
        assert 0 < np.abs(reduced.astype(int) - exact).mean() < 1.2
    np.testing.assert_array_equal(image.to_numpy(), whole)


def test_what_was_opened_before_changes_no_result(resized):
    contents = large_jpeg()
    inputs = []
    for earlier in (30, 300, 900):
        resized(tercel.Image.open(contents), earlier)
        inputs.append(resized(tercel.Image.open(contents), 150))
        with pytest.raises(tercel.InvalidArgumentError, match="damaged"):
            tercel.Image.open(contents[:9000] + contents[12000:])
    assert all(np.array_equal(inputs[0], other) for other in inputs)


def test_saving(tmp_path):
    smooth = cv2.resize(random_bytes((3, 4, 3)), (90, 70))
    for name, allowed in [("a.png", 0), ("b.JPG", 16)]:
        tercel.Image(smooth, "bgr").save(tmp_path / name)
        assert levels_apart(cv2.imread(str(tmp_path / name)), smooth) <= allowed
    with pytest.raises(tercel.InvalidArgumentError, match=r"\.jpg or \.png"):
        tercel.Image(smooth, "bgr").save(tmp_path / "c.gif")
    with pytest.raises(tercel.LimitError, match="too large for a JPEG"):
        tercel.Image(np.zeros((1, 70000), np.uint8), "gray").save(tmp_path / "d.jpg")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "b.JPG"]
