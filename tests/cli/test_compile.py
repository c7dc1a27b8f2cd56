import signal
import subprocess
from html.parser import HTMLParser

import numpy as np
import PIL.Image
import pytest
from cli.driving import BIRDS, invoke, refusal, report
from quantize.networks import encoder, pictures, snr

import tercel


@pytest.fixture
def folder(tmp_path):
    encoder().save(tmp_path / "float.tercel")
    np.save(tmp_path / "samples.npy", pictures(16))
    (tmp_path / "pictures").mkdir()
    for i, picture in enumerate(pictures(4)):
        PIL.Image.fromarray(((picture.transpose(1, 2, 0) + 1) * 127.5).astype("uint8")).save(
            tmp_path / f"pictures/{i}.png"
        )
    return tmp_path


@pytest.fixture
def compiling(command, folder):
    return command, "compile", folder / "float.tercel", "-o", folder / "out.tercel"


def test_one_file_holds_all_that_run_needs(command, data, tmp_path):
    out = tmp_path / "birds.tercel"
    invoke(command, "compile", data / BIRDS, "-o", out, "--labels", data / "labels/inat_bird_labels.txt")
    assert "Ara macao" in invoke(command, "run", out, data / "images/parrot.jpg").stdout
    summary = report(command, "inspect", out)
    assert (summary["task"], summary["labels"][923]) == ("classify", "Ara macao (Scarlet Macaw)")


def test_calibration_ends_with_a_report(compiling, folder):
    (folder / "s.alls").write_text("quantization_param(conv3, precision_mode=a16_w16)\nperformance_param(fps=30)")
    arguments = *compiling, "--calibrate", folder / "samples.npy", "--script", folder / "s.alls"
    result = invoke(*arguments)
    assert all(word in result.stdout for word in ("dB", "features", "1 in a16_w16: conv3", "Size", "Speed-up"))
    assert "s.alls:2: performance_param has no effect" in result.stderr
    measured = snr(encoder(), folder / "out.tercel", pictures(16)[7::8])
    assert report(*arguments)["report"]["outputs"][0]["snr_db"] == pytest.approx(measured, abs=0.01)


def test_pictures_need_their_preprocessing_which_the_file_then_keeps(command, compiling, folder):
    arguments = *compiling, "--calibrate", folder / "pictures", "--shape", "image=1x3x16x20"
    assert "--mean" in refusal(*arguments)
    assert "mean 127.5" in invoke(*arguments, "--mean", 127.5, "--std", 127.5).stderr
    model = tercel.load(folder / "out.tercel")
    assert (model.preprocess, model.outputs[0].shape) == (tercel.Preprocess(mean=127.5, std=127.5), (1, 8, 16, 20))
    (folder / "s.alls").write_text("normalization([127.5], [127.5])")
    invoke(*arguments, "--script", folder / "s.alls", "--resize", "crop")
    assert "mean 0, std 1, resize crop" in invoke(command, "inspect", folder / "out.tercel").stdout


def test_a_failure_leaves_the_old_file(compiling, folder):
    (folder / "out.tercel").write_text("old")
    (folder / "s.alls").write_text("\nquantisation_param(conv1)")
    before = sorted(folder.iterdir())
    assert "s.alls:2:1: unknown command" in refusal(*compiling, "--script", folder / "s.alls")
    assert "no such file" in refusal(*compiling, "--calibrate", folder / "missing")
    assert "give -o another file" in refusal(*compiling[:-1], folder / "float.tercel")
    assert "cannot be written" in refusal(*compiling[:-1], folder / "missing/out.tercel")
    limited = subprocess.run(
        ["bash", "-c", 'trap "" XFSZ; ulimit -f 4; exec "$@"', "-", *compiling], capture_output=True
    )
    assert limited.returncode == 1 and b"cannot be written" in limited.stderr
    killed = subprocess.run(["bash", "-c", 'ulimit -c 0 -f 4; exec "$@"', "-", *compiling])
    assert killed.returncode == -signal.SIGXFSZ
    assert (folder / "out.tercel").read_text() == "old" and sorted(folder.iterdir()) == before


def test_compare_and_the_pages(command, compiling, folder):
    invoke(*compiling, "--calibrate", folder / "samples.npy")
    models, page = (folder / "float.tercel", folder / "out.tercel"), folder / "page.html"
    comparison = report(command, "compare", *models, f"image={folder / 'samples.npy'}")
    assert ([layer["name"] for layer in comparison["layers"]], comparison["samples"]) == (["b", "d", "features"], 16)
    same = invoke(
        command, "compare", models[1], models[1], folder / "pictures/0.png", "--std", 255, "--device", "reference"
    )
    assert "no layer differs" in same.stdout
    for arguments in (("compare", *models, folder / "samples.npy"), ("profile", models[1])):
        invoke(command, *arguments, "--report", page)
        tags = []
        parser = HTMLParser()
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.append(dict(attributes))
        parser.feed(page.read_text())
        assert [tag["aria-label"] for tag in tags if "aria-label" in tag] == ["graph"] + 3 * ["histograms"]
        assert not any("src" in tag or "href" in tag for tag in tags)
