from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tools.bench.description import Description, Input
from tools.bench.inputs import make_inputs


def input_for(shape, dtype, picture=None, shapes=None):
    model = Description(Path("model.onnx"), [Input("x", shape, np.dtype(dtype))], [], False)
    return make_inputs(model, picture, shapes)["x"]


def test_picture_takes_the_layout_and_type_of_the_input(tmp_path):
    red = tmp_path / "red.png"
    Image.new("RGB", (9, 7), (255, 0, 0)).save(red)
    assert input_for((1, 4, 6, 3), "u1", red)[0, 3, 5].tolist() == [255, 0, 0]
    assert input_for((1, 4, 6, 3), "i1", red)[0, 3, 5].tolist() == [127, -128, -128]
    assert input_for((2, 3, 4, 6), "f2", red)[1, :, 3, 5].tolist() == [1, -1, -1]


def test_free_axes_have_defaults_that_can_be_replaced():
    assert input_for((None, 3, None, 8), "f4").shape == (1, 3, 320, 8)
    assert input_for((None, 3, None, 8), "f4", shapes={"x": (2, 3, 4, 8)}).shape == (2, 3, 4, 8)


@pytest.mark.parametrize("dtype", ["f8", "i8", "u2", "?"])
def test_noise_is_seeded(dtype):
    noise = input_for((50,), dtype)
    assert noise.dtype == dtype
    assert len(np.unique(noise)) > 1
    np.testing.assert_array_equal(noise, input_for((50,), dtype))
