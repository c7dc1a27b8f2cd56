"""If, Loop and sequences."""

import numpy as np
import pytest
from formats.onnx.building import check, load, noise, operators_of, parse

import tercel

# How PyTorch exports x.squeeze(2) when it does not know the length.
SQUEEZE = parse(
    """g (float[1,3,H,W] x) => (y) {
        height = Shape<start = 2, end = 3>(x)
        flat = Equal(height, one)
        squeezed = If(flat) <then_branch = t () => (r) { r = Squeeze(x, two) },
            else_branch = e () => (s) { s = Identity(x) }>
        y = Softmax(squeezed)
    }""",
    one=[1],
    two=[2],
)


def test_a_condition_on_shapes_is_settled_before_the_run():
    check(SQUEEZE, {"x": noise(1, 3, 1, 5)})
    assert operators_of(SQUEEZE, shapes={"x": (1, 3, 1, 5)}) == ["Softmax"]


def test_a_branch_of_another_rank_than_was_assumed_is_refused():
    with pytest.raises(tercel.UnsupportedError, match="4 axes for these inputs, and 3 for others"):
        load(SQUEEZE).run(noise(1, 3, 2, 5))


def test_a_branch_that_is_not_taken_need_not_be_valid():
    model = parse(
        """g (float[2] x) => (y) {
            y = If(no) <then_branch = t () => (r) { r = Squeeze(x, first) }, else_branch = e () => (s) { s = Neg(x) }>
        }""",
        no=False,
        first=[0],
    )
    assert load(model).run(np.float32([1, 2]))[0].tolist() == [-1, -2]


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("float16", np.float16)])
@pytest.mark.parametrize("pads", ["[0, 0, 0, 0]", "[1, 1, 1, 1]"])
def test_a_condition_on_data(name, dtype, pads):
    model = parse(
        f"""g ({name}[1,4,40,40] x) => (y) {{
            mean = ReduceMean<keepdims = 0>(x)
            bright = Greater(mean, zero)
            y = If(bright) <then_branch = t () => (r) {{ r = Conv<pads = {pads}>(x, w) }},
                else_branch = e () => (s) {{ s = Neg(x) }}>
        }}""",
        zero=dtype(0),
        w=noise(4, 4, 3, 3).astype(dtype),
    )
    check(model, *({"x": (noise(1, 4, 40, 40) + shift).astype(dtype)} for shift in (1, -1, 2)))


def test_a_loop_whose_state_grows():
    model = parse(
        """g (float[N,2] x, int64 most) => (all, sums) {
            all, sums = Loop(most, yes, x) <body = b (int64 i, bool c, float[?,2] before) => (bool more, after, sum) {
                row = Gather(x, i)
                scaled = Mul(row, k)
                after = Concat<axis = 0>(before, scaled)
                sum = ReduceSum<keepdims = 0>(after)
                more = Less(i, two)
            }>
        }""",
        yes=True,
        two=2,
        k=np.float32([[2, 3]]),
    )
    check(model, *({"x": noise(5, 2), "most": np.array(most)} for most in (0, 2, 5)))


def test_a_loop_whose_end_is_known_is_written_out():
    model = parse(
        """g (float[9,1,64] x) => (last, every) {
            n, last, every = Loop(most, yes, zero, start) <body = b (int64 i, bool c, count, state) => (
                bool more, next, new, shown
            ) {
                row = Gather(x, count)
                product = MatMul(state, w)
                sum = Add(product, row)
                new = Tanh(sum)
                shown = Neg(new)
                next = Add(count, one)
                more = Less(next, nine)
            }>
        }""",
        most=2**62, yes=True, zero=0, one=1, nine=9, start=noise(1, 64), w=noise(64, 64) / 8,
    )  # fmt: skip
    check(model, {"x": noise(9, 1, 64)})
    assert operators_of(model).count("Tanh") == 9


def test_a_loop_with_no_end_is_stopped():
    model = parse("""g (float[1] x) => (y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] z) {
            d = Identity(c)
            z = Neg(a)
        }>
    }""")
    with pytest.raises(tercel.TimeoutError):
        load(model).run(noise(1), timeout=0.01)


def test_sequences_inside_a_model():
    model = parse(
        """g (float[N,5] x) => (y, count) {
            parts = SplitToSequence<axis = 1>(x, two)
            last = SequenceAt(parts, minus_one)
            fewer = SequenceErase(parts, one)
            more = SequenceInsert(fewer, last, zero)
            count = SequenceLength(more)
            joined = ConcatFromSequence<axis = -1>(more)
            pair = SequenceConstruct(joined, joined)
            y = ConcatFromSequence<axis = 1, new_axis = 1>(pair)
        }""",
        zero=0, one=1, two=2, minus_one=-1,
    )  # fmt: skip
    check(model, {"x": noise(3, 5)})


def test_the_nonzero_of_a_constant_is_folded():
    model = parse(
        """g (float[100] x) => (y) {
            shape = Shape(x)
            ones = ConstantOfShape<value = float[1] {1}>(shape)
            positions = NonZero(ones)
            real = Cast<to = 1>(positions)
            y = Add(x, real)
        }"""
    )
    check(model, {"x": noise(100)})
    assert operators_of(model) == ["Add"]
