"""Small float networks to quantize, and the measure of the result."""

import numpy as np
from formats.onnx.building import noise, parse

import tercel


def graph_of(text, **weights):
    """In ONNX's text form. A weight is an array, or the shape of a random one that keeps the signal's size."""
    for seed, (name, shape) in enumerate(weights.items()):
        if isinstance(shape, tuple):
            weights[name] = noise(*shape, seed=seed) * np.float32(np.sqrt(2 / np.prod(shape[1:])))
    return tercel.read(parse(text, **weights).SerializeToString())


def encoder(shape="1, 3, 24, 24"):
    return graph_of(
        f"""g (float[{shape}] image) => (float[?, ?, ?, ?] features) {{
          [conv1] a = Conv<pads=[1, 1, 1, 1]>(image, w1, b1)
          [relu1] b = Relu(a)
          [conv2] c = Conv<pads=[1, 1, 1, 1]>(b, w2)
          [relu2] d = Relu(c)
          [conv3] features = Conv(d, w3)
        }}""",
        w1=(32, 3, 3, 3),
        b1=(32,),
        w2=(32, 32, 3, 3),
        w3=(8, 32, 1, 1),
    )


def pictures(count, channels=3, side=24, seed=0):
    """In about -1..1, with neighbouring pixels alike."""
    coarse = noise(count, channels, side // 4, side // 4, seed=seed).repeat(4, 2).repeat(4, 3)
    return np.tanh(coarse + 0.2 * noise(*coarse.shape, seed=seed))


def quantize(graph, samples, script=None, **options):
    return tercel.quantize(graph, samples, script=script, progress=False, **options)


def outputs(graph, samples, output=0, **options):
    model = tercel.load(graph, **options)
    return np.concatenate([model.run(sample)[output] for sample in samples])


def decibels(exact, noisy):
    return 10 * np.log10(np.square(exact, dtype="d").sum() / np.square(exact - noisy, dtype="d").sum())


def snr(graph, small, samples, output=0):
    return decibels(outputs(graph, samples, output), outputs(small, samples, output))


def precisions(small):
    return {layer.name: layer.precision for layer in small.report.layers}


def saved(graph, folder):
    graph.save(folder / "saved.tercel")
    return (folder / "saved.tercel").read_bytes()
