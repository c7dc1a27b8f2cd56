"""A buffer is understood or refused."""

import array
import ctypes
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runtime.tiny import assert_same, convolution, model, node, noise, peer

import tercel

X = noise(1, 3, 4, 6)


@pytest.fixture(scope="module", params=["cpu", "reference"])
def conv(request):
    return tercel.load(convolution(), device=request.param)


@pytest.fixture(scope="module")
def three():
    nodes = [node("Sub", "q p", "z"), node("Neg", "q", "a"), node("Abs", "p", "m")]
    return tercel.load(model(nodes, {"q": [2, 3], "p": [2, 3]}, "z a m"))


@st.composite
def laid_out(draw, values):
    """A copy of `values` with its axes in any order, any of them spread out or reversed, at any byte offset."""
    order = draw(st.permutations(range(values.ndim)))
    steps = [draw(st.sampled_from([1, -1, 2, -3])) for _ in order]
    shape = [values.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)]
    offset = draw(st.integers(0, 7))
    whole = np.ndarray(shape, values.dtype, bytearray(int(np.prod(shape)) * values.itemsize + offset), offset)
    view = whole[tuple(slice(None, None, step) for step in steps)].transpose(np.argsort(order))
    view[...] = values
    return view


@settings(derandomize=True, deadline=None, database=None)
@given(laid_out(X), laid_out(np.zeros((1, 5, 4, 6), np.float32)), st.booleans())
def test_any_strides_and_alignment_equal_a_contiguous_copy(conv, x, out, writable):
    x.flags.writeable = writable
    assert conv.run(x, out={"y": out})["y"] is out
    np.testing.assert_array_equal(out, conv.run(X)[0])
    np.testing.assert_array_equal(x, X)


def test_a_broadcast_input(conv):
    x = np.broadcast_to(noise(3, 1, 6), X.shape)
    assert_same(conv.run(x), peer(convolution(), x=x.copy()))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_any_float_type_without_its_batch_axis(conv, dtype):
    x = X.astype(dtype)
    assert_same(conv.run(x[0]), peer(convolution(), x=x.astype(np.float32)))


def test_objects_that_are_not_numpy_arrays():
    class Exchanged:
        def __dlpack__(self, **options):
            return np.float32([1, 2]).__dlpack__(**options)

        def __dlpack_device__(self):
            return 1, 0

    class Convertible:
        def __array__(self, dtype=None, copy=None):
            return np.float32([1, 2])

    negate = tercel.load(model([node("Neg", "x", "y")], {"x": [2]}, "y"))
    for x in (Exchanged(), Convertible(), array.array("d", [1, 2]), (ctypes.c_float * 2)(1, 2)):
        assert negate.run(x)[0].tolist() == [-1, -2]


def test_a_bool_of_any_byte_is_true():
    cast = tercel.load(model([node("Cast", "x", "y", to=1)], {"x": (bool, [3])}, "y"))
    assert cast.run(np.uint8([0, 1, 200]).view(bool))[0].tolist() == [0, 1, 1]


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (noise(1, 4, 6, 3), r"'x' is float32\[1, 3, 4, 6\] in NCHW.*float32\[1, 4, 6, 3\].*NHWC.*\(0, 3, 1, 2\)"),
        (noise(4, 6, 3), r"NHWC.*NCHW.*\(2, 0, 1\)"),
        (X.ravel(), r"float32\[72\]"),
        (noise(2, 3, 4, 6), r"float32\[2, 3, 4, 6\]"),
        (noise(1, 1, 3, 4, 6), r"float32\[1, 1, 3, 4, 6\]"),
        (noise(*[1] * 12), r"'x' is float32\[1, 3, 4, 6\]"),
        (noise(0), r"float32\[0\]"),
        (X.astype(np.int32), r"'x' is float32.*int32"),
        (X.tobytes(), r"uint8\[288\]"),
        (X.astype(">f4"), r"'x'.*>f4.*byte order"),
        (X.astype(np.complex64), r"'x'.*complex64"),
        (X.astype(object), r"'x'.*object"),
        (np.zeros(X.shape, "datetime64[s]"), r"'x'.*datetime64"),
        (None, r"'x' is a NoneType"),
        ("parrot.jpg", r"'x' is a str"),
        (X.tolist(), r"'x' is a list"),
        ([X, X], r"has 1 input"),
        ({}, r"'x' is missing"),
        ({"data": X}, r"no input 'data'; it has 'x'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_input_is_named(conv, x, words):
    with pytest.raises(tercel.InvalidArgumentError, match=words):
        conv.run(x)


def test_names_and_order_are_kept(three):
    q, p = noise(2, 3), noise(2, 3, seed=1)
    assert [info.name for info in three.inputs + three.outputs] == ["q", "p", "z", "a", "m"]
    for outputs in (three.run({"p": p, "q": q}), three.run([q, p]), pickle.loads(pickle.dumps(three.run((q, p))))):
        assert list(outputs) == ["z", "a", "m"]
        assert_same(outputs, [q - p, -q, abs(p)])
        assert outputs[1] is outputs["a"]
        assert outputs[-1] is outputs["m"]
    with pytest.raises(KeyError, match="'z', 'a', 'm'"):
        outputs["b"]
    with pytest.raises(IndexError):
        outputs[3]
    with pytest.raises(ValueError, match="'q', 'p'"):
        three.run(q)


def test_outputs_that_are_inputs_constants_or_repeated_are_the_callers_own():
    loaded = tercel.load(model([node("Identity", "x", "y")], {"x": [2]}, "y x k y", k=np.float32([7])))
    x = np.float32([1, 2])
    for result in loaded.run(x).values():
        result[...] = 0
    assert {name: y.tolist() for name, y in loaded.run(x).items()} == {
        "y": [1, 2],
        "x": [1, 2],
        "k": [7],
        "y_1": [1, 2],
    }


def test_results_outlive_later_runs_and_the_model():
    loaded = tercel.load(convolution())
    first = loaded.run(X)
    loaded.run(-X)
    del loaded
    assert_same(first, peer(convolution(), x=X))


def test_outputs_may_overwrite_inputs_and_may_interleave(three):
    q, p = noise(2, 3), noise(2, 3, seed=1)
    expected = [q - p, -q, abs(p)]
    pair = np.zeros((2, 3, 2), np.float32)
    assert_same(three.run([q, p], out={"z": pair[..., 0], "a": pair[..., 1]}), expected)
    assert_same(three.run([q, p], out={"z": q, "a": p}), expected)


def test_wrong_output_buffers_are_refused_untouched(three):
    memory = np.zeros(12, np.float32)
    first, later = memory[:6].reshape(2, 3), memory[5:11].reshape(2, 3)
    for out, words in [
        ({"z": first, "m": later}, "'z' and 'm' overlap"),
        ({"z": first, "a": first[::-1]}, "'z' and 'a' overlap"),
        ({"z": np.lib.stride_tricks.as_strided(memory, (2, 3), (4, 4))}, "'z' share memory"),
        ({"z": first, "a": np.broadcast_to(later, (2, 3))}, "'a' is read-only"),
        ({"z": first, "a": np.zeros((3, 2), np.float32)}, r"'a' is float32\[2, 3\].*\[3, 2\]"),
        ({"z": first, "a": np.zeros((2, 3))}, "'a' is float32.*float64"),
        ({"z": first, "b": later}, "no output 'b'"),
        (first, "mapping"),
    ]:
        with pytest.raises(tercel.InvalidArgumentError, match=words):
            three.run([noise(2, 3), noise(2, 3, seed=1)], out=out)
        assert not memory.any()


def test_a_timeout_leaves_the_model_usable(conv):
    with pytest.raises(TimeoutError) as caught:
        conv.run(X, timeout=0)
    assert isinstance(caught.value, tercel.Error)
    for timeout in (-1, float("nan")):
        with pytest.raises(ValueError, match="timeout"):
            conv.run(X, timeout=timeout)
    assert_same(conv.run(X, timeout=float("inf")), peer(convolution(), x=X))
