import http.server
import itertools
import os
import shutil
import struct
import subprocess
import sys
import threading

import numpy as np
import pytest
from capture.rig import PATIENCE, VIDEO, accounted, isolated, needs, rtsp_camera, wait_until

import tercel

pytestmark = needs("gstreamer")
RTSP = "127.0.0.1:8554/live"


def first(source):
    with tercel.Camera(source) as camera:
        return camera.read(PATIENCE).image


def centre(image):
    return image.to_numpy("rgb")[image.height // 2, image.width // 2].astype(int)


@pytest.mark.parametrize(
    ("caps", "wrapped_as"),
    [
        ("video/x-raw,format=RGB", "rgb"),
        ("video/x-raw,format=BGRx", "bgra"),
        ("video/x-raw,format=I420,colorimetry=bt601", "i420"),
        ("video/x-raw,format=I420,colorimetry=bt709", "i420"),
        ("video/x-raw,format=YV12", "i420"),
        ("video/x-raw,format=NV12", "nv12"),
        ("video/x-raw,format=NV21", "nv21"),
        ("video/x-raw,format=YUY2", "yuyv"),
        ("video/x-raw,format=UYVY", "uyvy"),
        ("video/x-bayer,format=grbg", "bayer_grbg"),
        ("video/x-raw,format=Y444_10LE", None),
    ],
)
@pytest.mark.parametrize("size", ["width=64,height=48", "width=66,height=50"])
def test_each_format_gives_the_same_colour(caps, wrapped_as, size):
    media, _, rest = caps.partition(",")
    image = first(f"videotestsrc pattern=solid-color foreground-color=0xffc86428 ! {media},{size},{rest}")
    assert wrapped_as in (None, image.format)
    assert np.abs(image.to_numpy("rgb").astype(int) - (200, 100, 40)).max() <= 3


def test_compressed_frames_are_decoded_and_rare_colours_converted():
    solid = "videotestsrc pattern=solid-color foreground-color=0xffc86428 ! video/x-raw,format=RGB ! videoconvert"
    jpeg = first(f"{solid} ! video/x-raw,format=I420,colorimetry=1:4:0:0 ! jpegenc")
    assert np.abs(centre(jpeg) - (200, 100, 40)).max() <= 3
    wide = f"{solid} ! video/x-raw,format=I420,colorimetry=bt2020"
    assert np.array_equal(centre(first(wide)), centre(first(f"{wide} ! videoconvert ! video/x-raw,format=RGB")))


def test_a_video_file_gives_every_frame_as_gstreamer_converts_it(data, tmp_path):
    path = shutil.copy(data / VIDEO, tmp_path / 'a ! fakesink "b" #%20.MP4')
    # Through 16 bits, since GStreamer's 8-bit conversion comes out three levels too dark.
    steps = "videoconvert ! video/x-raw,format=ARGB64 ! videoconvert dither=none ! video/x-raw,format=RGB"
    converted = f"filesrc location={data / VIDEO} ! decodebin ! {steps} ! appsink drop=1"
    with tercel.Camera(path) as camera, tercel.Camera(converted) as reference:
        assert (camera.strategy, reference.strategy) == ("all", "all")
        frames = list(itertools.islice(camera, 20))
        for frame, expected in zip(frames, reference, strict=False):
            assert np.abs(frame.image.to_numpy().astype(int) - expected.image.to_numpy()).mean() < 1.5
            assert frame.position == pytest.approx(frame.number / camera.frame_rate, abs=1e-3)
        assert 20 + sum(1 for _ in camera) == camera.stats.delivered == accounted(camera.stats) == 1189
        assert camera.feature("Width") == 640


def test_files_that_hold_no_video_are_refused(data, tmp_path):
    for name, contents in [("empty", b""), ("text", b"hello\n" * 99), ("cut", (data / VIDEO).read_bytes()[:200_000])]:
        (tmp_path / f"{name}.mp4").write_bytes(contents)
        with pytest.raises(tercel.Error, match=f"{name}.mp4: .*(no video|damaged)"):
            tercel.Camera(tmp_path / f"{name}.mp4")


def test_a_video_that_is_cut_short_is_reported(tmp_path):
    path = tmp_path / "a.mkv"
    noise = np.random.default_rng(1).integers(0, 256, (40, 48, 64), np.uint8)
    with tercel.VideoWriter(path, frame_rate=5) as video:
        for pixels in noise:
            video.write(tercel.Image(pixels, "gray"))
    events = []
    assert (len(list(tercel.Camera(path, on_event=events.append))), events) == (40, [])
    os.truncate(path, path.stat().st_size // 2)
    assert 0 < len(list(tercel.Camera(path, on_event=events.append))) < 40
    assert "of 8.0; it may be cut short" in events[0].message


def test_a_video_that_is_stored_sideways_is_turned_upright(tmp_path):
    path = tmp_path / "phone.mp4"
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:24] = 255
    with tercel.VideoWriter(path) as video:
        video.write(tercel.Image(pixels, "rgb"))
    contents = bytearray(path.read_bytes())
    header = contents.index(b"tkhd")
    struct.pack_into(">5i", contents, header + 44, 0, 1 << 16, 0, -1 << 16, 0)  # the track's matrix: 90 degrees
    path.write_bytes(contents)
    turned = first(path).to_numpy("rgb")
    assert np.abs(turned.astype(int) - np.rot90(pixels, -1)).mean() < 3


@pytest.mark.parametrize(
    ("source", "error", "message"),
    [
        ("gst://nosuchsrc", tercel.UnsupportedError, "nosuchsrc.*apt-get install"),
        ("videotestsrc colour=3 ! queue", tercel.InvalidArgumentError, "colour"),
        ("videotestsrc ! video/x-raw,width=9 ! queue ! video/x-raw,width=8", tercel.InvalidArgumentError, "link"),
        ("nosuch://user:hunter2@place", tercel.UnsupportedError, r"user:\*\*\*@place: .*URLs of this kind"),
        ("/dev/null", tercel.Error, "/dev/null: "),
        ("test://nosuch", tercel.InvalidArgumentError, "pattern"),
    ],
)
def test_a_source_that_cannot_work_is_refused_when_it_is_opened(source, error, message):
    with pytest.raises(error, match=message):
        tercel.Camera(source)


def test_a_slow_reader_gets_the_latest_frame_and_kept_ones_never_change():
    features = {"Width": 64, "Height": 48, "AcquisitionFrameRate": 200}
    with tercel.Camera("test://ball", features=features) as camera:
        assert camera.strategy == "latest"
        assert {name: camera.feature(name) for name in features} == features
        kept = [(frame, frame.image.to_numpy()) for frame in itertools.islice(camera, 40)]
        wait_until(lambda: accounted(camera.stats) > kept[-1][0].number + 20)
        assert camera.read().number >= kept[-1][0].number + 20
        assert camera.stats.skipped >= 19
    assert all(np.array_equal(frame.image.to_numpy(), pixels) for frame, pixels in kept)


def test_frames_that_a_live_source_leaves_out_are_counted():
    source = "videotestsrc is-live=true num-buffers=60 ! video/x-raw,framerate=300/1 ! identity drop-probability=0.3"
    events = []
    with tercel.Camera(source, strategy="all", on_event=events.append) as camera:
        numbers = [frame.number for frame in camera]
        assert camera.stats.missing == numbers[-1] + 1 - len(numbers) > 0
    assert {event.kind for event in events} == {"dropped"}


def test_a_silent_pipeline_times_out_and_closing_wakes_its_reader():
    camera = tercel.Camera("videotestsrc is-live=true ! valve drop=true")
    with pytest.raises(TimeoutError, match="no frame came"):
        camera.read(timeout=0.01)
    threading.Timer(0.05, camera.close).start()
    assert camera.read() is None


@pytest.mark.parametrize("extension", [".mp4", ".MKV", ".mov", ".webm", ".avi"])
def test_a_written_video_reads_back(tmp_path, extension):
    path = tmp_path / f"a ! b{extension}"
    colours = [(200, 30, 30), (30, 200, 30), (30, 30, 200), (120, 120, 120)]
    with tercel.VideoWriter(path, frame_rate=10) as video:
        for colour, shape in zip(colours, [(49, 67), (49, 67), (98, 134), (49, 67)], strict=True):
            video.write(tercel.Image(np.full((*shape, 3), colour, np.uint8), "rgb"))
        assert not path.exists()
    assert list(tmp_path.iterdir()) == [path]
    frames = list(tercel.Camera(path))
    assert [frame.position for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3], abs=0.002)
    assert {(frame.image.width, frame.image.height) for frame in frames} == {(68, 50)}
    assert np.abs(np.array([centre(frame.image) for frame in frames]) - colours).max() < 12


def test_a_video_that_cannot_be_written_is_refused_at_once(tmp_path):
    with pytest.raises(ValueError, match=r"ends in \.mp4"):
        tercel.VideoWriter(tmp_path / "a.gif")
    with pytest.raises(OSError, match="cannot be written"):
        tercel.VideoWriter(tmp_path / "absent" / "a.mp4")
    with pytest.raises(OSError, match="space"), tercel.VideoWriter("gst://filesink location=/dev/full") as video:
        video.write(tercel.Image(np.zeros((480, 640), np.uint8), "gray"))


@isolated
def test_an_rtsp_camera_is_picked_up_again_at_another_size():
    events = []
    with rtsp_camera(160, 120):
        camera = tercel.Camera(f"rtsp://{RTSP}", on_event=events.append, options={"open_timeout": PATIENCE})
        before = camera.read(PATIENCE)
        assert (camera.strategy, before.image.width) == ("latest", 160)
        assert np.abs(centre(before.image) - (255, 0, 0)).max() < 8
    wait_until(lambda: events)
    with rtsp_camera(320, 240), camera:
        after = next(frame for frame in camera if frame.image.width == 320)
        assert after.number > before.number
        assert camera.stats.reconnects == 1
    assert [event.kind for event in events] == ["lost", "reconnected"]


@isolated
def test_jpeg_frames_over_http_are_live_and_not_held_back(data):
    jpeg = (data / "images/face.jpg").read_bytes()
    taken = threading.Semaphore(1)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=next")
            self.end_headers()
            while taken.acquire():
                self.wfile.write(b"--next\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
                self.wfile.write(jpeg + b"\r\n")

    server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tercel.Camera("http://127.0.0.1:8000/video") as camera:
        assert camera.strategy == "latest"
        for number in range(3):
            assert camera.read(PATIENCE).number == number
            taken.release()


LOGIN = """
import sys, tercel
try:
    print(tercel.Camera(sys.argv[1], options={"open_timeout": 200}).read())
except tercel.Error as error:
    print(error)
"""


@isolated
def test_a_password_opens_the_camera_and_reaches_no_log():
    def output(password):
        command = [sys.executable, "-c", LOGIN, f"rtsp://me:{password}@{RTSP}"]
        result = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "GST_DEBUG": "4"})
        assert "hunter" not in result.stdout + result.stderr
        assert f"rtsp://me:***@{RTSP}" in result.stdout
        return result.stdout

    with rtsp_camera(160, 120, "me:hunter@2/x"):
        assert "Frame(" in output("hunter@2/x")
        assert "Frame(" in output("hunter%402%2Fx")
        assert "check the user and the password" in output("hunter3")
    assert "Could not open" in output("hunter2")
