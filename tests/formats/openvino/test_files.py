"""What an IR file holds beside its layers, and what can be wrong with it."""

import re
import shutil

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from formats.openvino.saving import CORE, Builder, assert_close, expected_of

import tercel
from tools.bench.description import describe
from tools.bench.inputs import make_inputs

each = pytest.mark.parametrize


@pytest.fixture
def b(tmp_path):
    """Saved already: relu(x0 + a constant)."""
    builder = Builder(tmp_path)
    builder.save(ops.relu(ops.add(builder.input((2, 3)), builder.noise(2, 3))))
    return builder


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text())
    assert count > 0
    path.write_text(text)
    return path


@each("version", [10, 11])
def test_names_order_and_types_are_those_of_openvino(tmp_path, version):
    b = Builder(tmp_path)
    x, count = b.input((2, 4), "float16"), b.input([1, 2], "int32")
    b.parameters.reverse()
    outputs = [
        *ops.split(x, np.array(1), 2).outputs()[::-1],
        ops.convert(count, "i64").output(0),
        ops.abs(count).output(0),
    ]
    for output, names in zip(outputs, [{"z"}, {"b", "a,1", "c"}, {"m"}, {"k"}], strict=True):
        output.set_names(names)
    path = edit(b.save(outputs), 'version="11"', f'version="{version}"')
    theirs, ours = CORE.read_model(path), tercel.load(path)
    for ports, infos in [(theirs.inputs, ours.inputs), (theirs.outputs, ours.outputs)]:
        assert [(info.name, info.dtype) for info in infos] == [(p.any_name, p.element_type.to_dtype()) for p in ports]
    answer = ours.run(b.feed)
    for port, expected in zip(theirs.outputs, expected_of(path, b.feed), strict=True):
        for name in port.names:
            assert_close(answer[name], expected)


def test_free_and_bounded_axes(tmp_path):
    b = Builder(tmp_path)
    x = b.input((2, 3, 5), shape=[ov.Dimension(), ov.Dimension(3), ov.Dimension(1, 8)])
    rows = ops.concat([ops.gather(ops.shape_of(x, "i32"), [0], 0), ops.constant(np.int32([3, -1]))], 0)
    b.check(ops.reshape(x, rows, False))
    model = tercel.load(b.path)
    assert model.inputs[0].shape == model.outputs[0].shape == (None, 3, None)


@each("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(b, encoding):
    expected = tercel.load(b.path).run(b.feed)[0]
    renamed = b.path.with_name("MODEL.XML")
    renamed.write_text(b.path.read_text(), encoding, newline="\r\n")
    b.path.with_suffix(".bin").rename(renamed.with_suffix(".BIN"))
    assert_close(tercel.load(renamed).run(b.feed)[0], expected)


def test_missing_and_short_weights(b):
    weights = b.path.with_suffix(".bin")
    with pytest.raises(tercel.UnsupportedError, match=r"only the weights.*model\.xml"):
        tercel.load(weights)
    with pytest.raises(tercel.InvalidArgumentError, match="path"):
        tercel.load(b.path.read_bytes())
    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(tercel.InvalidModelError, match=r"model\.bin is too short: it has 23 bytes.* 24"):
        tercel.load(b.path)
    weights.unlink()
    with pytest.raises(tercel.NotFoundError, match=r"put model\.bin beside"):
        tercel.load(b.path)


@each(
    ("pattern", "replacement", "error", "message"),
    [
        ('from-layer="0" from-port="0"', 'from-layer="3" from-port="1"', tercel.InvalidModelError, "cycle"),
        ('from-layer="0"', 'from-layer="77"', tercel.InvalidModelError, "layer 77"),
        ('<edge from-layer="1"[^>]*>', "", tercel.InvalidModelError, "no edge leads to port 1"),
        ('<layer id="1"', '<layer id="0"', tercel.InvalidModelError, "two layers"),
        ('shape="2,3"', 'shape="2000000000,3000000000"', tercel.LimitError, "too large"),
        ('shape="2,3"', 'shape="1,1,1,1,1,1,1,2,3"', tercel.LimitError, "8"),
        ('shape="2,3"', 'shape="2,three"', tercel.InvalidModelError, "'three'"),
        ('shape="2, 3"', 'shape="2000, 3000"', tercel.InvalidModelError, "24 bytes"),
        ('offset="0"', 'offset="9223372036854775807"', tercel.InvalidModelError, "too short"),
        ('offset="0"', 'offset="-8"', tercel.InvalidModelError, "offset -8"),
        ('version="11"', 'version="7"', tercel.UnsupportedError, "version 7"),
        ("(?s)<edges>.*", "", tercel.InvalidModelError, "truncated"),
        ("(</?)net", r"\1opencv_storage", tercel.UnsupportedError, "<opencv_storage>"),
        ('"numpy"', '"pdpd"', tercel.UnsupportedError, "pdpd"),
        ('type="(Add|ReLU)"', r'type="Odd\1"', tercel.UnsupportedError, "(?s)OddAdd.*OddReLU"),
    ],
)
def test_a_bad_file_is_refused(b, pattern, replacement, error, message):
    with pytest.raises(error, match=message):
        tercel.load(edit(b.path, pattern, replacement))


def test_stored_shapes_are_not_used(b):
    expected = tercel.load(b.path).run(b.feed)[0]
    assert_close(tercel.load(edit(b.path, "<dim>3</dim>", "<dim>5</dim>")).run(b.feed)[0], expected)


def test_a_long_chain_needs_no_deep_stack(tmp_path):
    count = 50_000
    inner = '<input><port id="0"/></input><output><port id="1"/></output>'
    layers = [f'<layer id="{i}" name="n{i}" type="Negative">{inner}</layer>' for i in range(count, 0, -1)]
    source = '<data shape="1" element_type="f32"/><output><port id="1"/></output>'
    layers.append(f'<layer id="0" name="x" type="Parameter">{source}</layer>')
    layers.append(f'<layer id="{count + 1}" type="Result"><input><port id="0"/></input></layer>')
    edges = [f'<edge from-layer="{i}" from-port="1" to-layer="{i + 1}" to-port="0"/>' for i in range(count + 1)]
    text = f'<net version="11"><layers>{"".join(layers)}</layers><edges>{"".join(edges)}</edges></net>'
    assert len(tercel.read(text.encode()).nodes) == count


def test_only_model_zoo_files_are_known_to_take_bgr_pixels(data, tmp_path):
    original = data / "models/landmarks-regression-retail-0009-fp32.xml"
    red = tercel.Image(np.full((48, 48, 3), [200, 0, 0], np.uint8), "rgb")
    assert red.to_input(tercel.load(original))[0, :, 0, 0].tolist() == [0, 0, 200]
    for suffix in (".xml", ".bin"):
        shutil.copyfile(original.with_suffix(suffix), tmp_path / f"own{suffix}")
    own = edit(edit(tmp_path / "own.xml", "retail-0009", "mine"), 'channels value="True"', 'channels value="False"')
    with pytest.raises(tercel.InvalidArgumentError):
        red.to_input(tercel.load(own))


@each("name", ["yunet_n_dynamic.onnx", "SqueezeNet_fp16.onnx", "face_detection_short_range.tflite"])
def test_a_model_converted_by_openvino(data, tmp_path, name):
    path = tmp_path / "converted.xml"
    ov.save_model(ov.convert_model(data / "models" / name), path)
    inputs = make_inputs(describe(path), data / "images/face.jpg")
    for actual, expected in zip(tercel.load(path).run(inputs).values(), expected_of(path, inputs), strict=True):
        assert_close(actual, expected, np.ptp(expected) * (2e-3 if expected.dtype == np.float16 else 1e-4))


@each("name", ["vww_96_int8.tflite", "mobilenet_v2_1.0_224_inat_bird_quant.tflite"])
def test_a_quantized_network_gets_the_same_products_from_either_format(data, tmp_path, name):
    def products(path):
        return [(step.kernel, step.macs) for step in tercel.load(path).plan()["steps"] if step.macs]

    ov.save_model(ov.convert_model(data / "models" / name), tmp_path / "converted.xml")
    assert products(tmp_path / "converted.xml") == products(data / "models" / name)
