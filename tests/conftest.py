import os
import signal
from pathlib import Path

import pytest

import tools  # noqa: F401  (turns the peers' telemetry off, before any test imports one)

# A shell starts background jobs with Ctrl-C ignored, which the programs that the tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of real models, pictures and labels: $TERCEL_DATA, or ../shared/data beside the checkout."""
    folder = Path(os.environ.get("TERCEL_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
    if not (folder / "models").is_dir():
        message = f"there are no real models in {folder}; set TERCEL_DATA"
        if os.environ.get("CI"):
            pytest.fail(message)
        pytest.skip(message)
    return folder


@pytest.fixture(scope="session")
def command():
    """The `tercel` program that belongs to the package under test. In a build folder, examples/ is beside it."""
    import tercel

    return Path(tercel.__file__).with_name("tercel").resolve()
