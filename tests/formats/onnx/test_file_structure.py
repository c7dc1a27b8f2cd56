"""External weights, functions, node order, and the files that must be refused."""

import numpy as np
import onnx
import pytest
from formats.onnx.building import check, load, noise, parse
from onnx import TensorProto, helper

import tercel

WEIGHTS = noise(4, 64)


def save_with_external_weights(folder, **changes):
    folder.mkdir(exist_ok=True)
    model = parse("g (float[1,4] x) => (float[1,64] y) { p = MatMul(x, w) y = Add(p, b) }", w=WEIGHTS, b=WEIGHTS[0])
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = changes.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def assert_has_its_weights(model):
    x = noise(1, 4)
    np.testing.assert_allclose(model.run(x)[0], x @ WEIGHTS + WEIGHTS[0], atol=1e-5)


def test_external_weights_are_read_at_load(tmp_path, monkeypatch):
    save_with_external_weights(tmp_path)
    monkeypatch.chdir(tmp_path)
    model = tercel.load("model.onnx")
    (tmp_path / "weights.bin").unlink()
    assert_has_its_weights(model)


def test_external_weights_behind_links_as_in_a_download_cache(tmp_path):
    save_with_external_weights(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{name}")
    assert_has_its_weights(tercel.load(tmp_path / "snapshot" / "model.onnx"))


@pytest.mark.parametrize(
    "location", ["../model2/weights.bin", "a/../../model2/weights.bin", "{other}", "link", "linked/weights.bin", ""]
)
def test_external_weights_outside_the_folder_are_refused(tmp_path, location):
    other = save_with_external_weights(tmp_path / "model2").with_name("weights.bin")
    path = save_with_external_weights(tmp_path / "model", location=location.format(other=other))
    path.with_name("link").symlink_to(other)
    path.with_name("linked").symlink_to(other.parent)
    with pytest.raises(tercel.InvalidModelError, match="outside the model's folder"):
        tercel.read(path)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"location": "gone.bin"}, tercel.NotFoundError, r"gone\.bin"),
        ({"offset": "1000"}, tercel.InvalidModelError, "has only 1280"),
        ({"offset": str(2**64 - 8)}, tercel.InvalidModelError, "has only 1280"),
        ({"offset": "-8"}, tercel.InvalidModelError, "offset"),
        ({"length": "16"}, tercel.InvalidModelError, "16 bytes"),
    ],
)
def test_missing_or_short_external_weights_are_refused(tmp_path, changes, error, words):
    with pytest.raises(error, match=words):
        tercel.read(save_with_external_weights(tmp_path, **changes))


def test_external_weights_need_a_path(tmp_path):
    with pytest.raises(tercel.InvalidArgumentError, match="by its path"):
        tercel.load(save_with_external_weights(tmp_path).read_bytes())


FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>'


def test_functions_pass_on_attributes_and_optional_inputs():
    model = parse(f"""
        g (float[2,5] x) => (float[2,5] y, float[2,5] z) {{
            a = local.Twice<slope = 0.3>(x)
            y = local.Leak(a)
            top = Constant<value_float = 0.25>()
            z = local.Leak<alpha = 2.0>(y, top)
        }}
        {FUNCTION} Leak <alpha: float = 0.5> (x, top) => (y) {{
            a = LeakyRelu<alpha: float = @alpha>(x)
            y = Clip(a, , top)
        }}
        {FUNCTION} Twice <slope> (x) => (y) {{
            a = local.Leak<alpha: float = @slope>(x)
            y = local.Leak<alpha: float = @slope>(a)
        }}
    """)
    x = noise(2, 5)
    y, z = load(model).run(x).values()
    np.testing.assert_allclose(y, np.where(x < 0, x * 0.3 * 0.3 * 0.5, x), rtol=1e-6)
    np.testing.assert_allclose(z, np.where(y < 0, 2 * y, y).clip(max=0.25), rtol=1e-6)
    names = [name for node in tercel.read(model.SerializeToString()).nodes for name in node.outputs]
    assert len(set(names)) == len(names)
    assert {"a", "y", "z"} <= set(names)


def test_a_function_that_calls_itself_is_refused():
    model = parse(f"g (float[1] x) => (float[1] y) {{ y = local.F(x) }} {FUNCTION} F (x) => (y) {{ y = local.F(x) }}")
    with pytest.raises(tercel.LimitError, match="64 deep"):
        load(model)


def test_functions_that_double_at_each_level_are_refused():
    levels = [f"{FUNCTION} F{n} (x) => (y) {{ a = local.F{n - 1}(x) y = local.F{n - 1}(a) }}" for n in range(1, 50)]
    model = parse(
        f"g (float[1] x) => (float[1] y) {{ y = local.F49(x) }} {FUNCTION} F0 (x) => (y) {{ y = Neg(x) }}"
        + " ".join(levels)
    )
    with pytest.raises(tercel.LimitError, match="1000000 nodes"):
        load(model)


def field(number, payload):
    """A length-delimited protobuf field: the protobuf library itself refuses to nest deeply."""
    length, size = b"", len(payload)
    while size > 127:
        length, size = length + bytes([size % 128 + 128]), size // 128
    return bytes([number * 8 + 2]) + length + bytes([size]) + payload


def nested_ifs(depth):
    def graph(text):
        return onnx.parser.parse_graph(text).SerializeToString()

    body = graph("b () => (float[1] y) { y = Neg(x) }")
    for level in range(depth):
        node = helper.make_node(
            "If", ["c"], ["y"], else_branch=onnx.parser.parse_graph("b () => (float[1] e) { e = Abs(x) }")
        )
        branch = field(5, field(1, b"then_branch") + field(6, body))
        inputs = "float[1] x, bool c" if level == depth - 1 else ""
        body = field(1, node.SerializeToString() + branch) + graph(f"b ({inputs}) => (float[1] y) {{ }}")
    return b"\x08\x0a" + field(7, body) + field(8, helper.make_opsetid("", 21).SerializeToString())


def test_subgraphs_may_be_nested_to_the_limit_and_no_further():
    model = tercel.load(nested_ifs(64))
    assert [model.run({"x": np.float32([2]), "c": np.array(c)})[0].item() for c in (True, False)] == [-2, 2]
    with pytest.raises(tercel.LimitError, match="64 deep"):
        tercel.load(nested_ifs(65))


def test_too_many_nodes_are_refused():
    with pytest.raises(tercel.LimitError, match="1000000 nodes"):
        tercel.load(b"\x08\x0a" + field(7, field(1, b"") * 1_000_001))


def test_nodes_may_come_in_any_order():
    model = parse("""g (float[3] x, bool c) => (float[3] y) {
        y = If(c) <then_branch = t () => (float[3] r) { r = Neg(b) }, else_branch = e () => (float[3] s) { s = Exp(a) }>
        b = Add(a, x)
        a = Abs(x)
    }""")
    assert load(model).run({"x": np.float32([-1, 0, 2]), "c": np.array(True)})[0].tolist() == [0, 0, -4]


@pytest.mark.parametrize(
    ("nodes", "error", "words"),
    [
        ("a = Add(x, y) y = Neg(a)", tercel.InvalidModelError, "cycle"),
        ("y = Add(x, y)", tercel.InvalidModelError, "cycle"),
        ("y = Neg(x) y = Abs(x)", tercel.InvalidModelError, "two nodes write"),
        ("y = Neg(nowhere)", tercel.InvalidModelError, "nowhere"),
        ("s = Constant<value_ints = [4000000000, 4000000000, 1]>() y = Expand(x, s)", tercel.LimitError, "too large"),
        ("s = Constant<value_ints = [1000000, 1000000]>() y = Expand(x, s)", tercel.LimitError, "MB"),
        ("s = Constant<value_ints = [1, 1, 1, 1, 1, 1, 1, 1, 1]>() y = Reshape(x, s)", tercel.LimitError, "9 axes"),
        ("y = Relu<leak = 1>(x)", tercel.UnsupportedError, "leak"),
    ],
)
def test_unsound_graphs_are_refused(nodes, error, words):
    with pytest.raises(error, match=words):
        load(parse(f"g (float[1] x) => (y) {{ {nodes} }}"))


def test_every_unsupported_operator_is_listed_at_once():
    model = parse("""g (float[3] x, bool c) => (float[3] y) {
        a = local.First(x)
        b = Relu(a)
        d = local.Second(b)
        e = If(c) <then_branch = t () => (r) { r = local.Third(x) }, else_branch = u () => (s) { s = local.Fourth(x) }>
        f = Cast<to = 1>(brain)
        y = Sum(d, e, f)
    }""")
    model.graph.initializer.append(helper.make_tensor("brain", TensorProto.BFLOAT16, [1], [1]))
    with pytest.raises(tercel.UnsupportedError) as raised:
        load(model)
    assert all(word in str(raised.value) for word in ("First", "Second", "Third", "Fourth", "bfloat16"))


def test_opsets_before_7_are_refused():
    with pytest.raises(tercel.UnsupportedError, match="version_converter"):
        load(parse("g (float[1] x) => (float[1] y) { y = Add(x, x) }", opset=6))


def test_every_truncation_is_refused():
    whole = parse("g (float[1,4] x) => (y) { y = MatMul(x, w) }", w=noise(4, 2))
    del whole.opset_import[1:]
    data = whole.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(tercel.InvalidModelError):
            tercel.load(data[:length])


def test_float16_files_run_in_float32():
    model = parse("g (float16[2] x) => (float16[2] y) { a = Mul(x, k) y = Div(a, k) }", k=np.float16(1000))
    assert load(model).run(np.float16([1000, -3]))[0].tolist() == [1000, -3]
    check(
        parse(
            "g (float16[2,8] x) => (float16[2,8] y) { y = LayerNormalization<epsilon = 1e-12>(x, k) }",
            k=np.ones(8, np.float16),
        ),
        {"x": noise(2, 8).astype(np.float16)},
    )
