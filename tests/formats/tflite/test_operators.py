"""Single TFLite operators against LiteRT."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from formats.tflite.building import Builder, assert_close, record, schema
from hypothesis import given, settings
from hypothesis import strategies as st

import tercel

SAME, VALID = 0, 1
IMAGE = (2, 7, 9, 4)
each = pytest.mark.parametrize


@pytest.fixture
def b():
    return Builder()


UNARY = "ABS CEIL COS ELU EXP FLOOR GELU HARD_SWISH LOGISTIC LOG_SOFTMAX NEG RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND"


@each("name", [*UNARY.split(), "SIGN", "SIN", "SQUARE", "TANH", "ZEROS_LIKE", "LOG", "SQRT", "RSQRT"])
def test_unary(b, name):
    x = b.noise(IMAGE) * 3
    b.add(name, [b.input(np.abs(x) if name in ("LOG", "SQRT", "RSQRT") else x)])
    b.check()


@each("name", ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD", "SQUARED_DIFFERENCE"])
@each("dtype", ["float32", "int32"])
def test_binary(b, name, dtype):
    b.add(name, [b.input(IMAGE, dtype), b.input([3, -7, 2, -1], dtype)], out=dtype)
    b.check()


@each("name", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL", "LOGICAL_AND", "LOGICAL_OR"])
def test_truth_values(b, name):
    dtype = "bool" if name.startswith("LOGICAL") else "int32"
    b.add(
        "LOGICAL_NOT", [b.add(name, [b.input([[0], [1], [2]], dtype), b.input([1, 0], dtype)], out="bool")], out="bool"
    )
    b.check()


@each("name", ["MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "REDUCE_ANY", "REDUCE_ALL"])
@each(("axes", "keep"), [([1, -3], True), ([0, 3], False)])
def test_reduction(b, name, axes, keep):
    dtype = "bool" if name in ("REDUCE_ANY", "REDUCE_ALL") else "float32"
    b.add(name, [b.input(IMAGE, dtype), b.ints(axes)], "Reducer", keepDims=keep, out=dtype)
    b.check()


def lstm(b, *, coupled=False, peepholes=False, projection=False, time_major=False):
    width, depth, state = 6, 5, 3 if projection else 6

    def gates(shape):
        return [-1 if coupled and gate == 0 else b.constant(shape) for gate in range(4)]

    inputs = [b.input((8, 2, depth) if time_major else (2, 8, depth)), *gates((width, depth)), *gates((width, state))]
    inputs += gates((width,))[:3] if peepholes else [-1] * 3
    inputs += gates((width,)) + ([b.constant((state, width)), b.constant((state,))] if projection else [-1, -1])
    inputs += [b.tensor(shape=(2, size), isVariable=True) for size in (state, width)]
    options = {"fusedActivationFunction": 4, "cellClip": 1.5, "projClip": 2.0, "timeMajor": time_major}
    b.add("UNIDIRECTIONAL_SEQUENCE_LSTM", inputs, "UnidirectionalSequenceLSTM", **options)


def window(**fields):
    return {"strideH": 2, "strideW": 3, **fields}


CASES = {
    "add_n": lambda b: b.add("ADD_N", [b.input(IMAGE) for _ in range(3)]),
    "arg_max": lambda b: b.add("ARG_MAX", [b.input(IMAGE), b.ints(-1)], "ArgMax", outputType=2, out="int32"),
    "arg_min": lambda b: b.add("ARG_MIN", [b.input(IMAGE), b.ints(1)], "ArgMin", outputType=4, out="int64"),
    "batch_matmul": lambda b: b.add(
        "BATCH_MATMUL", [b.input((2, 3, 5, 4)), b.input((3, 6, 5))], "BatchMatMul", adjX=True, adjY=True
    ),
    "batch_to_space": lambda b: b.add(
        "BATCH_TO_SPACE_ND", [b.input((12, 3, 2, 5)), b.ints([2, 3]), b.ints([[1, 0], [0, 2]])]
    ),
    "broadcast_args": lambda b: b.add(
        "BROADCAST_TO",
        [b.input((3, 1)), b.add("BROADCAST_ARGS", [b.ints([3, 1]), b.ints([2, 1, 4])], out="int32")],
        version=2,
    ),
    "cast": lambda b: b.add("CAST", [b.input(b.noise(IMAGE) * 9)], out="int32"),
    "concatenation": lambda b: b.add("CONCATENATION", [b.input(IMAGE), b.input(IMAGE)], "Concatenation", axis=-2),
    "conv_3d": lambda b: b.add(
        "CONV_3D",
        [b.input((1, 4, 5, 6, 2)), b.constant((2, 3, 1, 2, 3)), b.constant((3,))],
        "Conv3D",
        **window(strideD=1),
    ),
    "conv_grouped": lambda b: b.add(
        "CONV_2D", [b.input(IMAGE), b.constant((6, 3, 2, 2)), b.constant((6,))], "Conv2D", **window(dilationWFactor=2)
    ),
    "cumsum": lambda b: b.add("CUMSUM", [b.input(IMAGE), b.ints(1)], "Cumsum", exclusive=True, reverse=True),
    "depth_to_space": lambda b: b.add("DEPTH_TO_SPACE", [b.input((2, 3, 2, 8))], "DepthToSpace", blockSize=2),
    "depthwise": lambda b: b.add(
        "DEPTHWISE_CONV_2D",
        [b.input(IMAGE), b.constant((1, 3, 2, 8)), b.constant((8,))],
        "DepthwiseConv2D",
        **window(depthMultiplier=2, fusedActivationFunction=2),
    ),
    "embedding_lookup": lambda b: b.add("EMBEDDING_LOOKUP", [b.input([2, 0], "int32"), b.constant((3, 4))]),
    "expand_dims": lambda b: b.add("EXPAND_DIMS", [b.input(IMAGE), b.ints(-1)]),
    "fake_quant": lambda b: b.add("FAKE_QUANT", [b.input(IMAGE)], "FakeQuant", min=-1.0, max=2.1, numBits=5),
    "fill": lambda b: b.add("FILL", [b.ints([2, 3]), b.input(np.float32(1.5))]),
    "fully_connected": lambda b: b.add("FULLY_CONNECTED", [b.input(IMAGE), b.constant((5, 36)), -1], "FullyConnected"),
    "fully_connected_kept": lambda b: b.add(
        "FULLY_CONNECTED", [b.input(IMAGE), b.constant((5, 4)), b.constant((5,))], "FullyConnected", keepNumDims=True
    ),
    "gather": lambda b: b.add("GATHER", [b.input(IMAGE), b.input([[1, 0], [6, 6]], "int32")], "Gather", axis=1),
    "gather_batched": lambda b: b.add(
        "GATHER", [b.input(IMAGE), b.input([[1, 0, 3], [6, 6, 2]], "int32")], "Gather", axis=1, batchDims=1
    ),
    "gather_nd": lambda b: b.add("GATHER_ND", [b.input(IMAGE), b.input([[1, 0], [0, 6]], "int32")]),
    "gelu_tanh": lambda b: b.add("GELU", [b.input(IMAGE)], "Gelu", approximate=True),
    "l2_normalization": lambda b: b.add("L2_NORMALIZATION", [b.input(IMAGE)], "L2Norm"),
    "leaky_relu": lambda b: b.add("LEAKY_RELU", [b.input(IMAGE)], "LeakyRelu", alpha=0.3),
    "lrn": lambda b: b.add(
        "LOCAL_RESPONSE_NORMALIZATION",
        [b.input(IMAGE)],
        "LocalResponseNormalization",
        radius=1,
        bias=2,
        alpha=0.5,
        beta=0.7,
    ),
    "lstm": lstm,
    "lstm_coupled": lambda b: lstm(b, coupled=True, peepholes=True),
    "lstm_projected": lambda b: lstm(b, peepholes=True, projection=True, time_major=True),
    "mirror_pad_reflect": lambda b: b.add(
        "MIRROR_PAD", [b.input((4, 5)), b.ints([[1, 2], [3, 0]])], "MirrorPad", mode=0
    ),
    "mirror_pad_symmetric": lambda b: b.add(
        "MIRROR_PAD", [b.input((4, 5)), b.ints([[1, 2], [3, 0]])], "MirrorPad", mode=1
    ),
    "one_hot": lambda b: b.add(
        "ONE_HOT",
        [b.input([[0, 2, -1], [1, 5, 3]], "int32"), b.ints(4), b.constant(2.0), b.constant(-1.0)],
        "OneHot",
        axis=1,
    ),
    "pack": lambda b: b.add("PACK", [b.input((2, 3)), b.input((2, 3))], "Pack", valuesCount=2, axis=-1),
    "pad": lambda b: b.add("PAD", [b.input((4, 5)), b.ints([[1, 2], [3, 0]])]),
    "pad_v2": lambda b: b.add("PADV2", [b.input((4, 5)), b.ints([[1, 2], [3, 0]]), b.constant([7.0])]),
    "pow": lambda b: b.add("POW", [b.input(np.abs(b.noise(IMAGE))), b.constant([1.5, 2, 3, 0.5])]),
    "prelu": lambda b: b.add("PRELU", [b.input(IMAGE), b.constant((1, 1, 4))]),
    "range_of_rank": lambda b: b.add(
        "RANGE", [b.ints(-1), b.add("RANK", [b.input(IMAGE)], out="int32"), b.ints(2)], out="int32"
    ),
    "reshape_by_option": lambda b: b.add("RESHAPE", [b.input(IMAGE)], "Reshape", newShape=[-1, 4]),
    "reverse": lambda b: b.add("REVERSE_V2", [b.input(IMAGE), b.ints([2])]),
    "scatter_nd": lambda b: b.add("SCATTER_ND", [b.input([[3], [1], [3]], "int32"), b.input((3, 2)), b.ints([5, 2])]),
    "select_rows": lambda b: b.add("SELECT", [b.input([True, False], "bool"), b.input(IMAGE), b.input(IMAGE)]),
    "select_v2": lambda b: b.add("SELECT_V2", [b.input((9, 1), "bool"), b.input(IMAGE), b.input((4,))]),
    "shape": lambda b: b.add("SHAPE", [b.input(IMAGE)], "Shape", outType=2, out="int32"),
    "slice": lambda b: b.add("SLICE", [b.input(IMAGE), b.ints([1, 2, 0, 1]), b.ints([1, -1, 4, 2])]),
    "slice_by_data": lambda b: b.add("SLICE", [b.input((5, 6)), b.input([1, 2], "int32"), b.input([2, -1], "int32")]),
    "softmax": lambda b: b.add("SOFTMAX", [b.input(IMAGE)], "Softmax", beta=0.5),
    "space_to_batch": lambda b: b.add("SPACE_TO_BATCH_ND", [b.input(IMAGE), b.ints([2, 3]), b.ints([[1, 0], [1, 2]])]),
    "space_to_depth": lambda b: b.add("SPACE_TO_DEPTH", [b.input((2, 4, 6, 3))], "SpaceToDepth", blockSize=2),
    "split": lambda b: b.add("SPLIT", [b.ints(2), b.input(IMAGE)], "Split", numSplits=3, out=["float32"] * 3),
    "split_v": lambda b: b.add(
        "SPLIT_V", [b.input(IMAGE), b.ints([2, -1, 1]), b.ints(-2)], "SplitV", numSplits=3, out=["float32"] * 3
    ),
    "squeeze": lambda b: b.add("SQUEEZE", [b.input((1, 3, 1))], "Squeeze", squeezeDims=[-1]),
    "strided_slice_by_data": lambda b: b.add(
        "STRIDED_SLICE",
        [b.input((5, 6)), b.input([3, 2], "int32"), b.input([4, 0], "int32"), b.ints([1, 1])],
        "StridedSlice",
        shrinkAxisMask=1,
        endMask=2,
    ),
    "tile": lambda b: b.add("TILE", [b.input((2, 3)), b.ints([3, 2])]),
    "top_k": lambda b: b.add("TOPK_V2", [b.input(IMAGE), b.ints(3)], out=["float32", "int32"]),
    "transpose": lambda b: b.add("TRANSPOSE", [b.input(IMAGE), b.ints([2, 0, 3, 1])]),
    "unpack": lambda b: b.add("UNPACK", [b.input(IMAGE)], "Unpack", num=4, axis=-1, out=["float32"] * 4),
    "where": lambda b: b.add("WHERE", [b.input((4, 5), "bool")], out="int64"),
}


@each("case", CASES)
def test_operator(b, case):
    CASES[case](b)
    b.check()


@each("name", ["MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"])
@each("padding", [SAME, VALID])
def test_pool(b, name, padding):
    b.add(name, [b.input(IMAGE)], "Pool2D", **window(padding=padding, filterHeight=3, filterWidth=4))
    b.check()


@each(
    ("name", "options"), [("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")]
)
@each(("corners", "centres"), [(False, False), (True, False), (False, True)])
@each("size", [[14, 18], [4, 13], [1, 5]])
def test_resize(b, name, options, corners, centres, size):
    b.add(name, [b.input(IMAGE), b.ints(size)], options, alignCorners=corners, halfPixelCenters=centres)
    b.check()


@each(
    ("padding", "kernel", "size"),
    [
        (SAME, 3, (14, 27)),
        (SAME, 4, (13, 25)),
        (SAME, 1, (14, 27)),
        (VALID, 3, (15, 27)),
        (VALID, 1, (14, 27)),
        (VALID, 3, (16, 29)),
    ],
)
def test_transposed_convolution(b, padding, kernel, size):
    inputs = [b.ints([2, *size, 3]), b.constant((3, kernel, kernel, 4)), b.input(IMAGE), b.constant((3,))]
    b.add("TRANSPOSE_CONV", inputs, "TransposeConv", **window(padding=padding))
    b.check()


BOUND = st.none() | st.integers(-7, 7)
INDEX = st.integers(-3, 2) | st.none() | st.builds(slice, BOUND, BOUND, st.sampled_from([1, 2, -1, -3]))


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(INDEX, min_size=1, max_size=3), st.none() | st.integers(0, 3))
def test_strided_slice_is_numpy_indexing(index, ellipsis):
    if ellipsis is not None:
        index.insert(ellipsis, ...)

    def mask(marked):
        return sum(marked(item) << i for i, item in enumerate(index))

    b = Builder()
    ranges = [item if isinstance(item, slice) else slice(item if isinstance(item, int) else 0, 0, 1) for item in index]
    lists = [b.ints([getattr(item, field) or 0 for item in ranges]) for field in ("start", "stop", "step")]
    b.add(
        "STRIDED_SLICE",
        [b.input((3, 5, 4)), *lists],
        "StridedSlice",
        beginMask=mask(lambda item: isinstance(item, slice) and item.start is None),
        endMask=mask(lambda item: isinstance(item, slice) and item.stop is None),
        ellipsisMask=mask(lambda item: item is ...),
        newAxisMask=mask(lambda item: item is None),
        shrinkAxisMask=mask(lambda item: isinstance(item, int)),
    )
    assert_close(b.answer()[0], np.asarray(next(iter(b.feed.values()))[tuple(index)]))


@each("depthwise", [False, True])
@each("signature", [None, [-1, -1, -1, 4]])
def test_a_convolution_between_space_and_batch_becomes_a_dilated_one(b, depthwise, signature):
    x = b.add("SPACE_TO_BATCH_ND", [b.input(IMAGE, shapeSignature=signature), b.ints([2, 3]), b.ints([[2, 3], [3, 3]])])
    name, options = ("DEPTHWISE_CONV_2D", "DepthwiseConv2D") if depthwise else ("CONV_2D", "Conv2D")
    weights = b.constant((1 if depthwise else 4, 3, 3, 4))
    x = b.add(
        name, [x, weights, b.constant((4,))], options, padding=VALID, strideH=1, strideW=1, fusedActivationFunction=1
    )
    b.add("BATCH_TO_SPACE_ND", [x, b.ints([2, 3]), b.ints([[0, 1], [0, 0]])])
    b.check()
    assert [node.type for node in tercel.read(b.bytes()).nodes][-3:] == ["Pad", "Conv", "Relu"]


QUANTIZED = {"uint8": (0.02, 120), "int8": (0.02, -9), "int16": (1e-4, 0)}


@each("dtype", QUANTIZED)
@each("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"])
def test_quantized_product(b, dtype, name):
    options, shape, axis = {
        "CONV_2D": ("Conv2D", (8, 3, 3, 4), 0),
        "DEPTHWISE_CONV_2D": ("DepthwiseConv2D", (1, 3, 3, 8), 3),
        "FULLY_CONNECTED": ("FullyConnected", (8, 36), 0),
        "TRANSPOSE_CONV": ("TransposeConv", (8, 3, 3, 4), 0),
    }[name]
    scale, zero = QUANTIZED[dtype]
    scales = 0.004 if dtype == "uint8" else np.linspace(0.001, 0.004, 8)
    weights = (
        b.constant(shape, "uint8", (scales, 131)) if dtype == "uint8" else b.constant(shape, "int8", (scales, 0, axis))
    )
    inputs = [b.input(IMAGE, dtype, (scale, zero)), weights]
    if name == "TRANSPOSE_CONV":
        inputs = [b.ints([2, 14, 27, 8]), *reversed(inputs)]
    inputs.append(b.constant(np.arange(8) * 300, "int64" if dtype == "int16" else "int32", (scale * scales, 0)))
    b.add(name, inputs, options, out=dtype, q=(scale * 2, zero), **({} if name == "FULLY_CONNECTED" else window()))
    b.check()


@each("dtype", QUANTIZED)
@each("name", ["ADD", "SUB", "MUL", "MEAN", "RELU6", "LEAKY_RELU", "PAD", "RESIZE_BILINEAR", "QUANTIZE"])
def test_quantized_operator(b, dtype, name):
    scale, zero = QUANTIZED[dtype]
    inputs = [b.input(IMAGE, dtype, (scale, zero))]
    if name in ("ADD", "SUB", "MUL"):
        inputs.append(b.input((9, 4), dtype, (scale * 0.7, zero)))
    second = {"MEAN": [1, 2], "PAD": [[0, 0], [1, 2], [0, 1], [0, 0]], "RESIZE_BILINEAR": [14, 18]}.get(name)
    inputs += [b.ints(second)] if second else []
    options = {"ADD": "Add", "SUB": "Sub", "MUL": "Mul", "MEAN": "Reducer", "LEAKY_RELU": "LeakyRelu"}.get(name)
    options = "ResizeBilinear" if name == "RESIZE_BILINEAR" else options
    b.add(name, inputs, options, out=dtype, q=(scale * (1 if name in ("PAD", "RESIZE_BILINEAR") else 1.3), zero))
    b.check(kernels="BUILTIN_REF")


@each("storage", ["float16", "int8", "int4"])
def test_narrow_weights_act_as_their_real_numbers(b, storage):
    scales = np.linspace(0.1, 0.4, 3, dtype=np.float32)
    stored = b.random.integers(-8, 8, (3, 5))
    if storage == "float16":
        weights = b.add("DEQUANTIZE", [b.constant(stored, "float16")])
    else:
        weights = b.constant(stored, "int8", (scales, 0))
    if storage == "int4":
        halves = np.append(stored, 0) & 15
        b.model.buffers[-1].data = (halves[0::2] | halves[1::2] << 4).astype(np.uint8)
        b.graph.tensors[weights].type = schema.TensorType.INT4
    b.add("FULLY_CONNECTED", [b.input((2, 5)), weights, -1], "FullyConnected")
    real = stored if storage == "float16" else stored * scales[:, None]
    assert_close(b.answer()[0], (next(iter(b.feed.values())) @ real.T).astype(np.float32))


@each(("index_type", "block"), [("Uint8Vector", 1), ("Uint16Vector", 4), ("Int32Vector", 2)])
def test_sparse_weights(b, index_type, block):
    present = b.random.random((5, 8 // block)) < 0.4
    lists = {"arraySegments": np.cumsum([0, *present.sum(1)]), "arrayIndices": np.nonzero(present)[1]}
    fields = {name: record(index_type, values=numbers.tolist()) for name, numbers in lists.items()}
    fields |= {name + "Type": getattr(schema.SparseIndexVector, index_type) for name in lists}
    levels = [record("DimensionMetadata", denseSize=5), record("DimensionMetadata", format=1, **fields)]
    sparsity = record("SparsityParameters", traversalOrder=[0, 1], dimMetadata=levels)
    if block > 1:
        levels.append(record("DimensionMetadata", denseSize=block))
        sparsity.traversalOrder, sparsity.blockMap = [0, 1, 2], [1]
    weights = b.constant((int(present.sum()) * block,), sparsity=sparsity)
    b.graph.tensors[weights].shape = [5, 8]
    b.add("ADD", [b.input((5, 8)), b.add("DENSIFY", [weights])], "Add")
    b.check()
    fields["arrayIndices"].values[-1] = 8
    with pytest.raises(tercel.InvalidModelError, match="sparse layout"):
        b.answer()


@each("dtype", ["float32", "uint8"])
@each(("regular", "classes_per_box", "background"), [(False, 1, 1), (False, 1, 0), (False, 2, 1), (True, 1, 1)])
@each("threshold", [0.0, 0.97])
def test_detection_post_process(b, dtype, regular, classes_per_box, background, threshold):
    def operand(add, real, scale, zero):
        return add(real) if dtype == "float32" else add(np.round(real / scale + zero), dtype, (scale, zero))

    count, classes = 60, 3
    # All scores differ, even in 8 bits: LiteRT leaves the order of equal ones open.
    scores = b.random.permutation(256)[: count * (classes + background)].reshape(1, count, -1) / 256
    inputs = [
        operand(b.input, b.random.uniform(-2, 2, (1, count, 4)), 0.02, 128),
        operand(b.input, scores, 1 / 256, 0),
        operand(b.constant, b.random.uniform(0.3, 0.6, (count, 4)), 0.004, 0),
    ]
    options = {"max_detections": 12, "max_classes_per_detection": classes_per_box, "num_classes": classes}
    options |= {"use_regular_nms": regular, "detections_per_class": 3, "nms_iou_threshold": 0.4}
    options |= {"nms_score_threshold": threshold, "x_scale": 10.0, "y_scale": 8.0, "w_scale": 5.0, "h_scale": 4.0}
    b.add("TFLite_Detection_PostProcess", inputs, custom=flexbuffers.Dumps(options), out=["float32"] * 4)
    (*actual, found), (*expected, expected_found) = b.answer(), b.expected()
    assert found == expected_found > 0
    rows = int(found[0]) * classes_per_box
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape
        assert_close(ours[:, :rows], theirs[:, :rows])
        assert not ours[:, rows:].any()


@each("count", [float("nan"), 1e30])
def test_a_detection_count_that_is_no_integer(b, count):
    inputs = [b.input((1, 6, 4)), b.input((1, 6, 3)), b.constant((6, 4))]
    options = flexbuffers.Dumps({"max_detections": count})
    b.add("TFLite_Detection_PostProcess", inputs, custom=options, out=["float32"] * 4)
    with pytest.raises(tercel.InvalidModelError, match=r"max_detections is .* must be an integer"):
        b.answer()


@each("sigma", [None, 0.0, 0.4])
@each("most", [5, 70])
def test_non_max_suppression(b, sigma, most):
    inputs = [b.input(b.random.random((60, 4))), b.input(b.random.random(60)), b.ints(most)]
    inputs += [b.constant(number) for number in (0.3, 0.2, sigma) if number is not None]
    if sigma is None:
        b.add("NON_MAX_SUPPRESSION_V4", inputs, out=["int32", "int32"])
    else:
        b.add("NON_MAX_SUPPRESSION_V5", inputs, out=["int32", "float32", "int32"])
    b.check()


@each(("padding", "kernel", "size"), [(1, 2, 12), (1, 4, 12), (2, 3, 13)])
def test_mediapipe_transposed_convolution(b, padding, kernel, size):
    inputs = [b.input((1, 6, 6, 4)), b.constant((3, kernel, kernel, 4)), b.constant((3,))]
    b.add("Convolution2DTransposeBias", inputs, custom=struct.pack("3i", padding, 2, 2), shape=(1, size, size, 3))
    b.check(kernels="AUTO")


@each("side", [2, 3])
def test_mediapipe_unpooling_puts_each_first_maximum_back(b, side):
    x = np.round(b.noise((2, 6, 12, 3)))
    options = struct.pack("10i", 1, side, side, side, side, *[0] * 5)
    pooled = b.add("MaxPoolingWithArgmax2D", [b.input(x)], custom=options, out=["float32"] * 2)
    b.add("MaxUnpooling2D", pooled, custom=options)
    expected = np.zeros_like(x)
    for n, row, column, c in np.ndindex(2, 6 // side, 12 // side, 3):
        place = np.s_[n, row * side : (row + 1) * side, column * side : (column + 1) * side, c]
        expected[place].flat[x[place].argmax()] = x[place].max()
    assert_close(b.answer()[0], expected)
