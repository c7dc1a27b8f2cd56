import onnx
import pytest

from tools.models.builder import Builder
from tools.models.pictures import synthetic_pictures
from tools.models.weights import RandomWeights


@pytest.fixture
def small_model(tmp_path):
    """The path of a float classifier with one convolution and a free batch axis."""
    net = Builder(synthetic_pictures(4, 16, 16, seed=0), RandomWeights(seed=0))
    features = net.flatten(net.global_average_pool(net.relu(net.convolution(net.input, "conv", 8, 3))))
    model = net.finish("small", net.linear(features, "fc", 10))
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    path = tmp_path / "small.onnx"
    onnx.save(model, path)
    return path
