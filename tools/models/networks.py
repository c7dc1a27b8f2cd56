"""The standard networks: torchvision's classifiers, InsightFace's iresnet50, PIPs' feature encoder and YOLOv8n."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from tools.models.builder import Builder, Value

Activation = Callable[[Value], Value]

# Trained residual branches are small beside their shortcuts, which keeps the sum in scale over many blocks.
BRANCH_GAIN = 0.3


def _classifier(net: Builder, x: Value, name: str) -> Value:
    return net.linear(net.flatten(net.global_average_pool(x)), name, 1000)


def resnet(net: Builder, depths: tuple[int, ...], *, bottleneck: bool) -> Value:
    """Layers have the names of torchvision's and timm's checkpoints."""
    x = net.max_pool(net.relu(net.convolution(net.input, "conv1", 64, 7, 2, norm="bn1")), 3, 2)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            name = f"layer{stage + 1}.{block}"
            stride = 2 if stage > 0 and block == 0 else 1
            layers = [(width, 3, stride), (width, 3, 1)]
            if bottleneck:
                layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
            y = x
            for index, layer in enumerate(layers, 1):
                last = index == len(layers)
                gain = BRANCH_GAIN if last else 1
                y = net.convolution(y, f"{name}.conv{index}", *layer, norm=f"{name}.bn{index}", gain=gain)
                y = y if last else net.relu(y)
            if y.samples.shape != x.samples.shape:
                x = net.convolution(x, f"{name}.downsample.0", y.channels, 1, stride, norm=f"{name}.downsample.1")
            x = net.relu(net.add(y, x))
    return _classifier(net, x, "fc")


@dataclass(frozen=True)
class _SqueezeExcite:
    channels: int
    activation: Activation
    gate: Activation


def _inverted_residual(
    net: Builder,
    x: Value,
    name: str,
    expanded: int,
    channels: int,
    kernel: int,
    stride: int,
    activation: Activation,
    squeeze: _SqueezeExcite | None = None,
) -> Value:
    y = x if expanded == x.channels else activation(net.convolution(x, f"{name}.expand", expanded))
    y = activation(net.convolution(y, f"{name}.depthwise", expanded, kernel, stride, depthwise=True))
    if squeeze:
        squeezed = squeeze.activation(net.convolution(net.global_average_pool(y), f"{name}.squeeze", squeeze.channels))
        y = net.multiply(squeeze.gate(net.convolution(squeezed, f"{name}.excite", expanded, gain=0.1)), y)
    if stride == 1 and channels == x.channels:
        return net.add(x, net.convolution(y, f"{name}.project", channels, gain=BRANCH_GAIN))
    return net.convolution(y, f"{name}.project", channels)


def mobilenet_v2(net: Builder) -> Value:
    # Expansion, channels, blocks, stride.
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    x = net.relu6(net.convolution(net.input, "stem", 32, 3, 2))
    for stage, (expansion, channels, depth, first_stride) in enumerate(stages):
        for block in range(depth):
            name, stride = f"stage{stage}.{block}", 1 if block else first_stride
            x = _inverted_residual(net, x, name, expansion * x.channels, channels, 3, stride, net.relu6)
    return _classifier(net, net.relu6(net.convolution(x, "head", 1280)), "classifier")


def mobilenet_v3_large(net: Builder) -> Value:
    blocks = [  # Expanded channels, channels, kernel, stride, squeezed channels.
        (16, 16, 3, 1, 0),
        (64, 24, 3, 2, 0),
        (72, 24, 3, 1, 0),
        (72, 40, 5, 2, 24),
        (120, 40, 5, 1, 32),
        (120, 40, 5, 1, 32),
        (240, 80, 3, 2, 0),
        (200, 80, 3, 1, 0),
        (184, 80, 3, 1, 0),
        (184, 80, 3, 1, 0),
        (480, 112, 3, 1, 120),
        (672, 112, 3, 1, 168),
        (672, 160, 5, 2, 168),
        (960, 160, 5, 1, 240),
        (960, 160, 5, 1, 240),
    ]
    x = net.hard_swish(net.convolution(net.input, "stem", 16, 3, 2))
    for block, (expanded, channels, kernel, stride, squeezed) in enumerate(blocks):
        activation = net.relu if channels <= 40 else net.hard_swish
        squeeze = _SqueezeExcite(squeezed, net.relu, net.hard_sigmoid) if squeezed else None
        x = _inverted_residual(net, x, f"block{block}", expanded, channels, kernel, stride, activation, squeeze)
    x = net.flatten(net.global_average_pool(net.hard_swish(net.convolution(x, "head", 960))))
    return net.linear(net.hard_swish(net.linear(x, "hidden", 1280)), "classifier", 1000)


def efficientnet_b0(net: Builder) -> Value:
    stages = [  # Expansion, channels, blocks, kernel, stride.
        (1, 16, 1, 3, 1),
        (6, 24, 2, 3, 2),
        (6, 40, 2, 5, 2),
        (6, 80, 3, 3, 2),
        (6, 112, 3, 5, 1),
        (6, 192, 4, 5, 2),
        (6, 320, 1, 3, 1),
    ]
    x = net.silu(net.convolution(net.input, "stem", 32, 3, 2))
    for stage, (expansion, channels, depth, kernel, first_stride) in enumerate(stages):
        for block in range(depth):
            name, stride = f"stage{stage}.{block}", 1 if block else first_stride
            squeeze = _SqueezeExcite(x.channels // 4, net.silu, net.sigmoid)
            x = _inverted_residual(net, x, name, expansion * x.channels, channels, kernel, stride, net.silu, squeeze)
    return _classifier(net, net.silu(net.convolution(x, "head", 1280)), "classifier")


def arcface_r50(net: Builder) -> Value:
    x = net.prelu(net.convolution(net.input, "conv1", 64, 3), "prelu")
    for stage, depth in enumerate((3, 4, 14, 3)):
        width = 64 << stage
        for block in range(depth):
            name, stride = f"layer{stage + 1}.{block}", 1 if block else 2
            y = net.prelu(net.convolution(net.batch_norm(x, f"{name}.bn1"), f"{name}.conv1", width, 3), f"{name}.prelu")
            y = net.convolution(y, f"{name}.conv2", width, 3, stride, gain=BRANCH_GAIN)
            x = net.add(y, x if block else net.convolution(x, f"{name}.downsample", width, 1, stride))
    return net.batch_norm(net.linear(net.flatten(net.batch_norm(x, "bn2")), "fc", 512), "features")


def pips_encoder(net: Builder) -> Value:
    def normalized(x: Value, name: str, channels: int, kernel: int, stride: int = 1) -> Value:
        return net.instance_norm(net.convolution(x, name, channels, kernel, stride))

    x = net.relu(normalized(net.input, "conv1", 64, 7, 2))
    pyramid = []
    for stage, width in enumerate((64, 96, 128, 128)):
        for block in range(2):
            name = f"layer{stage + 1}.{block}"
            stride = 2 if stage > 0 and block == 0 else 1
            y = net.relu(normalized(x, f"{name}.conv1", width, 3, stride))
            y = net.relu(normalized(y, f"{name}.conv2", width, 3))
            x = net.relu(net.add(x if stride == 1 else normalized(x, f"{name}.downsample", width, 1, stride), y))
        pyramid.append(x)
    x = net.concatenate([net.resize(level, net.input.samples.shape[-1] // 8) for level in pyramid])
    return net.convolution(net.relu(normalized(x, "conv2", 256, 3)), "conv3", 128)


def vit_b(net: Builder) -> Value:
    width, heads = 768, 12
    x = net.transpose(net.reshape(net.patches(net.input, "patches", width, 16), width, -1), 0, 2, 1)
    x = net.concatenate([net.learned("class", np.linspace(-1, 1, width)[None]), x])
    x = net.add(x, net.learned("positions", np.sin(np.arange(x.samples[0].size)).reshape(-1, width) / 4))
    for name in (f"block{block}" for block in range(12)):
        y = net.layer_norm(x, f"{name}.norm1")
        query, key, value = (
            net.transpose(net.reshape(net.token_linear(y, f"{name}.{part}", width), -1, heads, width // heads), *order)
            for part, order in (("query", (0, 2, 1, 3)), ("key", (0, 2, 3, 1)), ("value", (0, 2, 1, 3)))
        )
        y = net.matmul(net.softmax(net.scale(net.matmul(query, key), (width // heads) ** -0.5)), value)
        y = net.reshape(net.transpose(y, 0, 2, 1, 3), -1, width)
        x = net.add(x, net.token_linear(y, f"{name}.project", width, BRANCH_GAIN))
        y = net.gelu(net.token_linear(net.layer_norm(x, f"{name}.norm2"), f"{name}.expand", 4 * width))
        x = net.add(x, net.token_linear(y, f"{name}.reduce", width, BRANCH_GAIN))
    return net.linear(net.first_token(net.layer_norm(x, "norm")), "head", 1000)


def yolov8n(net: Builder) -> Value:
    """Up to the raw distances and scores of its three heads."""

    def layer(x: Value, name: str, channels: int, kernel: int = 1, stride: int = 1, gain: float = 1) -> Value:
        return net.silu(net.convolution(x, name, channels, kernel, stride, gain=gain))

    def stage(x: Value, name: str, channels: int, depth: int = 1, *, shortcut: bool = False) -> Value:
        parts = net.halves(layer(x, f"{name}.first", channels))
        for block in range(depth):
            y = layer(parts[-1], f"{name}.{block}.a", channels // 2, 3)
            y = layer(y, f"{name}.{block}.b", channels // 2, 3, gain=BRANCH_GAIN if shortcut else 1)
            parts.append(net.add(parts[-1], y) if shortcut else y)
        return layer(net.concatenate(parts), f"{name}.last", channels)

    x, levels = layer(net.input, "stem", 16, 3, 2), []
    for channels, depth in ((32, 1), (64, 2), (128, 2), (256, 1)):
        x = stage(layer(x, f"down{channels}", channels, 3, 2), f"stage{channels}", channels, depth, shortcut=True)
        levels.append(x)
    pools = [layer(x, "pyramid.first", 128)]
    pools += (net.max_pool(pools[-1], 5, 1) for _ in range(3))
    coarse = layer(net.concatenate(pools), "pyramid.last", 256)
    middle = stage(net.concatenate([net.double(coarse), levels[2]]), "up128", 128)
    fine = stage(net.concatenate([net.double(middle), levels[1]]), "up64", 64)
    middle = stage(net.concatenate([layer(fine, "back64", 64, 3, 2), middle]), "neck128", 128)
    coarse = stage(net.concatenate([layer(middle, "back128", 128, 3, 2), coarse]), "neck256", 256)

    def head(x: Value, name: str, channels: int) -> Value:
        return net.convolution(layer(layer(x, f"{name}.a", channels, 3), f"{name}.b", channels, 3), name, channels)

    rows = [
        net.reshape(net.concatenate([head(x, f"boxes{level}", 64), head(x, f"scores{level}", 80)]), 144, -1)
        for level, x in enumerate((fine, middle, coarse))
    ]
    return net.concatenate(rows, axis=2)


@dataclass(frozen=True)
class Network:
    side: int  # of the square input picture
    define: Callable[[Builder], Value]


NETWORKS = {
    "mobilenet_v2": Network(224, mobilenet_v2),
    "mobilenet_v3_large": Network(224, mobilenet_v3_large),
    "efficientnet_b0": Network(224, efficientnet_b0),
    "resnet18": Network(224, partial(resnet, depths=(2, 2, 2, 2), bottleneck=False)),
    "resnet50": Network(224, partial(resnet, depths=(3, 4, 6, 3), bottleneck=True)),
    "arcface_r50": Network(112, arcface_r50),
    "pips_encoder": Network(320, pips_encoder),
    "vit_b": Network(224, vit_b),
    "yolov8n": Network(640, yolov8n),
}
