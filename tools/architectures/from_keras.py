"""Models from Keras with seeded random weights, as TFLite and as ONNX."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

SIDE = 96
APPLICATIONS = ["MobileNetV2", "MobileNetV3Small", "EfficientNetV2B0", "ResNet50V2", "Xception", "NASNetMobile"]


def _text_recognizer() -> Any:
    """Convolutions, and then recurrent layers along the width, as in CRNN."""
    from keras import Input, Sequential, layers

    return Sequential(
        [
            Input((SIDE, SIDE, 3)),
            layers.Conv2D(32, 3, strides=2, padding="same", activation="relu"),
            layers.Conv2D(64, 3, strides=2, padding="same", activation="relu"),
            layers.MaxPooling2D((8, 1)),
            layers.Permute((2, 1, 3)),
            layers.Reshape((SIDE // 4, -1)),
            layers.Bidirectional(layers.LSTM(64, return_sequences=True)),
            layers.GRU(64, return_sequences=True),
            layers.Dense(37),
        ]
    )


def _build(name: str) -> Any:
    import keras

    keras.utils.set_random_seed(0)
    if name == "TextRecognizer":
        return _text_recognizer()
    scaling = {"include_preprocessing": False} if name in ("MobileNetV3Small", "EfficientNetV2B0") else {}
    model = getattr(keras.applications, name)(
        input_shape=(SIDE, SIDE, 3), weights=None, classifier_activation=None, **scaling
    )
    for layer in model.layers:  # One pass in training mode then sets the statistics.
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum, layer.epsilon = 0, 1e-2
    model(np.random.default_rng(0).uniform(-1, 1, (4, SIDE, SIDE, 3)), training=True)
    return model


def _export(name: str, path: Path) -> None:
    import tensorflow as tf
    import tf2onnx
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    model = _build(name)
    signature = [tf.TensorSpec((1, SIDE, SIDE, 3), name="image")]
    function = tf.function(lambda image: model(image, training=False), input_signature=signature)
    if path.suffix == ".onnx":
        tf2onnx.convert.from_function(function, signature, opset=15, output_path=str(path))
    else:
        frozen = convert_variables_to_constants_v2(function.get_concrete_function(), lower_control_flow=False)
        path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())


EXPORTERS: dict[str, Callable[[Path], None]] = {
    **{f"keras_{name}{suffix}": partial(_export, name) for name in APPLICATIONS for suffix in (".onnx", ".tflite")},
    "keras_TextRecognizer.onnx": partial(_export, "TextRecognizer"),
}
