"""What a TFLite file holds beside its operators, and what can be wrong with it."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from formats.tflite.building import Builder, assert_close, record, schema

import tercel


def test_signature_names_are_keys_and_the_order_is_that_of_the_tensors():
    b = Builder()
    x, y = b.input((3,)), b.input((3,))
    outputs = b.graph.outputs = [b.add(name, [x, y]) for name in ("SUB", "ADD", "MUL")]

    def named(**tensors):
        return [record("TensorMap", name=name, tensorIndex=index) for name, index in tensors.items()]

    results = named(a=outputs[1], m=outputs[2], z=outputs[0])
    b.model.signatureDefs = [record("SignatureDef", signatureKey="s", inputs=named(first=y, second=x), outputs=results)]
    feed = dict(zip(["second", "first"], b.feed.values(), strict=True))
    model = tercel.load(b.bytes())
    answer = model.run(feed)
    assert [info.name for info in model.outputs] == list(answer) == [f"t{index}" for index in outputs]
    for name, expected in Interpreter(model_content=b.bytes()).get_signature_runner()(**feed).items():
        assert_close(answer[name], expected)


def test_a_free_batch_leaves_the_other_lengths_known():
    """As Keras writes a transposed convolution: its shape is packed from the input's, in int32."""
    b = Builder()
    x = b.input((1, 4, 5, 2), shapeSignature=[-1, 4, 5, 2])
    shape = b.add("SHAPE", [x], "Shape", outType=2, out="int32")
    bounds = [b.ints([number]) for number in (0, 1, 1)]
    batch = b.add("STRIDED_SLICE", [shape, *bounds], "StridedSlice", shrinkAxisMask=1, out="int32")
    shape = b.add("PACK", [batch, b.ints(8), b.ints(10), b.ints(3)], "Pack", valuesCount=4, out="int32")
    x = b.add("TRANSPOSE_CONV", [shape, b.constant((3, 3, 3, 2)), x], "TransposeConv", strideH=2, strideW=2)
    b.add("RESHAPE", [x, b.add("PACK", [batch, b.ints(240)], "Pack", valuesCount=2, out="int32")])
    assert tercel.load(b.bytes()).outputs[0].shape == (None, 240)
    b.feed["t0"] = b.noise((3, 4, 5, 2))
    b.check()


def test_a_buffer_after_the_flatbuffer_at_an_odd_offset():
    b = Builder()
    b.add("ADD", [b.input([1, 2]), b.constant([0, 0])])
    b.model.buffers[-1] = record("Buffer", offset=1001, size=8)
    file = b.bytes().ljust(1001) + np.float32([10, 20]).tobytes()
    assert tercel.load(file).run(b.feed)[0].tolist() == [11, 22]
    with pytest.raises(tercel.InvalidModelError, match="truncated"):
        tercel.load(file[:-1])


def composite(subgraph):
    b = Builder()
    b.add("STABLEHLO_COMPOSITE", [b.input([-1, 2])])
    b.graph.operators[0].builtinOptions2Type = schema.BuiltinOptions2.StableHLOCompositeOptions
    b.graph.operators[0].builtinOptions2 = record("StableHLOCompositeOptions", decompositionSubgraphIndex=subgraph)
    return b


def test_a_composite_operator_is_its_decomposition():
    b = composite(1)
    with b.subgraph(("float32", [2])) as inputs:
        b.add("ABS", inputs)
    assert b.answer()[0].tolist() == [1, 2]


def test_a_subgraph_that_holds_itself_is_refused():
    with pytest.raises(tercel.LimitError, match="64 levels"):
        composite(0).answer()


@pytest.mark.parametrize("condition", [True, False])
def test_if(condition):
    b = Builder()
    b.add("IF", [b.input([condition], "bool"), b.input((3,))], "If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    for name in ("EXP", "NEG"):
        with b.subgraph(("float32", [3])) as inputs:
            b.add(name, inputs)
    b.check()


def counting_loop(step):
    """Writes the tanh of each row over the next, as a recurrent layer does."""
    b = Builder()
    b.add(
        "WHILE",
        [b.ints([0]), b.input((5, 3))],
        "While",
        condSubgraphIndex=1,
        bodySubgraphIndex=2,
        out=["int32", "float32"],
    )
    carried = ("int32", [1]), ("float32", [5, 3])
    with b.subgraph(*carried) as (index, _):
        b.add("LESS", [index, b.ints([4])], out="bool")
    with b.subgraph(*carried) as (index, rows):
        following = b.add("ADD", [index, b.ints([step])], out="int32")
        row = b.add("TANH", [b.add("GATHER", [rows, index])])
        start = b.add("CONCATENATION", [following, b.ints([0])], "Concatenation", out="int32")
        b.graph.outputs = [following, b.add("DYNAMIC_UPDATE_SLICE", [rows, row, start])]
    return b


def test_a_loop_with_a_counter():
    counting_loop(1).check()


def test_a_loop_without_end_is_refused():
    with pytest.raises(tercel.UnsupportedError, match="fixed number of steps"):
        counting_loop(0).answer()


def test_all_unknown_operators_are_listed_at_once():
    b = Builder()
    x = b.add("Mystery", [b.add("RELU", [b.input((4,))])], custom=b"")
    b.add("ADD", [b.add("RFFT2D", [x]), b.tensor("string", [1])])
    with pytest.raises(tercel.UnsupportedError) as error:
        b.answer()
    assert all(name in str(error.value) for name in ("Mystery", "RFFT2D", "its type, number 5"))


def test_the_edge_tpu_file_is_refused_with_what_to_give(data):
    with pytest.raises(tercel.UnsupportedError, match=r"Edge TPU.*without '_edgetpu'"):
        tercel.load(data / "models/split_concat_edgetpu.tflite")


@pytest.mark.parametrize("kept", [9, 1000, 1_000_000, -30_000, -1000, -10])
def test_a_truncated_file_is_refused(data, kept):
    with pytest.raises(tercel.InvalidModelError, match="truncated"):
        tercel.read((data / "models/mobilenet_v2_1.0_224_inat_bird_quant.tflite").read_bytes()[:kept])


def test_labels_and_normalization_come_from_the_metadata(data):
    path = data / "models/mobilenet_v1_0.25_224_1_metadata_1.tflite"
    picture = tercel.Image.open(data / "images/parrot.jpg")
    packed = zipfile.ZipFile(path)
    labels = packed.read("labels.txt").decode().splitlines()
    expected = tercel.Classifier(path, labels=labels, preprocess=tercel.Preprocess(mean=127.5, std=127.5))(picture)
    assert tercel.Classifier(path)(picture) == expected
    assert expected[0].label == "macaw"

    # The same when they are compressed and saved on Windows.
    model = io.BytesIO(path.read_bytes()[: packed.infolist()[0].header_offset])
    with zipfile.ZipFile(model, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("labels.txt", "\ufeff" + "\r\n".join(labels))
    assert tercel.Classifier(tercel.load(model.getvalue()))(picture) == expected
