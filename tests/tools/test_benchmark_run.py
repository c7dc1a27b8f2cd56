import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from xml.etree import ElementTree

import pytest

from tools import ROOT
from tools.bench.worker import Worker, WorkerError

# A Tercel that can be told to misbehave, which the real one cannot.
MOCK_TERCEL = """
import os, signal, types
import onnxruntime

class UnsupportedError(Exception): pass

def load(path, threads, shapes, precision):
    session = onnxruntime.InferenceSession(path)
    def run(feed):
        y = session.run(None, feed)[0]
        {fault}
        return dict(output=y)
    return types.SimpleNamespace(inputs=session.get_inputs(), run=run)

def isa(): return "mock"
def measure_peak(): return dict(fp32=1, int8=4)
def inspect(path, shapes): return dict(macs=5000, integer_macs=4000)
"""


def bench(model, fault, *options):
    folder = model.parent
    (folder / "tercel.py").write_text(MOCK_TERCEL.format(fault=fault))
    command = [sys.executable, "-m", "tools.bench", model, "--seconds=0.01", "--json=out.json", *options]
    process = subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT)}, check=False)
    return process.returncode, json.loads((folder / "out.json").read_text())["models"][0]


def test_chart_and_start_are_made_on_request(small_model):
    model = small_model.rename(small_model.with_name("a<b>&c.onnx"))
    _, record = bench(
        model, "pass", "--runtimes=tercel,onnxruntime", "--shape=input=1x3x16x16", "--chart=out.svg", "--start"
    )
    texts = [element.text for element in ElementTree.parse(model.with_name("out.svg")).iter()]
    assert model.name in texts
    assert f"{record['runtimes']['onnxruntime']['speedup']:.2f} onnxruntime" in texts
    assert list(record["start"]) == ["tercel", "onnxruntime"]
    assert all(start["added_mb"] > 0 for start in record["start"].values())


def test_agreeing_runtimes_are_compared(small_model):
    status, record = bench(small_model, "pass", "--runtimes=tercel,onnxruntime", "--shape=input=2x3x16x16")
    ours, peer = record["runtimes"].values()
    assert (status, ours["status"], record["fastest_peer"]) == (0, "agrees", "onnxruntime")
    assert record["inputs"] == {"input": [2, 3, 16, 16]}
    assert peer["speedup"] == pytest.approx(peer["median_ms"] / ours["median_ms"])
    assert ours["share_of_peak"] == pytest.approx(0.002 / ours["minimum_ms"])


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("y += 1", "wrong"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "crashed"),
        ("raise UnsupportedError('no such operator')", "unsupported"),
    ],
)
def test_fault_in_tercel_fails_the_run(small_model, fault, expected):
    status, record = bench(small_model, fault, "--runtimes=tercel")
    assert (status, record["runtimes"]["tercel"]["status"]) == (1, expected)


def test_worker_is_stopped_between_its_steps():
    with closing(Worker(iter, os.getpid, None)) as worker:
        pid = worker.step()
        assert os.WIFSTOPPED(os.waitpid(pid, os.WUNTRACED)[1])
        assert worker.step() == pid


def test_worker_that_hangs_is_given_up():
    with closing(Worker(iter, signal.pause, 0)) as worker, pytest.raises(WorkerError, match="no answer"):
        worker.step(timeout=0.1)
