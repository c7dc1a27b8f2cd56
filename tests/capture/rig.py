"""What camera tests stand on: the optional modules, a network of their own, and servers in it."""

import contextlib
import fcntl
import functools
import os
import shutil
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tercel
from tools import ROOT

SSD = "models/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
VIDEO = "images/bottle-detection.mp4"
PATIENCE = 200  # seconds; only a test that fails waits so long
BUILD = Path(tercel.__file__).with_name("tercel").resolve().parent


def needs(module):
    """In CI, everything is installed, so that the test fails."""
    missing = not (BUILD / f"libtercel-{module}.so").exists() and not os.environ.get("CI")
    return pytest.mark.skipif(missing, reason=f"Tercel was built without {module}; run ./dev setup")


@functools.cache
def _isolation():
    for flags in ("-n", "-rn"):
        command = ["unshare", flags, "sh", "-c", 'PATH=$PATH:/sbin ip link set lo up && exec "$@"', "sh"]
        if shutil.which("unshare") and subprocess.run([*command, "true"], capture_output=True).returncode == 0:
            return command
    return None


def isolated(test):
    """Runs the test in a process whose only network is its own loopback, since camera discovery broadcasts."""

    @functools.wraps(test)
    def wrapper(**fixtures):
        if os.environ.get("TERCEL_TEST_ISOLATED"):
            assert [name for _, name in socket.if_nameindex() if _is_up(name)] == ["lo"]
            return test(**fixtures)
        if not _isolation():
            pytest.skip("cannot make a network namespace, which takes unshare, ip and the right to use them")
        name = os.environ["PYTEST_CURRENT_TEST"].rpartition(" ")[0]
        environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
        environment.update(TERCEL_TEST_ISOLATED="1", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
        command = [*_isolation(), sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", name]
        result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert result.returncode == 0 and "1 passed" in result.stdout, result.stdout + result.stderr

    return wrapper


def _is_up(interface):
    """Some kernels put idle tunnel devices in every namespace."""
    with socket.socket() as probe:
        reply = fcntl.ioctl(probe, 0x8913, struct.pack("16sH22x", interface.encode(), 0))  # SIOCGIFFLAGS
    return bool(struct.unpack("16sH22x", reply)[1] & 1)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@contextlib.contextmanager
def _server(command, table, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            listening = f"0100007F:{port:04X} 00000000:0000"
            wait_until(lambda: process.poll() is not None or listening in Path("/proc/net", table).read_text())
            assert process.poll() is None
            yield process
        finally:
            process.kill()


def gige_camera(*arguments):
    """Aravis's simulated GigE Vision camera, at aravis://127.0.0.1."""
    if not shutil.which("arv-fake-gv-camera-0.8") and not os.environ.get("CI"):
        pytest.skip("arv-fake-gv-camera-0.8 is not installed; run ./dev setup")
    return _server(["arv-fake-gv-camera-0.8", "-i", "127.0.0.1", *arguments], "udp", 3956)


def rtsp_camera(width, height, login=""):
    """GStreamer's RTSP server, with a red picture at rtsp://127.0.0.1:8554/live."""
    script = Path(__file__).with_name("rtsp_server.py")
    return _server([sys.executable, script, str(width), str(height), login], "tcp", 8554)


def accounted(stats):
    return stats.delivered + stats.waiting + stats.skipped + stats.incomplete + stats.missing
