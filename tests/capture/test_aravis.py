import itertools
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from capture.rig import BUILD, PATIENCE, SSD, accounted, gige_camera, isolated, needs, wait_until
from cli.driving import invoke, report

import tercel
from tools import ROOT

pytestmark = needs("aravis")
GIGE = "aravis://127.0.0.1"
SMALL = {"Width": 320, "Height": 240, "AcquisitionFrameRate": 200}


def ramp_start(frame):
    """The simulated camera draws (x + y + its frame count) % 255, so a stale or shifted packet shows."""
    pixels = frame.image.to_numpy("gray").astype(int)
    y, x = np.indices(pixels.shape)
    assert np.array_equal(pixels, (x + y + pixels[0, 0]) % 255)
    return pixels[0, 0]


@isolated
def test_features_are_set_and_read_back():
    with tercel.Camera("aravis://Fake_1", features={"ExposureTime": 5000, "TestBoolean": "true", **SMALL}) as camera:
        assert camera.strategy == "latest"
        assert [camera.feature(name) for name in ("ExposureTime", "TestBoolean", "PixelFormat")] == [
            5000,
            True,
            "Mono8",
        ]
        assert camera.set_feature("GainRaw", np.int32(2)) == 2
        assert camera.set_feature("Width", 100) == 100
        next(frame for frame in camera if frame.image.width == 100)
        for name, wrapped_as in [("Mono16", "gray16"), ("RGB8", "rgb"), ("BayerGR8", "bayer_grbg")]:
            camera.set_feature("PixelFormat", name)
            next(frame for frame in camera if frame.image.format == wrapped_as)
        for name, value, message in [
            ("Exposure", 1, "no feature 'Exposure'; it has ExposureTimeAbs"),
            ("ExposureTime", 1, "the camera takes 10 to 1e"),
            ("PixelFormat", "Mono9", "give one of .*Mono8"),
            ("Width", 2.5, "whole number"),
            ("Width", 2**31, "256 megapixels"),
            ("SensorWidth", 3, "can only be read"),
        ]:
            with pytest.raises(ValueError, match=message):
                camera.set_feature(name, value)
        assert camera.read(PATIENCE).image.width == 100
        assert camera.stats.reconnects == 0


@isolated
def test_frames_that_are_kept_stay_whole_and_do_not_starve_capture():
    with tercel.Camera("aravis://Fake_1", strategy="all", features=SMALL, options={"buffers": 8}) as camera:
        frames = list(itertools.islice(camera, 50))
    assert len({(ramp_start(frame) - frame.number) % 255 for frame in frames}) == 1


@isolated
def test_a_triggered_camera_may_be_silent():
    features = {**SMALL, "TriggerSource": "Software", "TriggerMode": "On"}
    with gige_camera(), tercel.Camera(GIGE, features=features, options={"stall_timeout": 0.05}) as camera:
        with pytest.raises(TimeoutError):
            camera.read(timeout=0.3)
        camera.execute("TriggerSoftware")
        assert camera.read(PATIENCE).number == 0
        assert camera.stats.reconnects == 0


@pytest.mark.parametrize("packet_socket", [True, False])
@isolated
def test_with_packet_loss_every_frame_is_whole_or_counted(packet_socket):
    events = []
    options = {"packet_socket": packet_socket, "stall_timeout": 0}
    with gige_camera("-r", "10"), tercel.Camera(GIGE, "all", SMALL, options, events.append) as camera:
        frames = list(itertools.islice(camera, 60))
    # The pictures show how many frames the camera sent between those that came.
    assert len({(ramp_start(frame) - frame.number) % 255 for frame in frames}) == 1
    assert camera.stats.incomplete > 10
    assert accounted(camera.stats) > frames[-1].number
    assert {event.kind for event in events} == {"dropped"}


@isolated
def test_a_small_socket_buffer_and_an_absent_camera_are_named():
    events = []
    options = {"packet_socket": False, "socket_buffer_size": 4096}
    with gige_camera(), tercel.Camera(GIGE, features=SMALL, options=options, on_event=events.append):
        wait_until(lambda: events)
        assert re.match("the socket buffer of 4096 bytes is smaller than a frame of 76800", events[0].message)
    with pytest.raises(tercel.NotFoundError, match="tercel devices"):
        tercel.Camera(GIGE)


@isolated
def test_a_camera_that_is_killed_and_restarted_gets_its_settings_back():
    events = []
    with gige_camera():
        camera = tercel.Camera(GIGE, features=SMALL, options={"stall_timeout": 1}, on_event=events.append)
        camera.set_feature("Height", 100)
        before = next(frame for frame in camera if frame.image.height == 100)
    wait_until(lambda: not camera.stats.connected)
    with gige_camera(), camera:
        wait_until(lambda: camera.stats.connected)
        camera.read()
        after = camera.read(PATIENCE)
        assert (after.image.width, after.image.height) == (320, 100)
        assert after.number > before.number
    assert [event.kind for event in events if event.kind != "dropped"][:2] == ["lost", "reconnected"]


@isolated
def test_devices_lists_the_cpu_the_libraries_and_the_camera(command, tmp_path):
    with gige_camera("-s", "77"):
        listed = report(command, "devices")
        [camera] = [each for each in tercel.devices().cameras if each.source.startswith("aravis://")]
        assert camera.source == "aravis://Aravis-Fake-77"
        assert {"source": camera.source, "name": camera.name} in listed["cameras"]
        with tercel.Camera(camera.source) as opened:
            assert opened.feature("DeviceID") == "77"
    assert (listed["cpu"]["isa"], listed["cpu"]["usable_cores"]) == (tercel.isa(), tercel.thread_count())
    assert {each["name"]: each["version"] for each in listed["libraries"]}["Aravis"].startswith("0.8.")

    # The library alone, without its modules.
    for file in [command, *BUILD.glob("libtercel.so*")]:
        shutil.copy(file, tmp_path)
    text = invoke("env", f"LD_PRELOAD={next(tmp_path.glob('libtercel.so*'))}", tmp_path / "tercel", "devices").stdout
    assert re.search("Aravis +missing: .*apt-get install .*libaravis-dev", text)


@pytest.mark.parametrize("example", ["watch", "watch.py"])
@isolated
def test_the_example_accounts_for_the_frames_of_a_large_camera(example, data):
    program = [sys.executable, ROOT / "examples/watch.py"] if example.endswith(".py") else [BUILD / "examples/watch"]
    with gige_camera():
        result = subprocess.run([*program, GIGE, data / SSD, "1"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert re.search(r"^[1-9]\d* delivered, 0 skipped, \d+ incomplete, \d+ missing", result.stdout, re.MULTILINE)
