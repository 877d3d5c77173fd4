"""Keras' application models with seeded weights: as SavedModels of Keras 3 and 2, frozen, and as TFLite files."""

import shutil
from typing import Any

import keras
import numpy as np
import tensorflow as tf
import tf2onnx
import tf_keras
from ai_edge_litert.interpreter import OpResolverType
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from harness import Array, Cases, relative_error
from tflite_layers import expect_layers
from tflite_operators import infer


def calibrated(library: Any, name: str, images: Array) -> Any:
    """With their initial statistics, the normalisations would let the signal fade until any input gave one answer."""
    library.utils.set_random_seed(1)
    model = getattr(library.applications, name)(input_shape=images.shape[1:], weights=None, classifier_activation=None)
    for layer in model.layers:
        if isinstance(layer, library.layers.BatchNormalization):
            layer.momentum = 0.0
        if type(layer).__name__ == "LayerScale":
            layer.set_weights([np.ones_like(layer.get_weights()[0])])
    model(images, training=True)
    return model


def write(cases: Cases) -> None:
    images = cases.random(3, 224, 224, 3, low=0, high=255)
    image = images[:1]
    for library, name in (
        (keras, "MobileNetV2"),
        (keras, "ResNet50"),
        (keras, "EfficientNetB0"),
        (tf_keras, "MobileNetV3Small"),
        (keras, "ConvNeXtTiny"),
    ):
        model, folder = calibrated(library, name, images), cases.folder(name)
        if library is keras:
            model.export(folder, verbose=False)
        else:
            model.save(folder)
        loaded = tf.saved_model.load(folder)
        serve = loaded.signatures["serving_default"]
        inputs = dict.fromkeys(serve.structured_input_signature[1], image)
        outputs = {key: y.numpy() for key, y in serve(**inputs).items()}
        cases.expect(folder / "saved_model.pb", inputs, outputs, error=1e-4)
        if name == "ConvNeXtTiny":  # Its convolutions are calls to XLA, which tf2onnx does not take.
            continue
        frozen, twin = convert_variables_to_constants_v2(serve), folder / "twin.onnx"
        ports = [[tensor.name for tensor in tensors] for tensors in (frozen.inputs, frozen.outputs)]
        tf2onnx.convert.from_graph_def(frozen.graph.as_graph_def(), None, *ports, opset=17, output_path=str(twin))
        if name != "MobileNetV2":
            continue

        path = cases.folder(f"{name}-frozen") / "model.pb"
        path.write_bytes(frozen.graph.as_graph_def().SerializeToString())
        cases.expect(path, inputs, dict(zip([frozen.outputs[0].op.name], outputs.values(), strict=True)), error=1e-4)
        for form in ("f32", "f16", "int8"):
            converter = tf.lite.TFLiteConverter.from_saved_model(str(folder))
            converter.optimizations = [] if form == "f32" else [tf.lite.Optimize.DEFAULT]
            converter.target_spec.supported_types = [tf.float16] if form == "f16" else []
            converter.representative_dataset = (lambda: ([x[np.newaxis]] for x in images)) if form == "int8" else None
            path = cases.folder(f"{name}-tflite-{form}") / "model.tflite"
            path.write_bytes(converter.convert())
            if form == "f32":
                shutil.copy(twin, path.parent)
            given, expected = infer(path, [image])
            spread = max(map(relative_error, infer(path, [image], OpResolverType.AUTO)[1].values(), expected.values()))
            cases.expect(path, given, expected, error=2 * spread if form == "int8" else 1e-4)
            if form == "int8":
                expect_layers(cases, f"{name}-tflite-int8", path, image)
