"""Where a network's weights come from: a seed, or a PyTorch checkpoint."""

from collections.abc import Callable, Mapping

import numpy as np

from tools.models.builder import EPSILON, Array, Layer, per_channel


class RandomWeights:
    """Seeded weights, scaled and centred on the sample pictures as batch norm would leave them after training.

    Scaling by fan-in alone is not enough: within a few dozen layers the output no longer depends on the input.
    """

    def __init__(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def __call__(self, layer: Layer, respond: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        channels = layer.shape[0]
        weights = self._draw(layer.shape)
        response = respond(weights)
        axes = (0, *range(2, response.ndim))
        variance = response.var(axes)
        # The layer's mean variance keeps a nearly constant channel from being blown up.
        deviation = np.sqrt((variance + variance.mean()) / 2)
        scale = _coarse(layer.gain * self._random.uniform(0.75, 1.25, channels) / deviation)
        # Cutting every channel at its mean makes a deep network chaotic, and rounding noise then drowns its output.
        shift = layer.gain * self._random.normal(0.5, 0.5, channels)
        bias = _coarse(shift - scale * response.mean(axes))
        return (weights.T * scale).T, bias, response * per_channel(scale, response)

    def _draw(self, shape: tuple[int, ...]) -> Array:
        if len(shape) == 1:
            return np.ones(shape)
        weights = self._random.standard_normal(shape)
        if len(shape) == 4:
            # Trained filters are mostly smooth. White ones pass rounding noise and suppress the picture.
            weights += self._random.standard_normal((*shape[:2], 1, 1))
        return weights


class CheckpointWeights:
    """The tensors of a PyTorch state dictionary, with each batch norm folded into its convolution."""

    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self._tensors = tensors

    def __call__(self, layer: Layer, respond: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
        weights = self._tensors[f"{layer.name}.weight"].astype(np.float64)
        bias = self._tensors.get(f"{layer.name}.bias", np.zeros(len(weights)))
        if layer.norm:
            gain, shift, mean, variance = (
                self._tensors[f"{layer.norm}.{key}"] for key in ("weight", "bias", "running_mean", "running_var")
            )
            scale = gain / np.sqrt(variance + EPSILON)
            weights, bias = (weights.T * scale).T, (bias - mean) * scale + shift
        return weights, bias, respond(weights)


def _coarse(values: Array) -> Array:
    """Keeps 10 bits, so that the last bits of a sum, which differ between BLAS builds, do not reach the file."""
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.round(fraction * 1024) / 1024, exponent))
