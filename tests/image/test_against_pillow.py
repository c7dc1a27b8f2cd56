"""Decoding and resizing, seen through a model that returns its input."""

import io
import struct
import zlib

import numpy as np
import pytest
from cli.driving import fed_tensor, one_operator, refusal
from PIL import Image, ImageOps

ANY_PICTURE = [1, None, None, 3]


def noise(width, height, channels=3):
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, channels), np.uint8)
    return Image.fromarray(pixels)


def encoded(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def png_file(width, height, depth, color_type, rows, interlaced=False):
    def chunk(name, body):
        return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))

    header = struct.pack(">IIBBBBB", width, height, depth, color_type, 0, 0, interlaced)
    data = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


@pytest.fixture
def decode(command, tmp_path):
    def pixels(contents):
        picture = tmp_path / "picture.JPG"  # whatever it holds
        picture.write_bytes(contents)
        return fed_tensor(command, picture, ANY_PICTURE)[0]

    return pixels


@pytest.fixture
def refuse(command, tmp_path):
    model = one_operator(tmp_path / "model.onnx", [1, 8, 8, 3], "uint8")

    def message(contents):
        (tmp_path / "bad.jpg").write_bytes(contents)
        text = refusal(command, "run", model, tmp_path / "bad.jpg")
        assert "bad.jpg: " in text
        return text

    return message


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"subsampling": 0, "restart_marker_blocks": 2}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        ("JPEG", "L", {}),
        ("JPEG", "CMYK", {}),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "1", "P")],
        ("PNG", "P", {"bits": 4, "transparency": 3}),
        ("PNG", "L", {"transparency": 3}),
        *[("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "1", "P")],
    ],
)
def test_decodes_as_pillow_does(decode, kind, mode, options):
    source = noise(37, 22, 3 if (kind, mode) == ("BMP", "P") else 4)  # its palettes have no alpha
    source = Image.frombytes(mode, source.size, source.tobytes()) if mode == "CMYK" else source.convert(mode)
    contents = encoded(source, kind, **options)
    np.testing.assert_array_equal(decode(contents), Image.open(io.BytesIO(contents)).convert("RGBA").convert("RGB"))


@pytest.mark.parametrize(("color_type", "channels"), [(0, 1), (2, 3)])
def test_sixteen_bits_keep_their_high_byte(decode, color_type, channels):
    samples = np.random.default_rng(0).integers(0, 65536, (5, 7, channels)).astype(">u2")
    np.testing.assert_array_equal(
        decode(png_file(7, 5, 16, color_type, samples)), np.broadcast_to(samples >> 8, (5, 7, 3))
    )


def test_interlaced_png(decode):
    pixels = np.asarray(noise(19, 11))
    passes = [(0, 8, 0, 8), (0, 8, 4, 8), (4, 8, 0, 4), (0, 4, 2, 4), (2, 4, 0, 2), (0, 2, 1, 2), (1, 2, 0, 1)]
    rows = [row for top, down, left, across in passes for row in pixels[top::down, left::across]]
    np.testing.assert_array_equal(decode(png_file(19, 11, 8, 2, rows, interlaced=True)), pixels)


def test_bmp_with_its_top_row_first(decode):
    contents = bytearray(encoded(noise(5, 4), "BMP"))
    contents[22:26] = struct.pack("<i", -4)
    np.testing.assert_array_equal(decode(contents), np.asarray(noise(5, 4))[::-1])


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("kind", "mode", "byte_order"), [("JPEG", "RGB", "<"), ("PNG", "L", ">")])
def test_exif_orientation(decode, orientation, kind, mode, byte_order):
    exif = Image.Exif()
    exif.endian = byte_order
    exif[0x0112] = orientation
    contents = encoded(noise(131, 70).convert(mode), kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(contents)))
    assert upright.size == ((70, 131) if 5 <= orientation <= 8 else (131, 70))
    np.testing.assert_array_equal(decode(contents), upright.convert("RGB"))


@pytest.mark.parametrize("name", ["parrot.jpg", "000000252219.jpg", "cat_720p.jpg", "squat.bmp"])
def test_real_files(decode, data, name):
    path = data / "images" / name
    np.testing.assert_array_equal(decode(path.read_bytes()), Image.open(path).convert("RGB"))


@pytest.mark.parametrize(("kind", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("BMP", {})])
def test_a_file_cut_anywhere_is_refused(refuse, kind, options):
    contents = encoded(noise(40, 30), kind, **options)
    for length in [*range(4, len(contents), len(contents) // 20), len(contents) - 1]:
        assert "cut short" in refuse(contents[:length]), length


def test_damage_is_refused(refuse):
    png = bytearray(encoded(noise(40, 30), "PNG"))
    png[len(png) // 2] ^= 1
    assert "damaged" in refuse(png)
    jpeg = encoded(noise(80, 60), "JPEG")
    assert "damaged" in refuse(jpeg[:1000] + jpeg[2000:])


def test_stray_bytes_between_jpeg_segments_are_harmless(decode):
    jpeg = encoded(noise(16, 16), "JPEG")
    np.testing.assert_array_equal(decode(jpeg.replace(b"\xff\xc0", b"\0\0\xff\xc0", 1) + b"trailer"), decode(jpeg))


def test_other_files_are_named(refuse):
    assert "empty" in refuse(b"")
    assert "not a JPEG, PNG or BMP" in refuse(b"<!DOCTYPE html>")
    for kind in ("GIF", "TIFF", "WebP"):
        assert f"is a {kind} file" in refuse(encoded(noise(4, 4), kind))


def test_sizes_are_checked_before_the_pixels(refuse):
    jpeg, bmp = (bytearray(encoded(noise(8, 8), kind)) for kind in ("JPEG", "BMP"))
    frame = jpeg.index(b"\xff\xc0")
    for side, cause in [(16001, "256 megapixels"), (16000, "cut short")]:
        jpeg[frame + 5 : frame + 9] = struct.pack(">HH", side, side)
        bmp[18:26] = struct.pack("<ii", side, side)
        for contents in (jpeg, bmp, png_file(side, side, 8, 2, [])):
            assert cause in refuse(contents)


@pytest.mark.parametrize("seed", range(30))
def test_resizing_is_within_one_level_of_pillow(command, tmp_path, seed):
    lengths = [int(length) for length in 2 ** np.random.default_rng(seed).uniform(0, 9, 4)]
    (width, height), size = lengths[:2], lengths[2:]
    source = noise(width, height)
    source.save(tmp_path / "noise.png")
    expected = {
        "stretch": source.resize(size, Image.Resampling.BILINEAR),
        "crop": ImageOps.fit(source, size, Image.Resampling.BILINEAR),
    }
    for fit, pixels in expected.items():
        fed = fed_tensor(
            command, tmp_path / "noise.png", ANY_PICTURE, options=["--resize", fit, "--size", f"{size[0]}x{size[1]}"]
        )
        assert np.abs(fed[0].astype(int) - pixels).max() <= 1


def test_a_letterboxed_and_normalized_photograph(command, data, tmp_path):
    photograph = Image.open(data / "images" / "cat_720p.jpg")
    photograph.save(tmp_path / "cat.bmp")
    options = ["--color", "bgr", "--mean", "10,20,30", "--std", "2,4,8", "--resize", "letterbox", "--pad", "114"]
    fed = fed_tensor(command, tmp_path / "cat.bmp", ["n", 3, "h", "w"], "float32", [*options, "--size", "416x400"])
    pixels = (fed[0].transpose(1, 2, 0) * [2, 4, 8] + [10, 20, 30])[..., ::-1]
    difference = pixels - ImageOps.pad(photograph, (416, 400), Image.Resampling.BILINEAR, (114, 114, 114))
    assert np.abs(difference).max() <= 1
    assert abs(difference.mean()) < 0.05


def test_one_channel_takes_luma(command, tmp_path):
    noise(9, 7).save(tmp_path / "noise.png")
    fed = fed_tensor(command, tmp_path / "noise.png", [1, 1, 7, 9], "float16", ["--std", "255"])
    np.testing.assert_array_equal(fed[0, 0], (np.float32(noise(9, 7).convert("L")) / 255).astype(np.float16))
