import numpy as np
import onnx
import pytest

from tools import written_whole
from tools.bench.description import describe
from tools.bench.runtimes import run
from tools.models import _float_model, export
from tools.models.builder import Builder
from tools.models.networks import NETWORKS
from tools.models.pictures import synthetic_pictures
from tools.models.weights import CheckpointWeights, RandomWeights

PUBLISHED_GMAC = {
    "mobilenet_v2": 0.30,
    "mobilenet_v3_large": 0.22,
    "efficientnet_b0": 0.39,
    "resnet18": 1.81,
    "resnet50": 4.09,
    "arcface_r50": 6.31,
    "pips_encoder": 8.73,
    "vit_b": 16.85,  # without the products of attention
    "yolov8n": 4.37,
}


def output_of(path, picture):
    return run("onnxruntime-exact", describe(path), {"input": picture[None]})["output"][0]


@pytest.mark.parametrize("name", NETWORKS)
def test_network_has_its_published_cost_and_computes_what_the_builder_expects(name, tmp_path):
    network, random, macs = NETWORKS[name], RandomWeights(seed=0), []

    def counted(layer, respond):
        weights, bias, response = random(layer, respond)
        if len(layer.shape) > 1:
            macs.append(weights[0].size * response[0].size)
        return weights, bias, response

    pictures = synthetic_pictures(2, network.side, network.side, seed=0)
    builder = Builder(pictures, counted)
    result = network.define(builder)
    path = tmp_path / "model.onnx"
    onnx.save(builder.finish(name, result), path)

    assert round(sum(macs) / 1e9, 2) == PUBLISHED_GMAC[name]
    onnx.checker.check_model(path, full_check=True)
    np.testing.assert_allclose(output_of(path, pictures[0]), result.samples[0], atol=1e-3)


def test_export_is_reproducible_and_int8_follows_the_picture(tmp_path):
    first = [export("mobilenet_v2", precision, tmp_path / "a") for precision in ("fp32", "int8")]
    _float_model.cache_clear()
    second = [export("mobilenet_v2", precision, tmp_path / "b") for precision in ("fp32", "int8")]
    assert [path.read_bytes() for path in first] == [path.read_bytes() for path in second]

    one, other = synthetic_pictures(2, 224, 224, seed=99)
    exact, quantized = (output_of(path, one) for path in first)
    assert 0.3 < exact.std() < 10
    assert np.std(exact - output_of(first[0], other)) > 3 * np.std(exact - quantized)


def test_batch_norm_of_a_checkpoint_is_folded():
    values = {"bn.weight": 3, "bn.bias": 1, "bn.running_mean": 4, "bn.running_var": 4}
    tensors = {"conv.weight": np.full((1, 1, 1, 1), 2.0)} | {name: np.array([x]) for name, x in values.items()}
    net = Builder(np.full((1, 1, 1, 1), 5.0), CheckpointWeights(tensors))
    assert net.convolution(net.input, "conv", 1, norm="bn").samples.item() == pytest.approx(10, abs=1e-4)


def test_interrupted_write_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), written_whole(tmp_path / "model.onnx") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []
