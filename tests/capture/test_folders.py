import os
import subprocess
import sys
import time

import numpy as np
import pytest

import tercel


def save_gray(path, value):
    tercel.Image(np.full((6, 8), value, np.uint8), "gray").save(path.with_suffix(".png"))
    path.with_suffix(".png").rename(path)


def values(frames):
    return [int(frame.image.to_numpy("gray")[0, 0]) for frame in frames]


def test_pictures_come_in_counting_order_and_a_damaged_one_is_reported(tmp_path):
    for value, name in [(1, "shot 1.png"), (2, "shot 2.PNG"), (9, "shot 09.JPG"), (10, "shot 10.png")]:
        save_gray(tmp_path / name, value)
    (tmp_path / "shot 3.png").write_bytes((tmp_path / "shot 1.png").read_bytes()[:-20])
    for other in ("notes.txt", "._shot 1.png", "Thumbs.db"):
        (tmp_path / other).write_text("no picture")
    events = []
    with tercel.Camera(tmp_path, on_event=events.append) as camera:
        frames = list(camera)
        assert camera.read() is None
        assert (camera.strategy, camera.stats.delivered, camera.stats.incomplete) == ("all", 4, 1)
    assert values(frames) == [1, 2, 9, 10]
    assert [frame.number for frame in frames] == [0, 1, 3, 4]
    assert frames[3].file == str(tmp_path / "shot 10.png")
    assert frames[3].source == str(tmp_path)
    assert frames[0].monotonic_ns < frames[1].monotonic_ns < time.monotonic_ns()
    assert [event.kind for event in events] == ["damaged"]
    assert "shot 3.png" in events[0].message


def test_with_latest_a_folder_plays_at_its_rate(tmp_path):
    for value in range(5):
        save_gray(tmp_path / f"{value}.png", value)
    start = time.monotonic()
    frames = list(tercel.Camera(tmp_path, strategy="latest", options={"fps": 50}))
    assert values(frames)[-1] == 4
    assert time.monotonic() - start >= 4 / 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strategy": "newest"}, "give latest, latest:N or all"),
        ({"strategy": 0}, "give 1 to"),
        ({"options": {"fsp": 3}}, "no option 'fsp'; it has .*fps"),
        ({"options": {"queue": "many"}}, "queue is 'many'"),
        ({"options": {"queue": [1]}}, "give a name, with a number"),
        ({"features": {"Gain": 1}}, "no feature 'Gain'"),
        ({"give_up_after": -1}, "give_up_after"),
        ({"on_event": 3}, "on_event is a function"),
    ],
)
def test_what_is_not_understood_is_refused(tmp_path, arguments, message):
    save_gray(tmp_path / "a.png", 0)
    with pytest.raises(tercel.InvalidArgumentError, match=message):
        tercel.Camera(tmp_path, **arguments)


def test_an_empty_or_missing_folder_is_an_error(tmp_path):
    with pytest.raises(ValueError, match=r"has no \.jpg"):
        tercel.Camera(tmp_path)
    with pytest.raises(FileNotFoundError, match="no such file, folder or device"):
        tercel.Camera(tmp_path / "absent")


def test_a_handler_may_close_its_camera(tmp_path):
    for number in range(9):
        save_gray(tmp_path / f"{number}.png", number)
    (tmp_path / "5.png").write_bytes(b"")
    camera = tercel.Camera(tmp_path, on_event=lambda event: camera.close())
    assert values(camera)[:2] == [0, 1]
    assert camera.read() is None


PROGRAM = """
import os, sys, tercel
camera = tercel.Camera(sys.argv[1], on_event=print)
running = tercel.stream(camera, lambda image: 1)
next(running)
if os.fork() == 0:
    for use in (camera.read, running.read):
        try:
            use()
        except tercel.DeviceError as error:
            print(error)
    sys.exit()
assert os.wait()[1] == 0
print(next(running)[0].number)
"""


def test_the_child_of_a_fork_gets_an_error_and_both_exit_with_the_camera_open(tmp_path):
    for number in range(20):
        save_gray(tmp_path / f"{number}.png", number)
    result = subprocess.run([sys.executable, "-W", "ignore", "-c", PROGRAM, tmp_path], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (os.EX_OK, "")
    assert result.stdout.count("opened before a fork") == 2
    assert result.stdout.endswith("\n1\n")
