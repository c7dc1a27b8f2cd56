"""The programs behind `./dev`, and the places that they share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parent.parent
MODELS_FOLDER = ROOT / "build" / "models"
DEMO_FOLDER = ROOT / "build" / "demo"
DEMO_PICTURE = DEMO_FOLDER / "chelsea.png"
SHARED_DATA = ROOT.parent / "shared" / "data"

# These libraries report their use to their makers unless told not to before they are imported.
os.environ.update(ORT_DISABLE_TELEMETRY="1", OPENVINO_TELEMETRY_OPTOUT="1", HF_HUB_DISABLE_TELEMETRY="1")


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which becomes `path` only on success, so a file that exists is always complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=path.parent, prefix=".draft-") as folder:
        draft = Path(folder) / path.name
        yield draft
        draft.replace(path)
