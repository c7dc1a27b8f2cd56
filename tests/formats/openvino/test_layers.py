"""Single layers against OpenVINO."""

import numpy as np
import openvino as ov
import openvino.opset13 as ops
import pytest
from formats.openvino.saving import Builder
from openvino import opset4, opset6, opset14, opset15
from openvino.utils.node_factory import NodeFactory

IMAGE = (2, 4, 7, 9)
each = pytest.mark.parametrize
f32 = np.float32


@pytest.fixture
def b(tmp_path):
    return Builder(tmp_path)


def layer(opset, name, inputs, **attributes):
    """For the layers and attributes that OpenVINO's Python functions leave out."""
    return NodeFactory(f"opset{opset}").create(name, [ov.utils.types.as_node(x).output(0) for x in inputs], attributes)


UNARY = "abs acos asin asinh atan atanh ceiling cos cosh erf exp floor hsigmoid hswish is_nan mish negative relu"


@each(
    "name",
    [*UNARY.split(), "sigmoid", "sign", "sin", "sinh", "softplus", "softsign", "swish", "tan", "tanh", "log", "sqrt"],
)
def test_unary(b, name):
    b.check(getattr(ops, name)(b.input(b.random.uniform(0.1 if name in ("log", "sqrt") else -0.9, 0.9, IMAGE))))


BINARY = "add subtract multiply divide maximum minimum floor_mod mod squared_difference"


@each("name", [*BINARY.split(), "equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
@each("dtype", ["float32", "int32"])
def test_binary(b, name, dtype):
    b.check(getattr(ops, name)(b.input(np.arange(-9, 9).reshape(-1, 1), dtype), b.input([4, -8, 2, -1], dtype)))


@each("name", ["logical_and", "logical_or", "logical_xor"])
def test_logic(b, name):
    b.check(ops.logical_not(getattr(ops, name)(b.input([[0], [1]], "bool"), b.input([0, 1], "bool"))))


@each("name", ["l1", "l2", "max", "mean", "min", "prod", "sum", "logical_and", "logical_or"])
@each(("axes", "keep"), [([2, 3], True), (-3, False)])
def test_reduction(b, name, axes, keep):
    x = b.input(b.noise(*IMAGE) > (-1 if "and" in name else 1), "bool") if "logical" in name else b.input(IMAGE)
    b.check(getattr(ops, f"reduce_{name}")(x, np.array(axes), keep))


def window(**fields):
    return {"strides": [2, 3], "pads_begin": [1, 0], "pads_end": [0, 1], **fields}


def recurrent(b, gates, states, direction):
    directions = 2 if direction == "bidirectional" else 1
    inputs = [b.input((2, 5, 3)), *(b.input((2, directions, 4)) for _ in range(states)), np.int32([5, 5])]
    return [*inputs, b.noise(directions, gates * 4, 3), b.noise(directions, gates * 4, 4)]


def tensor_iterator(b, stride):
    step, state = ops.parameter([2, 1, 3], f32), ops.parameter([2, 1, 3], f32)
    result = ops.result(ops.tanh(ops.add(step, ops.sigmoid(state))))
    loop = ops.tensor_iterator()
    loop.set_body(ov.Model([result], [step, state]))
    start, end = (0, -1) if stride > 0 else (-1, 0)
    loop.set_sliced_input(step, b.input((2, 5, 3)).output(0), start, stride, 1, end, 1)
    loop.set_merged_input(state, b.input((2, 1, 3)).output(0), result.output(0))
    return [
        loop.get_concatenated_slices(result.output(0), start, stride, 1, end, 1),
        loop.get_iter_value(result.output(0), -1),
    ]


CASES = {
    "adaptive_avg": lambda b: ops.adaptive_avg_pool(b.input(IMAGE), np.array([3, 3])),
    "adaptive_avg_whole": lambda b: ops.adaptive_avg_pool(b.input(IMAGE), np.array([1, 1])),
    "adaptive_max": lambda b: [ops.adaptive_max_pool(b.input(IMAGE), np.array([2, 3]), "i32").output(0)],
    "attention": lambda b: ops.scaled_dot_product_attention(b.input(IMAGE), b.input(IMAGE), b.input(IMAGE)),
    "attention_masked": lambda b: ops.scaled_dot_product_attention(
        b.input(IMAGE), b.input(IMAGE), b.input(IMAGE), b.input(np.tri(7), "bool"), f32(0.2)
    ),
    "batch_norm": lambda b: ops.batch_norm_inference(b.input(IMAGE), *np.abs(b.noise(4, 4)), 0.1),
    "batch_to_space": lambda b: ops.batch_to_space(b.input((12, 3, 2, 5)), [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 0, 2]),
    "broadcast": lambda b: ops.broadcast(b.input((3, 1)), [2, 1, 4], broadcast_spec="BIDIRECTIONAL"),
    "broadcast_explicit": lambda b: ops.broadcast(b.input((3,)), [2, 3, 4], [1], "EXPLICIT"),
    "clamp": lambda b: ops.clamp(b.input(IMAGE), -0.5, 1e300),
    "concat": lambda b: ops.concat([b.input(IMAGE), b.input(IMAGE)], -2),
    "convert": lambda b: ops.convert(b.input(b.noise(*IMAGE) * 9), "i32"),
    "convert_like": lambda b: ops.convert_like(b.input([1, 200], "uint8"), f32(1)),
    "cum_sum": lambda b: ops.cum_sum(b.input(IMAGE), np.array(2), exclusive=True, reverse=True),
    "deformable": lambda b: ops.deformable_convolution(
        b.input(IMAGE),
        b.input((2, 8, 6, 8)),
        b.noise(3, 4, 2, 2),
        [1, 1],
        [0, 0],
        [0, 0],
        [1, 1],
        bilinear_interpolation_pad=True,
    ),
    "depth_to_space": lambda b: ops.depth_to_space(b.input((1, 8, 2, 3)), "blocks_first", 2),
    "depth_to_space_depth_first": lambda b: ops.depth_to_space(b.input((1, 8, 2, 3)), "depth_first", 2),
    "einsum": lambda b: ops.einsum([b.input(IMAGE), b.input((2, 5, 4))], "bchw,bQc->bQhw"),
    "elu": lambda b: ops.elu(b.input(IMAGE), 0.7),
    "gather": lambda b: ops.gather(b.input(IMAGE), b.input([[1, -1], [0, 6]], "int32"), np.array(2)),
    "gather_batched": lambda b: ops.gather(b.input(IMAGE), b.input([[1, 3, 2], [0, 0, 1]], "int32"), np.array(1), 1),
    "gather_elements": lambda b: ops.gather_elements(b.input((2, 3)), b.input([[2, 0], [1, 1]], "int32"), 1),
    "gather_nd": lambda b: ops.gather_nd(b.input(IMAGE), b.input([[3, 0], [1, 6]], "int32"), 1),
    "gelu": lambda b: ops.gelu(b.input(IMAGE), "erf") + ops.gelu(b.input(IMAGE), "tanh"),
    "grid_sample": lambda b: ops.grid_sample(b.input(IMAGE), b.input((2, 3, 5, 2)), {"padding_mode": "border"}),
    "grn": lambda b: ops.grn(b.input(IMAGE), 0.3),
    "group_norm": lambda b: ops.group_normalization(b.input(IMAGE), *b.noise(2, 4), 2, 0.1),
    "gru_cell": lambda b: ops.gru_cell(
        b.input((2, 3)), b.input((2, 4)), b.noise(12, 3), b.noise(12, 4), b.noise(12), 4
    ),
    "gru_sequence": lambda b: ops.gru_sequence(
        *recurrent(b, 3, 1, "reverse"), b.noise(1, 16), 4, "reverse", linear_before_reset=True
    ),
    "hard_sigmoid": lambda b: ops.hard_sigmoid(b.input(IMAGE), f32(0.4), f32(0.3)),
    "log_softmax": lambda b: ops.log_softmax(b.input(IMAGE), 2),
    "lrn": lambda b: ops.lrn(b.input(IMAGE), np.array([1]), 0.5, 0.7, 2.0, 3),
    "lstm_cell": lambda b: ops.lstm_cell(
        b.input((2, 3)), b.input((2, 4)), b.input((2, 4)), b.noise(16, 3), b.noise(16, 4), b.noise(16), 4
    ),
    "lstm_sequence": lambda b: ops.lstm_sequence(
        *recurrent(b, 4, 2, "bidirectional"), b.noise(2, 16), 4, "bidirectional"
    ),
    "matmul": lambda b: ops.matmul(b.input(IMAGE), b.noise(5, 7), True, True),
    "mvn": lambda b: opset6.mvn(b.input(IMAGE), np.array([-1]), True, 0.1, "inside_sqrt"),
    "mvn_centred": lambda b: opset6.mvn(b.input(IMAGE), np.array([2, 3]), False, 0.1, "inside_sqrt"),
    "mvn_first": lambda b: opset4.mvn(b.input(IMAGE), True, True, 0.1),
    "mvn_outside": lambda b: opset6.mvn(b.input(IMAGE), np.array([2, 3]), True, 0.1, "outside_sqrt"),
    "non_zero": lambda b: ops.non_zero(b.input(b.noise(4, 5) > 0), "i32"),
    "normalize_add": lambda b: ops.normalize_l2(b.input(IMAGE), np.array([1]), 2.0, "add"),
    "normalize_max": lambda b: ops.normalize_l2(b.input(IMAGE), np.array([1]), 2.0, "max"),
    "one_hot": lambda b: ops.one_hot(b.input([[0, 2, -1], [1, 5, 3]], "int32"), np.array(4), f32(2), f32(-1), 1),
    "power": lambda b: [ops.power(b.input(np.abs(b.noise(9))), f32(p)).output(0) for p in (-1, -0.5, 2, 1.3)],
    "prelu": lambda b: [ops.prelu(b.input(IMAGE), b.noise(*shape)).output(0) for shape in ([1], [4], [9], [4, 1, 1])],
    "range": lambda b: ops.range(f32(1), ops.gather(ops.shape_of(b.input(IMAGE), "i32"), 3, 0), f32(2), "f32"),
    "region_yolo_2": lambda b: ops.region_yolo(b.input((2, 16, 3, 5)), 4, 3, 2, True, [], 1, 3),
    "region_yolo_3": lambda b: ops.region_yolo(b.input((2, 16, 3, 5)), 4, 3, 6, False, [1, 2], 1, 3),
    "reorg_yolo": lambda b: ops.reorg_yolo(b.input((2, 8, 4, 6)), [2]),
    "reshape": lambda b: ops.reshape(b.input(IMAGE), [0, -1, 9], True),
    "reverse": lambda b: layer(1, "Reverse", [b.input(IMAGE), np.array([False, True, False, True])], mode="mask"),
    "roll": lambda b: ops.roll(b.input(IMAGE), np.array([2, -11, 0]), np.array([2, 3, 1])),
    "round": lambda b: [
        ops.round(b.input(np.arange(-9, 9) / 4), m).output(0) for m in ("half_to_even", "half_away_from_zero")
    ],
    "scatter": lambda b: ops.scatter_update(
        b.input((3, 5, 2)), np.array([[4], [1]]), b.input((3, 2, 1, 2)), np.array(1)
    ),
    "scatter_elements": lambda b: ops.scatter_elements_update(
        b.input((2, 3)), np.array([[2, 2], [0, 1]]), b.input((2, 2)), np.array(1), "sum"
    ),
    "scatter_nd": lambda b: opset15.scatter_nd_update(b.input((4, 3)), np.array([[2], [0]]), b.input((2, 3))),
    "select": lambda b: ops.select(b.input([0, 1], "bool"), b.input((3, 2)), f32(1)),
    "selu": lambda b: ops.selu(b.input(IMAGE), f32([1.5]), f32([0.7])),
    "shuffle_channels": lambda b: ops.shuffle_channels(b.input((2, 6, 2, 3), shape=[-1, 6, -1, -1]), 1, 2),
    "slice": lambda b: ops.slice(b.input(IMAGE), [5, 1], [-9, 99], [-2, 3], [2, -1]),
    "softmax": lambda b: ops.softmax(b.input(IMAGE), -2),
    "space_to_batch": lambda b: ops.space_to_batch(b.input(IMAGE), [1, 2, 2, 3], [0, 0, 1, 0], [0, 0, 0, 3]),
    "space_to_depth": lambda b: ops.space_to_depth(b.input((1, 3, 4, 6)), "blocks_first", 2),
    "space_to_depth_depth_first": lambda b: ops.space_to_depth(b.input((1, 3, 4, 6)), "depth_first", 2),
    "split": lambda b: ops.split(b.input(IMAGE), np.array(3), 3),
    "squeeze": lambda b: ops.unsqueeze(ops.squeeze(b.input((1, 3, 1)), [0, 1]), np.array(-1)),
    "strided_slice": lambda b: ops.strided_slice(
        b.input(IMAGE), [1, 0, 0, 7], [2, 0, 0, 0], [1, 1, 1, -2], [0] * 4, *np.eye(4, dtype=int)[[3, 1, 0, 2]].tolist()
    ),
    "swish": lambda b: ops.swish(b.input(IMAGE), f32(0.6)),
    "tensor_iterator": lambda b: tensor_iterator(b, 1),
    "tensor_iterator_backwards": lambda b: tensor_iterator(b, -1),
    "tile": lambda b: [ops.tile(b.input((2, 3)), repeats).output(0) for repeats in ([2], [2, 1, 3])],
    "top_k": lambda b: ops.topk(b.input(IMAGE), np.array(3), 2, "min", "value", "i32"),
    "top_1": lambda b: ops.topk(b.input(IMAGE), np.array(1), 1, "max", "index", "i32"),
    "transpose": lambda b: ops.transpose(ops.transpose(b.input(IMAGE), [2, 0, 3, 1]), np.int64([])),
    "variadic_split": lambda b: ops.variadic_split(b.input(IMAGE, shape=[2, 4, 7, -1]), np.array(-1), [2, -1, 1]),
}


@each("case", CASES)
def test_layer(b, case):
    b.check(CASES[case](b))


@each("condition", [True, False])
@each("scalar", [True, False])
def test_if(b, condition, scalar):
    first, second, other = (ops.parameter([-1], f32) for _ in range(3))
    joined = ops.concat([first, second], 0)
    results = [ops.result(ops.reduce_sum(joined, [0]) if scalar else joined), ops.result(ops.negative(other))]
    choice = ops.if_op(b.input(np.array(condition), "bool").output(0))
    choice.set_then_body(ov.Model(results[:1], [first, second]))
    choice.set_else_body(ov.Model(results[1:], [other]))
    choice.set_input(b.input((3,)).output(0), first, None)
    choice.set_input(b.input((2,)).output(0), second, other)
    b.check(ops.slice(choice.set_output(*results), [0], [4], [1]))


@each("mode", ["constant", "edge", "reflect", "symmetric"])
def test_pad(b, mode):
    b.check(ops.pad(b.input(IMAGE), [0, 0, 2, 1], [0, 1, 0, 3], mode, f32(7) if mode == "constant" else None))


PADDINGS = ["explicit", "valid", "same_upper", "same_lower"]


@each("auto_pad", PADDINGS)
@each("grouped", [False, True])
def test_convolution(b, auto_pad, grouped):
    make, weights = (
        (ops.group_convolution, b.noise(2, 3, 2, 2, 3)) if grouped else (ops.convolution, b.noise(5, 4, 2, 3))
    )
    b.check(make(b.input(IMAGE), weights, **window(dilations=[1, 2], auto_pad=auto_pad)), compress_to_fp16=True)


@each(
    ("auto_pad", "size"),
    [
        *((mode, None) for mode in PADDINGS),
        ("same_upper", [14, 27]),
        ("same_upper", [12, 25]),
        ("same_lower", [14, 25]),
        ("explicit", [16, 25]),
    ],
)
@each("grouped", [False, True])
def test_transposed_convolution(b, auto_pad, size, grouped):
    name, weights = ("GroupConvolution", b.noise(2, 2, 3, 3, 4)) if grouped else ("Convolution", b.noise(4, 5, 3, 4))
    inputs = [b.input(IMAGE), weights, *([np.array(size)] if size else [])]
    settings = window(dilations=[1, 1], auto_pad=auto_pad, output_padding=[0, 0] if size else [1, 0])
    b.check(layer(1, name + "BackpropData", inputs, **settings))


@each("auto_pad", PADDINGS)
@each("rounding", ["floor", "ceil", "ceil_torch"])
@each("pad", [0, 1])
def test_pools(b, auto_pad, rounding, pad):
    x = b.input((1, 2, 9, 10))
    settings = window(
        kernel_shape=[3, 3], rounding_type=rounding, auto_pad=auto_pad, pads_begin=[pad, 0], pads_end=[0, pad]
    )
    pools = [opset14.avg_pool(x, exclude_pad=exclude, **settings) for exclude in (True, False)]
    b.check([pool.output(0) for pool in [*pools, opset14.max_pool(x, dilations=[1, 1], **settings)]])


TRANSFORMS = ["half_pixel", "pytorch_half_pixel", "asymmetric", "tf_half_pixel_for_nn", "align_corners"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil", "simple"]


@each(
    ("mode", "transform", "rounding"),
    [
        *(("nearest", transform, rounding) for transform, rounding in zip(TRANSFORMS, ROUNDINGS, strict=True)),
        *((mode, transform, "floor") for mode in ("linear", "linear_onnx", "cubic") for transform in TRANSFORMS[::2]),
        ("bilinear_pillow", "half_pixel", "floor"),
    ],
)
@each("target", [np.array([11, 19]), np.array([5, 4]), f32([2, 3])])
def test_interpolate(b, mode, transform, rounding, target):
    kind = "scales" if target.dtype == f32 else "sizes"
    b.check(
        ops.interpolate(
            b.input(IMAGE),
            target,
            mode,
            kind,
            coordinate_transformation_mode=transform,
            nearest_mode=rounding,
            axes=np.array([2, 3]),
        )
    )


@each(("mode", "corners"), [("nearest", False), ("linear", False), ("linear", True)])
def test_older_interpolates(b, mode, corners):
    x = b.input(IMAGE)
    first = layer(1, "Interpolate", [x, np.array([14, 20])], axes=[2, 3], mode=mode, align_corners=corners)
    fourth = layer(
        4,
        "Interpolate",
        [x, np.array([1, 1]), f32([2, 3]), np.array([2, 3])],
        mode=mode,
        shape_calculation_mode="scales",
    )
    b.check([first.output(0), fourth.output(0)])


@each(
    "settings",
    [
        {
            "min_size": [30, 50],
            "max_size": [60, 70],
            "aspect_ratio": [2, 3],
            "flip": True,
            "variance": [0.1, 0.1, 0.2, 0.2],
        },
        {
            "min_size": [30],
            "max_size": [60],
            "aspect_ratio": [2],
            "step": 16,
            "clip": True,
            "min_max_aspect_ratios_order": False,
        },
        {"min_size": [0.2, 0.4], "aspect_ratio": [1, 2, 0.5], "scale_all_sizes": False, "step": -1, "variance": [0.3]},
        {"fixed_size": [32, 65], "density": [3, 1], "fixed_ratio": [2], "step": 16},
        {"fixed_size": [32], "density": [2], "aspect_ratio": [2], "step": 16},
        {
            "width": [9, 25],
            "height": [15, 39],
            "step_w": 14,
            "step_h": 12,
            "clip": True,
            "variance": [0.1, 0.1, 0.2, 0.2],
        },
        {"width": [9, 25], "height": [15, 39], "clip": False},
    ],
)
def test_prior_boxes_follow_the_input_size(b, settings):
    # OpenVINO runs that one setting only on fixed shapes.
    size = ops.shape_of(b.input((3, 5), shape=None if "min_max_aspect_ratios_order" in settings else [-1, -1]))
    floats = {name: f32(value).tolist() if type(value) in (list, int) else value for name, value in settings.items()}
    name = "PriorBoxClustered" if "width" in settings else "PriorBox"
    b.check(layer(8, name, [size, size * np.array(20)], offset=0.25, **floats))


@each(
    "settings",
    [
        {},
        {"keep_top_k": [-1], "top_k": 7},
        {"keep_top_k": [-1], "top_k": -1, "background_label_id": -1},
        {"share_location": False, "clip_before_nms": True},
        {"code_type": "caffe.PriorBoxParameter.CORNER", "clip_after_nms": True},
        {"variance_encoded_in_target": True, "background_label_id": 2},
        {"normalized": False, "input_height": 200, "input_width": 300},
        {"decrease_label_id": True},
        {"objectness_score": 0.4},
    ],
)
def test_detection_output(b, settings):
    usual = {"keep_top_k": [15], "top_k": 20, "nms_threshold": 0.3, "confidence_threshold": 0.3, "normalized": True}
    settings = {**usual, "code_type": "caffe.PriorBoxParameter.CENTER_SIZE", **settings}
    count, classes, batch = 40, 3, 1 if "objectness_score" in settings else 2
    corners = b.random.random((count, 2))
    priors = np.hstack([corners - 0.2, corners + 0.2])
    if not settings["normalized"]:
        priors = np.hstack([np.zeros((count, 1)), priors * [300, 200, 300, 200]])
    rows = [priors.ravel(), b.random.uniform(0.1, 0.2, priors.size)][
        : 1 if "variance_encoded_in_target" in settings else 2
    ]

    def offsets():
        return b.input(b.noise(batch, count * 4 * (classes if "share_location" in settings else 1)) / 4)

    inputs = [offsets(), b.input(b.random.random((batch, count * classes))), b.input([rows])]
    if "objectness_score" in settings:
        inputs += [b.input(b.random.random((batch, count * 2))), offsets()]
    b.check(layer(8, "DetectionOutput", inputs, **settings))


@each(("encoding", "sort", "sigma"), [("corner", True, 0), ("center", False, 0), ("corner", True, 0.4)])
def test_non_max_suppression(b, encoding, sort, sigma):
    boxes, scores = b.input(b.random.random((2, 30, 4))), b.input(b.random.random((2, 3, 30)))
    limits = [np.array([6]), f32([0.2]), f32([0.3]), f32([sigma])]
    b.check(layer(9, "NonMaxSuppression", [boxes, scores, *limits], box_encoding=encoding, sort_result_descending=sort))


@each("alignment", ["asymmetric", "half_pixel_for_nn", "half_pixel"])
def test_roi_align(b, alignment):
    regions = b.input([[1, 2, 9, 11], [4.5, 0, 15, 6]])
    b.check(ops.roi_align(b.input(IMAGE), regions, np.int32([1, 0]), 3, 2, 2, 0.5, "avg", alignment))
