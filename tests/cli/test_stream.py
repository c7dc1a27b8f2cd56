import json
import os
import pty
import shutil
import signal
import subprocess

import numpy as np
import pytest
from capture.rig import SSD, VIDEO, needs
from cli.driving import BIRDS, invoke, refusal, report

import tercel


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture
def folder(data, tmp_path):
    (tmp_path / "in").mkdir()
    shutil.copy(data / "images/parrot.jpg", tmp_path / "in/1.jpg")
    (tmp_path / "in/2.jpg").write_bytes((data / "images/parrot.jpg").read_bytes()[:5000])
    shutil.copy(data / "images/000000252219.jpg", tmp_path / 'in/3 "\n.jpg')
    return tmp_path / "in"


def test_a_folder_gives_what_run_gives_and_a_damaged_picture_is_reported(command, data, folder):
    result = invoke(command, "stream", folder, data / SSD, "--threshold", "0.5")
    first, last = lines(result)
    assert (first["frame"], last["frame"], last["file"]) == (0, 2, str(folder / '3 "\n.jpg'))
    expected = report(command, "run", data / SSD, last["file"], "--threshold", "0.5")["results"][0]["detections"]
    assert last["results"] == [{"model": str(data / SSD), "detections": expected}]
    assert last["stats"] == {"delivered": 2, "skipped": 0, "incomplete": 1, "missing": 0, "reconnects": 0}
    assert "2.jpg: " in result.stderr
    assert "2 delivered, 0 skipped, 1 incomplete" in result.stderr


def test_each_model_has_options_of_its_own(command, data, folder):
    labels = data / "labels/inat_bird_labels.txt"
    clauses = "each", data / BIRDS, "--labels", labels, "also", data / BIRDS, "--top", "2", "each", data / BIRDS
    assert "starts with a detector" in refusal(command, "stream", folder, data / SSD, *clauses)
    [line] = lines(invoke(command, "stream", folder, data / SSD, *clauses[:-2], "also", data / BIRDS, "--frames", "1"))
    found, two, five = line["results"]
    assert found["detections"][0]["results"][0]["classes"][0]["label"] == "Ara macao (Scarlet Macaw)"
    assert (len(two["classes"]), len(five["classes"])) == (2, 5)


def test_a_password_is_not_repeated_in_a_complaint(command, data):
    url = "rtsp://me:hunter2@127.0.0.1/live"
    assert "hunter2" not in refusal(command, "stream", data / SSD, url)  # in the wrong order
    assert "hunter2" not in refusal(command, "stream", "a", data / SSD, f"--sauce={url}", status=2)


@needs("gstreamer")
def test_each_source_gets_its_annotated_video(command, data, folder, tmp_path):
    two = "videotestsrc num-buffers=2 ! queue"
    invoke(command, "stream", folder, data / SSD, "--source", two, "--draw", tmp_path / "out.mkv")
    drawn, _ = tercel.Camera(tmp_path / "out-1.mkv")
    parrot = tercel.Image.open(folder / "1.jpg")
    expected = tercel.draw(parrot, tercel.Detector(tercel.load(data / SSD))(parrot)).to_numpy().astype(int)
    marks = (expected != parrot.to_numpy()).any(axis=2)
    actual = drawn.image.to_numpy()[: parrot.height, : parrot.width]
    assert np.abs(actual - expected)[marks].mean() < np.abs(parrot.to_numpy() - expected)[marks].mean() / 3
    assert len(list(tercel.Camera(tmp_path / "out-2.mkv"))) == 2

    video = shutil.copy(data / VIDEO, tmp_path)
    assert "would replace" in refusal(command, "stream", video, data / SSD, "--draw", video)


@needs("gstreamer")
def test_a_terminal_shows_the_status_and_an_interruption_finishes_the_video(command, data, tmp_path):
    terminal, its_end = pty.openpty()
    arguments = [command, "stream", "test://", data / SSD, "--feature", "Width=160", "--draw", tmp_path / "out.mp4"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=its_end) as process:
        os.close(its_end)
        shown = b""
        while b"fps, latency" not in shown:
            shown += os.read(terminal, 1000)
        process.send_signal(signal.SIGINT)
        count = len(process.stdout.readlines())
    os.close(terminal)
    assert process.returncode == 0
    assert [frame.image.width for frame in tercel.Camera(tmp_path / "out.mp4")] == [160] * count
