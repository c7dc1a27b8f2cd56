import math

import numpy as np
import pytest
from formats.onnx.building import noise
from quantize.networks import decibels, encoder, graph_of, outputs, pictures, quantize

import tercel

SAMPLES = pictures(3)


def test_each_figure_is_that_of_the_layers_own_values():
    graph = encoder()
    small = quantize(graph, pictures(8, seed=1))
    comparison = tercel.compare(graph, small, SAMPLES)
    assert (list(comparison.layers), list(comparison.outputs)) == (["b", "d", "features"], ["features"])
    assert (comparison.samples, comparison.first_to_differ) == (3, "b")
    for name, difference in comparison.layers.items():
        for one in (graph, small):
            one.add_output(name)
        exact, noisy = outputs(graph, SAMPLES, name), outputs(small, SAMPLES, name)
        assert difference.snr == pytest.approx(decibels(exact, noisy), abs=0.01)
        assert difference.max_error == pytest.approx(np.abs(exact - noisy).max(), rel=1e-3)
        assert f"{difference.snr:.1f} dB" in str(comparison)


def test_a_layer_that_is_off_by_one_is_named():
    def network(offset):
        text = """g (float[1, 3, 24, 24] x) => (float[?, ?, ?, ?] y) {
          a = Conv(x, u)  b = Conv(a, v, offset)  y = Conv(b, w)
        }"""
        return graph_of(text, u=(8, 3, 3, 3), v=(8, 8, 3, 3), w=(8, 8, 1, 1), offset=np.full(8, offset, "f"))

    comparison = tercel.compare(network(0), network(1), SAMPLES)
    assert (comparison.first_to_differ, comparison.noisiest) == ("b", "b")
    assert comparison.layers["a"].snr == math.inf and comparison.layers["b"].max_error == pytest.approx(1, abs=1e-4)


def test_two_devices_agree():
    comparison = tercel.compare(encoder(), encoder(), SAMPLES[0], devices=("reference", "cpu"))
    assert comparison.first_to_differ is None and 80 < comparison.outputs["features"].snr < math.inf


def test_large_channels_do_not_hide_small_ones():
    def scaled(factors):
        return graph_of(
            "g (float[1, 2, 100] x) => (float[?, ?, ?] y) { y = Mul(x, k) }", k=np.array(factors, "f")[:, None]
        )

    difference = tercel.compare(scaled([640, 1]), scaled([640, 0]), noise(1, 2, 100)).outputs["y"]
    assert difference.snr > 50 and difference.channel_snr == pytest.approx(3, abs=0.1)


def test_each_model_takes_pictures_in_its_own_way():
    graph, image = encoder(), tercel.Image(np.random.default_rng(0).integers(0, 256, (30, 40, 3), "uint8"), "rgb")
    edited = tercel.apply_script(graph, "normalization([127.5], [127.5])\ninput_conversion(bgr_to_rgb)")
    assert tercel.compare(graph, edited, image, tercel.Preprocess(mean=127.5, std=127.5)).outputs["features"].snr > 80
    with pytest.raises(tercel.InvalidArgumentError, match="does not say how pictures become"):
        tercel.compare(graph, edited, image)
    small = quantize(graph, image, preprocess=tercel.Preprocess(std=255))
    assert tercel.compare(graph, small, image).outputs["features"].snr > 30
