"""Random graphs agree with ONNX Runtime. TERCEL_RANDOM_GRAPHS=N tries N of each kind in place of the usual few."""

import os

import numpy as np
import pytest
from formats.onnx.building import check, load, peer_outputs
from formats.onnx.random_graphs import float_graph, quantized_graph

SEEDS = range(int(os.environ.get("TERCEL_RANDOM_GRAPHS", "400")))


@pytest.mark.parametrize("seed", SEEDS)
def test_float_graph(seed):
    check(*float_graph(seed))


@pytest.mark.parametrize("seed", SEEDS)
def test_quantized_graph(seed):
    model, inputs = quantized_graph(seed)
    expected = peer_outputs(model, inputs)
    reference = list(load(model, device="reference").run(inputs).values())
    np.testing.assert_allclose(reference[0].astype(int), expected[0].astype(int), rtol=0, atol=1, strict=True)
    for actual, wanted in zip(reference[1:], expected[1:], strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)
    for actual, wanted in zip(load(model).run(inputs).values(), reference, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)
