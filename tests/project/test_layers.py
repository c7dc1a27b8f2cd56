"""A folder includes only from the folders above it."""

import re

from tools import ROOT

# Folders on one line may not use each other.
LAYERS = [
    "base",
    "graph",
    "formats",
    "passes",
    "simd",
    "image",
    "backends",
    "runtime",
    "tasks",
    "quantize",
    "capture",
    "pipeline",
    "cli capi",
]
DEPTHS = {folder: depth for depth, layer in enumerate(LAYERS) for folder in layer.split()}
# The folder that implements each public header.
HEADERS = {
    "error.h": "base",
    "preprocess.h": "base",
    "system.h": "base",
    "task_options.h": "base",
    "tensor.h": "base",
    "graph.h": "graph",
    "image.h": "image",
    "inspect.h": "runtime",
    "job.h": "runtime",
    "model.h": "runtime",
    "learning.h": "tasks",
    "results.h": "tasks",
    "tasks.h": "tasks",
    "compare.h": "quantize",
    "quantize.h": "quantize",
    "samples.h": "quantize",
    "camera.h": "capture",
    "devices.h": "capture",
    "stream.h": "pipeline",
    "tercel.h": "pipeline",
}


def includes(folder):
    for path in sorted((ROOT / folder).rglob("*")):
        if path.suffix in (".cc", ".h"):
            for name in re.findall(r'^\s*#\s*include "([^"]*/[^"]*)"', path.read_text(), re.MULTILINE):
                yield path.relative_to(ROOT), name


def may_include(user, name):
    folder, _, rest = name.partition("/")
    used = HEADERS[rest] if folder == "tercel" else folder
    return used == user or DEPTHS[used] < DEPTHS[user]


def test_sources_include_only_from_above():
    found = list(includes("src"))
    assert len(found) > 100
    assert [(path, name) for path, name in found if not may_include(path.parts[1], name)] == []


def test_public_headers_include_only_public_headers_from_above():
    for path, name in includes("include"):
        assert name.startswith("tercel/") and may_include(HEADERS[path.name], name), path


def test_python_and_the_examples_use_only_public_headers():
    found = [*includes("python"), *includes("examples")]
    assert [(path, name) for path, name in found if not name.startswith("tercel/")] == []
