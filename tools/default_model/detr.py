"""DETR with a ResNet-50 backbone (Carion et al., 2020), written as an ONNX graph straight from its checkpoint.

The graph computes what transformers' DetrForObjectDetection does with an all-ones pixel mask:

    pixel_values  f32 [batch, 3, 800, 800]  RGB, normalised with ImageNet's mean and deviation
    logits        f32 [batch, 100, 92]      before the softmax; the last class is "no object"
    pred_boxes    f32 [batch, 100, 4]       centre x, centre y, width and height, as fractions of the image

Values are named after the checkpoint's modules, so that a node in a profile or an error can be traced to its layer.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array: TypeAlias = NDArray[Any]

SIDE = 800
GRID = SIDE // 32  # The side of the backbone's last feature map.
BLOCKS_PER_STAGE = (3, 4, 6, 3)
EPSILON = 1e-5  # PyTorch's default for batch and layer normalisation, which config.json does not record.
OPSET = 17
IR_VERSION = 8  # The oldest that has this opset, so that old runtimes open the file too.


class Builder:
    """Collects nodes and initialisers. A layer takes the name of its module and returns that of its result."""

    def __init__(self, weights: Mapping[str, Array]) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def node(self, name: str, operator: str, *inputs: str, **attributes: float | list[int]) -> str:
        node = helper.make_node(operator, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return name

    def floats(self, name: str, values: Array) -> str:
        self.initializers.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def integers(self, name: str, *values: int) -> str:
        self.initializers.append(numpy_helper.from_array(np.array(values, np.int64), name))
        return name

    def parameter(self, name: str) -> str:
        return self.floats(name, self.weights[name])

    def relu(self, x: str) -> str:
        return self.node(f"{x}/relu", "Relu", x)

    def reshape(self, x: str, *shape: int) -> str:
        """A 0 in the shape keeps that dimension, which is how the batch stays dynamic."""
        return self.node(f"{x}/reshape", "Reshape", x, self.integers(f"{x}/shape", *shape))

    def transpose(self, x: str, *order: int) -> str:
        return self.node(f"{x}/transpose", "Transpose", x, perm=list(order))

    def conv(self, name: str, x: str, *, batch_norm: str | None = None, stride: int = 1) -> str:
        weight = self.weights[f"{name}.weight"]
        if batch_norm is None:
            bias = self.weights[f"{name}.bias"]
        else:
            gamma, beta, mean, variance = (
                self.weights[f"{batch_norm}.{key}"].astype(np.float64)
                for key in ("weight", "bias", "running_mean", "running_var")
            )
            scale = gamma / np.sqrt(variance + EPSILON)
            weight, bias = weight * scale[:, None, None, None], beta - mean * scale
        size = weight.shape[-1]
        operands = x, self.floats(f"{name}.weight", weight), self.floats(f"{name}.bias", bias)
        return self.node(name, "Conv", *operands, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)

    def linear(self, name: str, x: str, *, scale: float = 1.0, output: str | None = None) -> str:
        weight = self.floats(f"{name}.weight", scale * self.weights[f"{name}.weight"].T)
        bias = self.floats(f"{name}.bias", scale * self.weights[f"{name}.bias"])
        return self.node(output or name, "Add", self.node(f"{name}/product", "MatMul", x, weight), bias)

    def layer_norm(self, name: str, x: str) -> str:
        scale, bias = self.parameter(f"{name}.weight"), self.parameter(f"{name}.bias")
        return self.node(name, "LayerNormalization", x, scale, bias, axis=-1, epsilon=EPSILON)


def bottleneck(g: Builder, name: str, x: str, stride: int) -> str:
    y = g.relu(g.conv(f"{name}.conv1", x, batch_norm=f"{name}.bn1"))
    y = g.relu(g.conv(f"{name}.conv2", y, batch_norm=f"{name}.bn2", stride=stride))
    y = g.conv(f"{name}.conv3", y, batch_norm=f"{name}.bn3")
    if f"{name}.downsample.0.weight" in g.weights:
        x = g.conv(f"{name}.downsample.0", x, batch_norm=f"{name}.downsample.1", stride=stride)
    return g.relu(g.node(name, "Add", y, x))


def resnet(g: Builder, name: str, image: str) -> str:
    x = g.relu(g.conv(f"{name}.conv1", image, batch_norm=f"{name}.bn1", stride=2))
    x = g.node(f"{name}.maxpool", "MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    for stage, blocks in enumerate(BLOCKS_PER_STAGE, start=1):
        for block in range(blocks):
            x = bottleneck(g, f"{name}.layer{stage}.{block}", x, stride=2 if stage > 1 and block == 0 else 1)
    return x


def sine_positions(width: int) -> Array:
    """Returns [GRID * GRID, width]: each cell's row, then its column, as interleaved sines and cosines."""
    coordinates = 2 * np.pi * np.arange(1, GRID + 1) / (GRID + 1e-6)
    angles = coordinates[:, None] / 10000 ** np.linspace(0, 1, width // 4, endpoint=False)
    codes = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(GRID, width // 2)
    return np.hstack([np.repeat(codes, GRID, axis=0), np.tile(codes, (GRID, 1))])


def attention(g: Builder, name: str, heads: int, *, queries: str, keys: str, values: str) -> str:
    width = len(g.weights[f"{name}.q_proj.bias"])
    depth = width // heads

    def split(x: str, *order: int) -> str:
        return g.transpose(g.reshape(x, 0, 0, heads, depth), *order)

    # Scaling the queries, not the scores, keeps the product small in fp16; in the weights it also costs nothing.
    q = split(g.linear(f"{name}.q_proj", queries, scale=depth**-0.5), 0, 2, 1, 3)
    k = split(g.linear(f"{name}.k_proj", keys), 0, 2, 3, 1)
    v = split(g.linear(f"{name}.v_proj", values), 0, 2, 1, 3)
    shares = g.node(f"{name}/softmax", "Softmax", g.node(f"{name}/scores", "MatMul", q, k), axis=-1)
    mixed = g.node(f"{name}/mixed", "MatMul", shares, v)
    return g.linear(f"{name}.out_proj", g.reshape(g.transpose(mixed, 0, 2, 1, 3), 0, 0, width))


def add_and_norm(g: Builder, name: str, x: str, update: str) -> str:
    return g.layer_norm(name, g.node(f"{name}/residual", "Add", update, x))


def self_attend(g: Builder, layer: str, heads: int, x: str, positions: str) -> str:
    placed = g.node(f"{layer}.self_attn/placed", "Add", x, positions)
    update = attention(g, f"{layer}.self_attn", heads, queries=placed, keys=placed, values=x)
    return add_and_norm(g, f"{layer}.self_attn_layer_norm", x, update)


def feed_forward(g: Builder, layer: str, x: str) -> str:
    update = g.linear(f"{layer}.fc2", g.relu(g.linear(f"{layer}.fc1", x)))
    return add_and_norm(g, f"{layer}.final_layer_norm", x, update)


def encoder(g: Builder, config: Mapping[str, Any], x: str, positions: str) -> str:
    for index in range(config["encoder_layers"]):
        layer = f"model.encoder.layers.{index}"
        x = feed_forward(g, layer, self_attend(g, layer, config["encoder_attention_heads"], x, positions))
    return x


def zeros_per_image(g: Builder, name: str, image: str, *shape: int) -> str:
    """Returns zeros of [batch, *shape]."""
    image_shape = g.node(f"{name}/image_shape", "Shape", image)
    batch = g.node(f"{name}/batch", "Slice", image_shape, g.integers(f"{name}/start", 0), g.integers(f"{name}/end", 1))
    full_shape = g.node(f"{name}/shape", "Concat", batch, g.integers(f"{name}/inner_shape", *shape), axis=0)
    return g.node(name, "Expand", g.floats(f"{name}/zeros", np.zeros((1, *shape))), full_shape)


def decoder(g: Builder, config: Mapping[str, Any], x: str, memory: str, memory_positions: str) -> str:
    heads = config["decoder_attention_heads"]
    positions = g.parameter("model.query_position_embeddings.weight")
    keys = g.node("model.decoder/keys", "Add", memory, memory_positions)
    for index in range(config["decoder_layers"]):
        layer = f"model.decoder.layers.{index}"
        x = self_attend(g, layer, heads, x, positions)
        queries = g.node(f"{layer}.encoder_attn/placed", "Add", x, positions)
        update = attention(g, f"{layer}.encoder_attn", heads, queries=queries, keys=keys, values=memory)
        x = feed_forward(g, layer, add_and_norm(g, f"{layer}.encoder_attn_layer_norm", x, update))
    return g.layer_norm("model.decoder.layernorm", x)


def prediction_heads(g: Builder, x: str) -> None:
    g.linear("class_labels_classifier", x, output="logits")
    for index in range(2):
        x = g.relu(g.linear(f"bbox_predictor.layers.{index}", x))
    g.node("pred_boxes", "Sigmoid", g.linear("bbox_predictor.layers.2", x))


def batched(name: str, *shape: int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", *shape])


def build(config: Mapping[str, Any], weights: Mapping[str, Array]) -> onnx.ModelProto:
    """Takes the contents of the checkpoint's config.json and model.safetensors."""
    width, queries = config["d_model"], config["num_queries"]
    names = dict(sorted((int(index), name) for index, name in config["id2label"].items()))

    g = Builder(weights)
    features = g.conv("model.input_projection", resnet(g, "model.backbone.conv_encoder.model", "pixel_values"))
    tokens = g.transpose(g.reshape(features, 0, width, GRID * GRID), 0, 2, 1)
    positions = g.floats("model.position_embedding", sine_positions(width))
    memory = encoder(g, config, tokens, positions)
    start = zeros_per_image(g, "model.decoder/start", "pixel_values", queries, width)
    prediction_heads(g, decoder(g, config, start, memory, positions))

    inputs = [batched("pixel_values", 3, SIDE, SIDE)]
    outputs = [batched("logits", queries, len(names) + 1), batched("pred_boxes", queries, 4)]
    graph = helper.make_graph(g.nodes, "detr-resnet-50", inputs, outputs, g.initializers)
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, ir_version=IR_VERSION, opset_imports=opsets, producer_name="anyfer")
    helper.set_model_props(model, {"names": repr(names)})
    return model
