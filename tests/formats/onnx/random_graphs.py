"""Seeded random graphs of awkward shapes. Each `grow_*` function adds an operator, or a few that belong together."""

import math

import numpy as np
import onnx
from formats.onnx.building import value_info
from onnx import helper, numpy_helper

OPSET = 21
LENGTHS = [1, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 33]
MOST_ELEMENTS = 40_000


class UnfitError(Exception):
    """The operator that was drawn does not suit its input."""


def require(condition):
    if not condition:
        raise UnfitError


class RandomGraph:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.inputs, self.constants, self.types, self.nodes = {}, {}, {}, []
        self.pool = []  # the values that later operators may read

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def between(self, low, high, count=None):
        """Both ends are included."""
        return self.random.integers(low, high + 1, count).tolist()

    def axis(self, x):
        rank = len(self.shape(x))
        require(rank > 0)
        return self.between(-rank, rank - 1)

    def some_axes(self, x):
        rank = len(self.shape(x))
        require(rank > 0)
        return [
            axis - rank * self.between(0, 1) for axis in self.random.permutation(rank)[: self.between(1, rank)].tolist()
        ]

    def shape(self, x):
        return [axis.dim_value for axis in self.types[x].tensor_type.shape.dim]

    def _name(self, array):
        name = f"v{len(self.types)}"
        self.types[name] = value_info(name, array).type
        return name

    def constant(self, numbers, dtype=None):
        array = np.asarray(numbers, dtype)
        name = self._name(array)
        self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def ints(self, numbers):
        return self.constant(numbers, np.int64)

    def number(self, number):
        return self.constant(number, np.float32)

    def input(self, shape):
        array = self.random.standard_normal(shape).astype(np.float32)
        name = self._name(array)
        self.inputs[name] = array
        return name

    def operand(self, shape, depth=1):
        """Weights, for sums of `depth` products."""
        return self.number(self.random.standard_normal(shape) / math.sqrt(depth))

    def filters(self, x, shape, axis, depth):
        """Weights and a bias, which may be left out, for a product with `x`."""
        return self.operand(shape, depth), self.operand([shape[axis]]) if self.chance(0.7) else ""

    def partner(self, shape):
        """An earlier value of this shape, or else a new input or a constant."""
        earlier = [x for x in self.pool if self.shape(x) == shape]
        if earlier and self.chance(0.8):
            return self.pick(earlier)
        return self.settled(self.input(shape)) if self.chance() else self.operand(shape)

    def settled(self, x):
        """What later operators see of an operator's result."""
        return x

    def add(self, kind, *inputs, outputs=1, **attributes):
        names = [f"v{len(self.types) + index}" for index in range(outputs)]
        node = helper.make_node(kind, inputs, names, **attributes)
        known = {name: self.types[name] for name in inputs if name}
        data = {name: self.constants[name] for name in known if name in self.constants}
        types = onnx.shape_inference.infer_node_outputs(onnx.defs.get_schema(kind, OPSET), node, known, data)
        self.types.update({name: types[name] for name in names})
        require(
            all(min(self.shape(name), default=1) > 0 and math.prod(self.shape(name)) <= MOST_ELEMENTS for name in names)
        )
        self.nodes.append(node)
        return names[0] if outputs == 1 else names

    def grow(self, growers, x=None):
        """Adds one of `growers` that fits, mostly on the newest value."""
        while True:
            source = x or (self.pool[-1] if self.chance(0.75) else self.pick(self.pool))
            before = len(self.nodes)
            try:
                return self.pick(growers)(self, source)
            except UnfitError:
                del self.nodes[before:]

    def grow_pool(self, growers, count):
        rank = self.pick([1, 2, 3, 3, 4, 4, 4, 4, 4, 5])
        shape = [self.pick(LENGTHS[: 8 if rank == 5 else None]) for _ in range(rank)]
        if rank > 2:
            shape[0] = self.pick([1, 1, 2, 3])
        while math.prod(shape) > MOST_ELEMENTS / 4:
            shape[np.argmax(shape)] //= 2
        self.pool.append(self.settled(self.input(shape)))
        for _ in range(count):
            self.pool.append(self.settled(self.grow(growers)))

    def model(self, outputs):
        """Some inputs have free axes."""
        inputs = [
            value_info(name, array, free=self.pick([(), (), (0,), range(8)])) for name, array in self.inputs.items()
        ]
        results = [helper.make_value_info(name, self.types[name]) for name in dict.fromkeys(outputs)]
        graph = helper.make_graph(self.nodes, "random", inputs, results, list(self.constants.values()))
        return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", OPSET)])


class QuantizedGraph(RandomGraph):
    """Scales are powers of two, so the float arithmetic between Dequantize and Quantize is exact."""

    def __init__(self, seed):
        super().__init__(seed)
        self.scales = {}
        self.dtype = self.pick([np.uint8, np.int8])

    def _parameters(self, scale):
        middle = 128 if self.dtype == np.uint8 else 0
        return self.number(scale), self.constant(middle + self.pick([0, 0, -128, -37, 5]), self.dtype)

    def quantized(self, x, scale):
        return self.add("QuantizeLinear", x, *self._parameters(scale))

    def settled(self, x):
        scale = self.pick([2**-4, 2**-5, 2**-5, 2**-6])
        parameters = self._parameters(scale)
        result = self.add("DequantizeLinear", self.add("QuantizeLinear", x, *parameters), *parameters)
        self.scales[result] = scale
        return result

    def operand(self, shape, depth=1):
        integers = self.constant(
            self.random.integers(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max + 1, shape), self.dtype
        )
        return self.add("DequantizeLinear", integers, *self._parameters(2**-7))

    def filters(self, x, shape, axis, depth):
        count = shape[axis] if self.chance() else None
        scales = 2.0 ** (self.random.integers(-8, -5, count) - round(math.log2(depth) / 2))
        dtype = self.pick([np.int8, np.int8, np.uint8])
        zeros = self.constant(np.full(np.shape(scales), 0 if dtype == np.int8 else 121), dtype)
        integers = self.constant(self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape), dtype)
        weights = self.add("DequantizeLinear", integers, self.number(scales), zeros, axis=axis)
        if self.chance(0.3):
            return weights, ""
        bias = self.constant(self.random.integers(-2000, 2000, shape[axis]), np.int32)
        return weights, self.add("DequantizeLinear", bias, self.number(scales * self.scales[x]), axis=0)


def window(graph, x, *, most=5):
    count = len(graph.shape(x)) - 2
    require(1 <= count <= 3)
    kernel = [graph.pick([1, 1, 3, 3, 3, 2, most])] * count if graph.chance(0.7) else graph.between(1, 3, count)
    strides = [graph.pick([1, 1, 2])] * count if graph.chance(0.8) else graph.between(1, 3, count)
    pads = [k // 2 if graph.chance(0.7) else graph.between(0, k - 1) for k in kernel * 2]
    return {"kernel_shape": kernel, "strides": strides, "pads": pads}


def require_room(graph, x, settings):
    count = len(settings["kernel_shape"])
    for axis, length in enumerate(graph.shape(x)[2:]):
        extent = (settings["kernel_shape"][axis] - 1) * settings.get("dilations", [1] * count)[axis] + 1
        require(length + sum(settings["pads"][axis::count]) >= extent)


def grow_convolution(graph, x):
    settings = window(graph, x)
    channels = graph.shape(x)[1]
    groups = graph.pick([1, 1, channels, *(n for n in (2, 3) if channels % n == 0)])
    if graph.chance(0.2):
        settings["dilations"] = graph.between(1, 3, len(settings["strides"]))
    require_room(graph, x, settings)
    if "dilations" not in settings and graph.chance(0.2):
        del settings["pads"]
        settings["auto_pad"] = graph.pick(["SAME_UPPER", "SAME_LOWER"])
    shape = [groups * graph.pick(LENGTHS if groups < 4 else [1, 1, 2]), channels // groups, *settings["kernel_shape"]]
    require(math.prod(shape[1:]) <= 400)
    y = graph.add("Conv", x, *graph.filters(x, shape, 0, math.prod(shape[1:])), group=groups, **settings)
    return graph.add("Relu", y) if graph.chance(0.3) else y


def grow_transposed_convolution(graph, x):
    settings = window(graph, x, most=4)
    channels = graph.shape(x)[1]
    require(channels <= 40)
    groups = graph.pick([1, 1, 1, channels])
    shape = [channels, graph.pick(LENGTHS[:10]) if groups == 1 else 1, *settings["kernel_shape"]]
    weights, bias = graph.filters(x, shape, 1 if groups == 1 else 0, channels)
    extra = [graph.between(0, stride - 1) for stride in settings["strides"]]
    return graph.add("ConvTranspose", x, weights, bias, group=groups, output_padding=extra, **settings)


def grow_max_pool(graph, x, kind="MaxPool", **settings):
    settings |= window(graph, x)
    require_room(graph, x, settings)
    # Before opset 22, ONNX's shape rule keeps a last window that starts in the padding.
    safe = all(
        k - pad >= s
        for k, s, pad in zip(
            settings["kernel_shape"], settings["strides"], settings["pads"][len(settings["strides"]) :], strict=True
        )
    )
    return graph.add(kind, x, ceil_mode=int(safe and graph.chance()), **settings)


def grow_average_pool(graph, x):
    return grow_max_pool(graph, x, "AveragePool", count_include_pad=graph.between(0, 1))


def grow_global_pool(graph, x):
    require(3 <= len(graph.shape(x)) <= 5)
    return graph.add(graph.pick(["GlobalAveragePool", "GlobalMaxPool"]), x)


def grow_dense(graph, x):
    shape = graph.shape(x)
    require(shape and shape[-1] <= 400)
    columns = graph.pick(LENGTHS)
    if len(shape) == 2 and graph.chance():
        return graph.add("Gemm", x, *graph.filters(x, [columns, shape[1]], 0, shape[1]), transB=1)
    weights, bias = graph.filters(x, [shape[-1], columns], 1, shape[-1])
    y = graph.add("MatMul", x, weights)
    return graph.add("Add", y, bias) if bias else y


def grow_matrix_product(graph, x):
    shape = graph.shape(x)
    require(len(shape) > 1 and shape[-1] <= 40)
    if graph.chance():
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        other = graph.add("Transpose", graph.partner(shape), perm=order)
    else:
        other = graph.partner(
            [*(graph.pick([1, n]) for n in shape[graph.between(0, 1) : -2]), shape[-1], graph.pick(LENGTHS)]
        )
    return graph.add("Mul", graph.add("MatMul", x, other), graph.number(2.0 ** -round(math.log2(shape[-1]) / 2 + 1)))


def grow_binary(graph, x):
    shape = graph.shape(x)
    if graph.chance():
        shape = [graph.pick([1, n, n if n > 1 else 3]) for n in shape][graph.between(0, len(shape)) :]
    operands = [x, graph.partner(shape)][:: graph.pick([1, -1])]
    return graph.add(graph.pick(["Add", "Add", "Sub", "Mul", "Min", "Max"]), *operands)


def grow_quotient(graph, x):
    return graph.add("Div", x, graph.add("Add", graph.add("Abs", graph.partner(graph.shape(x))), graph.number(0.5)))


def grow_exact_unary(graph, x):
    kind = graph.pick(["Relu", "Relu", "Clip", "Abs", "Neg", "LeakyRelu", "PRelu", "Identity"])
    if kind == "Clip":
        return graph.add(kind, x, graph.pick(["", graph.number(-0.75)]), graph.number(1.25))
    if kind == "PRelu":
        return graph.add(kind, x, graph.operand([graph.pick([1, n]) for n in graph.shape(x)]))
    return graph.add(kind, x, **({"alpha": 0.25} if kind == "LeakyRelu" else {}))


def grow_smooth_unary(graph, x):
    kinds = [
        "Sigmoid",
        "Tanh",
        "HardSwish",
        "HardSigmoid",
        "Elu",
        "Selu",
        "Softplus",
        "Mish",
        "Gelu",
        "Erf",
        "Softsign",
    ]
    return graph.add(graph.pick([*kinds, "Sin", "Cos", "Atan", "Asinh", "Celu"]), x)


def grow_gate(graph, x):
    return graph.add(
        "Mul",
        x,
        graph.add(graph.pick(["Sigmoid", "HardSigmoid", "Tanh"]), graph.pick([x, graph.partner(graph.shape(x))])),
    )


def grow_scales(graph, x):
    shape = graph.shape(x)
    for _ in range(graph.between(1, 4)):
        axis = graph.between(0, len(shape))
        factors = graph.operand([*shape[axis : axis + 1], *[1] * (len(shape) - axis - 1)])
        x = graph.add(graph.pick(["Mul", "Add", "Sub"]), *[x, factors][:: graph.pick([1, -1])])
    return x


def grow_normalization(graph, x):
    shape = graph.shape(x)
    require(len(shape) > 2)
    kind = graph.pick(["Batch", "Instance", "Layer", "Group"]) + "Normalization"
    axis = graph.between(1, len(shape) - 1)
    operands = [graph.operand(shape[axis:] if kind.startswith("Layer") else shape[1:2]) for _ in range(2)]
    settings = {"axis": axis} if kind.startswith("Layer") else {}
    if kind.startswith("Batch"):
        operands += [graph.operand(shape[1:2]), graph.number(graph.random.uniform(0.5, 2, shape[1]))]
    y = graph.add("InstanceNormalization" if kind.startswith("Group") else kind, x, *operands, epsilon=0.1, **settings)
    if kind.startswith("Group"):  # as PyTorch spells it
        groups = graph.pick([n for n in (1, 2, 3, 4) if shape[1] % n == 0])
        grouped = graph.add("Reshape", x, graph.ints([0, groups, -1]))
        y = graph.add(
            "InstanceNormalization", grouped, graph.number(np.ones(groups)), graph.number(np.zeros(groups)), epsilon=0.1
        )
        y = graph.add("Reshape", y, graph.ints(shape))
    return y


def grow_softmax(graph, x):
    return graph.add(graph.pick(["Softmax", "Softmax", "LogSoftmax"]), x, axis=graph.axis(x))


def grow_extreme(graph, x, kinds=("ReduceMax", "ReduceMin")):
    return graph.add(graph.pick(kinds), x, graph.ints(graph.some_axes(x)), keepdims=graph.between(0, 1))


def grow_mean(graph, x):
    return grow_extreme(graph, x, ["ReduceMean"])


def grow_sum(graph, x):
    if graph.chance(0.3):
        y = graph.add(
            "CumSum", x, graph.ints(graph.axis(x)), exclusive=graph.between(0, 1), reverse=graph.between(0, 1)
        )
    else:
        y = grow_extreme(graph, x, ["ReduceSum", "ReduceL1", "ReduceL2", "ReduceLogSumExp"])
    return graph.add("Mul", y, graph.number(math.sqrt(math.prod(graph.shape(y)) / math.prod(graph.shape(x)) / 4)))


def grow_transpose(graph, x):
    require(graph.shape(x))
    return graph.add("Transpose", x, perm=graph.random.permutation(len(graph.shape(x))).tolist())


def grow_reshape(graph, x):
    """Joins neighbouring axes, splits one, or both."""
    shape = graph.shape(x) or [1]
    if len(shape) > 1 and graph.chance(0.6):
        axis = graph.between(0, len(shape) - 2)
        shape[axis : axis + 2] = [shape[axis] * shape[axis + 1]]
    if len(shape) < 6 and graph.chance(0.7):
        axis = graph.between(0, len(shape) - 1)
        factor = graph.pick([n for n in range(1, shape[axis] + 1) if shape[axis] % n == 0])
        shape[axis : axis + 1] = [factor, shape[axis] // factor]
    if graph.chance():
        shape[graph.between(0, len(shape) - 1)] = -1
    return graph.add("Reshape", x, graph.ints(shape))


def grow_shuffle(graph, x):
    for grower in (grow_reshape, grow_transpose, grow_reshape):
        x = grower(graph, x)
    return x


def grow_view(graph, x):
    shape = graph.shape(x)
    if 1 in shape and graph.chance():
        return graph.add("Squeeze", x, graph.ints([shape.index(1)]))
    if graph.chance():
        return graph.add("Flatten", x, axis=graph.between(0, len(shape)))
    require(len(shape) < 6)
    return graph.add("Unsqueeze", x, graph.ints([graph.between(-len(shape) - 1, len(shape))]))


def grow_slice(graph, x):
    axes = graph.some_axes(x)
    steps = [graph.pick([1, 1, 1, 2, 3, -1, -2]) for _ in axes]
    bounds = [(graph.pick([0, 0, 1, -3]), graph.pick([-1, 5, 999]))[:: 1 if step > 0 else -1] for step in steps]
    return graph.add("Slice", x, *map(graph.ints, [*zip(*bounds, strict=True), axes, steps]))


def grow_split(graph, x):
    axis = graph.axis(x)
    length = graph.shape(x)[axis]
    require(length > 1)
    first = graph.between(1, length - 1)
    parts = graph.add("Split", x, graph.ints([first, length - first]), axis=axis, outputs=2)
    return (
        graph.add("Concat", graph.add("Relu", parts[1]), parts[0], axis=axis) if graph.chance() else graph.pick(parts)
    )


def grow_concat(graph, x):
    axis = graph.axis(x)
    parts = [x]
    for _ in range(graph.between(0, 3)):
        shape = graph.shape(x)
        shape[axis] = graph.pick([shape[axis], shape[axis], 1, 5])
        parts.insert(graph.between(0, len(parts)), graph.partner(shape))
    return graph.add("Concat", *parts, axis=axis)


def grow_pad(graph, x):
    shape = graph.shape(x)
    require(shape)
    mode = graph.pick(["constant", "constant", "edge", "reflect", "wrap"])
    padded = range(2, len(shape)) if graph.chance(0.6) else [graph.between(0, len(shape) - 1)]
    pads = [graph.between(0, min(2, n - 1)) if axis in padded else 0 for _ in range(2) for axis, n in enumerate(shape)]
    fill = graph.pick(["", graph.number(0), graph.number(0.5)]) if mode == "constant" else ""
    return graph.add("Pad", x, graph.ints(pads), fill, mode=mode)


def grow_repeat(graph, x):
    shape = graph.shape(x)
    require(shape)
    if graph.chance():
        return graph.add("Tile", x, graph.ints([graph.pick([1, 1, 2, 3]) for _ in shape]))
    return graph.add("Expand", x, graph.ints([graph.pick([1, 4]) if n == 1 else graph.pick([1, n]) for n in shape]))


def grow_gather(graph, x):
    axis = graph.axis(x)
    shape = graph.shape(x)
    if graph.chance(0.3):
        return graph.add(
            "GatherElements", x, graph.ints(graph.between(-shape[axis], shape[axis] - 1, shape)), axis=axis
        )
    require(len(shape) < 6)
    indices = graph.between(-shape[axis], shape[axis] - 1, graph.pick([None, 1, 2, 5, (2, 3)]))
    return graph.add("Gather", x, graph.ints(indices), axis=axis)


def grow_top(graph, x):
    axis = graph.axis(x)
    count = graph.ints([graph.between(1, graph.shape(x)[axis])])
    return graph.add("TopK", x, count, axis=axis, largest=graph.between(0, 1), outputs=2)[0]


def grow_where(graph, x):
    shape = [graph.pick([1, n]) for n in graph.shape(x)]
    condition = graph.add(graph.pick(["Greater", "LessOrEqual"]), graph.input(shape), graph.number(0.1))
    return graph.add("Where", condition, x, graph.partner(graph.shape(x)))


def grow_blocks(graph, x):
    shape = graph.shape(x)
    require(len(shape) == 4)
    if graph.chance():
        require(shape[1] % 4 == 0)
        return graph.add("DepthToSpace", x, blocksize=2, mode=graph.pick(["DCR", "CRD"]))
    require(shape[2] % 2 == shape[3] % 2 == 0)
    return graph.add("SpaceToDepth", x, blocksize=2)


def grow_nearest(graph, x):
    require(len(graph.shape(x)) == 4)
    scales = graph.number([1, 1, graph.pick([1, 2, 2, 3, 0.5]), graph.pick([1, 2, 2, 4])])
    transform = graph.pick(["asymmetric", "half_pixel"])
    return graph.add("Resize", x, "", scales, coordinate_transformation_mode=transform, nearest_mode="floor")


def grow_interpolation(graph, x):
    shape = graph.shape(x)
    require(len(shape) == 4 and min(shape[2:]) > 1)
    sizes = graph.ints([*shape[:2], *(graph.pick([2 * n, graph.between(2, 20)]) for n in shape[2:])])
    transform = graph.pick(["asymmetric", "half_pixel", "align_corners", "pytorch_half_pixel"])
    return graph.add(
        "Resize",
        x,
        "",
        "",
        sizes,
        mode=graph.pick(["linear", "linear", "cubic"]),
        coordinate_transformation_mode=transform,
    )


def grow_grid_sample(graph, x):
    shape = graph.shape(x)
    require(len(shape) == 4 and min(shape[2:]) > 1)
    grid = graph.input([shape[0], *graph.between(1, 6, 2), 2])
    outside = graph.pick(["zeros", "border", "reflection"])
    return graph.add(
        "GridSample",
        x,
        grid,
        mode=graph.pick(["linear", "nearest"]),
        padding_mode=outside,
        align_corners=graph.between(0, 1),
    )


# On numbers with few bits, these round nothing.
EXACT = [
    *[grow_convolution] * 6,
    *[grow_binary] * 3,
    *[grow_transpose, grow_reshape, grow_exact_unary, grow_concat, grow_dense] * 2,
    *[grow_transposed_convolution, grow_max_pool, grow_matrix_product, grow_extreme, grow_shuffle, grow_view],
    *[grow_slice, grow_split, grow_pad, grow_repeat, grow_gather, grow_blocks, grow_nearest],
]
INEXACT = [
    grow_average_pool,
    grow_global_pool,
    grow_smooth_unary,
    grow_gate,
    grow_softmax,
    grow_mean,
    grow_interpolation,
]
FLOAT_ONLY = [
    grow_quotient,
    grow_scales,
    grow_scales,
    grow_normalization,
    grow_normalization,
    grow_sum,
    grow_top,
    grow_where,
    grow_grid_sample,
]


def float_graph(seed):
    """A model and its inputs. Some of its inner values are outputs too."""
    graph = RandomGraph(seed)
    graph.grow_pool(EXACT + INEXACT + FLOAT_ONLY, graph.between(2, 12))
    return graph.model([graph.pool[-1], *(x for x in graph.pool[1:] if graph.chance(0.2))]), graph.inputs


def quantized_graph(seed):
    """The same in QDQ form. The first output is one operator that rounds, at any scale; the others are exact."""
    graph = QuantizedGraph(seed)
    graph.grow_pool(EXACT, graph.between(1, 8))
    rounded = graph.quantized(graph.grow(EXACT + INEXACT * 3), graph.random.uniform(0.01, 0.05))
    return graph.model([rounded, graph.pool[-1], *(x for x in graph.pool[1:] if graph.chance(0.2))]), graph.inputs
