"""The operators of ONNX Runtime's own domain, and the files that its tools write, against ONNX Runtime."""

import numpy as np
import pytest

import anyfer

onnx = pytest.importorskip("onnx")
real = pytest.importorskip("onnxruntime")
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def whole(dtype, *shape, low=0, high=256):
    return RANDOM.integers(low, high, shape).astype(dtype)


def signed(*shape):
    """Of seven bits, as ONNX Runtime's sums of products saturate on processors without VNNI."""
    return whole(np.int8, *shape, low=-64, high=64)


def case(kind, *inputs, outputs=(np.float32,), domain="com.microsoft", **attributes):
    return pytest.param(kind, inputs, outputs, domain, attributes, id=kind)


SCALE, ZERO, BYTE = np.float32(0.05), np.uint8(120), (np.uint8,)
IMAGE, FILTER, TOKENS = floats(1, 4, 6, 5), floats(6, 2, 3, 3), floats(2, 5, 8)
BYTES, MASK = whole(np.uint8, 2, 4, 6, 5), np.array([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]], np.int32)
IDS = [whole(np.int32, 2, 5, high=9), whole(np.int32, 2, 5, high=2)]
EMBEDDINGS = [(9, 8), (7, 8), (2, 8), (8,), (8,)]
STATES = (np.float32,) * 3

CASES = [
    case("FusedConv", IMAGE, FILTER, floats(6), group=2, activation="Relu", pads=[1, 1, 1, 1]),
    case("FusedConv", IMAGE, FILTER, floats(6), floats(1, 6, 4, 3), group=2, activation="Tanh"),
    case("FusedConv", IMAGE, FILTER, group=2, activation="Clip", activation_params=[-1.0, 2.0]),
    case("FusedConv", IMAGE, FILTER, group=2, activation="LeakyRelu", activation_params=[0.2]),
    case("FusedConv", IMAGE, FILTER, group=2, activation="HardSigmoid", activation_params=[0.3, 0.4]),
    case(
        "FusedGemm", floats(3, 8), floats(5, 8), floats(5), transB=1, alpha=0.5, activation="Elu", activation_alpha=0.7
    ),
    case("FusedMatMul", TOKENS, floats(2, 3, 8), transB=1, alpha=0.25),
    case("FusedMatMul", floats(8, 2, 3, 5), floats(8, 2, 3, 4), transA=1, transBatchA=1, transBatchB=1),
    case("TransposeMatMul", TOKENS, floats(5, 3), transA=1),
    case("QuickGelu", TOKENS, alpha=1.702),
    case("Gelu", TOKENS),
    case("BiasGelu", TOKENS, floats(8)),
    case("FastGelu", TOKENS, floats(8)),
    case("SimplifiedLayerNormalization", TOKENS, floats(8), domain="", epsilon=1e-3, axis=-1, stash_type=1),
    case(
        "SkipLayerNormalization",
        TOKENS,
        floats(2, 5, 8),
        floats(8),
        floats(8),
        floats(8),
        outputs=(np.float32, None, None, np.float32),
    ),
    case("SkipSimplifiedLayerNormalization", TOKENS, floats(5, 8), floats(8), floats(8), epsilon=0.1),
    case(
        "EmbedLayerNormalization", *IDS, *(floats(*shape) for shape in EMBEDDINGS), MASK, outputs=(np.float32, np.int32)
    ),
    case(
        "QEmbedLayerNormalization",
        *IDS,
        *(whole(np.uint8, *shape) for shape in EMBEDDINGS),
        MASK,
        *[SCALE] * 5,
        *[ZERO] * 5,
        outputs=(np.float32, np.int32),
    ),
    case("Attention", TOKENS, floats(8, 24), floats(24), MASK, num_heads=2),
    case("Attention", TOKENS, floats(8, 24), floats(24), np.array([3, 5], np.int32), num_heads=2, scale=0.2),
    case("Attention", TOKENS, floats(8, 24), floats(24), np.array([4, 5, 1, 2], np.int32), num_heads=4),
    case(
        "Attention",
        TOKENS,
        floats(8, 20),
        floats(20),
        None,
        None,
        floats(1, 2, 5, 5),
        num_heads=2,
        qkv_hidden_sizes=[4, 4, 12],
        unidirectional=1,
    ),
    case("MultiHeadAttention", floats(2, 3, 8), TOKENS, floats(2, 5, 4), floats(20), MASK, num_heads=2),
    case("MultiHeadAttention", floats(2, 3, 8), floats(2, 2, 5, 4), floats(2, 2, 5, 4), num_heads=2),
    case(
        "QAttention",
        whole(np.uint8, 2, 5, 8),
        signed(8, 24),
        floats(24),
        SCALE,
        np.float32(0.002),
        MASK,
        ZERO,
        np.int8(0),
        num_heads=2,
    ),
    case("DynamicQuantizeMatMul", TOKENS, signed(8, 3), floats(3), signed(3), floats(3)),
    case("MatMulIntegerToFloat", BYTES, signed(5, 3), SCALE, floats(3), ZERO, np.int8(2), floats(3)),
    case("MatMulNBits", floats(3, 40), whole(np.uint8, 5, 3, 8), floats(15), K=40, N=5, bits=4, block_size=16),
    case(
        "MatMulNBits",
        floats(3, 40),
        whole(np.uint8, 5, 3, 8),
        floats(5, 3),
        whole(np.uint8, 5, 2),
        None,
        floats(5),
        K=40,
        N=5,
        bits=4,
        block_size=16,
    ),
    case("QLinearSoftmax", BYTES, SCALE, ZERO, np.float32(1 / 256), np.uint8(0), outputs=BYTE, axis=1, opset=13),
    case("QLinearSoftmax", BYTES, SCALE, ZERO, np.float32(1 / 256), np.uint8(0), outputs=BYTE, axis=2, opset=11),
    case("QLinearWhere", BYTES > 99, BYTES[::-1], SCALE, ZERO, BYTES, 2 * SCALE, ZERO, SCALE, ZERO, outputs=BYTE),
    case("QLinearAveragePool", BYTES, SCALE, ZERO, SCALE, ZERO, outputs=BYTE, kernel_shape=[3, 3], pads=[1, 1, 1, 1]),
    case("QLinearAveragePool", BYTES, SCALE, ZERO, SCALE, ZERO, outputs=BYTE, kernel_shape=[2, 3], channels_last=1),
    case("NhwcMaxPool", BYTES, outputs=BYTE, kernel_shape=[2, 2], strides=[2, 2]),
    case(
        "QLinearConv",
        BYTES,
        SCALE,
        ZERO,
        signed(3, 5, 2, 2),
        SCALE,
        np.int8(0),
        np.float32(1),
        ZERO,
        outputs=BYTE,
        channels_last=1,
    ),
    case("QuantizeLinear", TOKENS, SCALE, ZERO, outputs=BYTE),
    case("DequantizeLinear", BYTES, SCALE, ZERO),
    case(
        "DynamicQuantizeLSTM",
        floats(5, 1, 8),
        signed(2, 8, 12),
        signed(2, 3, 12),
        floats(2, 24),
        None,
        None,
        None,
        None,
        np.full(2, 0.01, np.float32),
        np.zeros(2, np.int8),
        np.abs(floats(2, 12)) / 50,
        np.zeros((2, 12), np.int8),
        outputs=STATES,
        hidden_size=3,
        direction="bidirectional",
    ),
    case(
        "DynamicQuantizeLSTM",
        floats(4200, 1, 8) * np.linspace(0.1, 1, 4200, dtype=np.float32)[:, None, None],
        signed(1, 8, 12),
        signed(1, 3, 12),
        *[None] * 5,
        np.full(1, 0.01, np.float32),
        np.zeros(1, np.int8),
        np.full(1, 0.001, np.float32),
        np.zeros(1, np.int8),
        outputs=STATES,
        hidden_size=3,
    ),
    case("DFT", floats(2, 7, 3, 2), np.int64(9), domain="", axis=1),
    case("DFT", floats(2, 3, 12, 2), np.int64(8), domain="", axis=-2, inverse=1),
    case(
        "Unique",
        np.array([[2, 1, 2, 0], [1, 1, 1, 5]], np.float32),
        domain="",
        outputs=(np.float32, *[np.int64] * 3),
        axis=1,
    ),
]


def results_of(model, feed):
    options = real.SessionOptions()
    options.intra_op_num_threads = 1
    expected = real.InferenceSession(model, options, ["CPUExecutionProvider"]).run(None, feed)
    return list(anyfer.load(model, "cpu", threads=1).run(feed).values()), expected


@pytest.mark.parametrize(("kind", "inputs", "outputs", "domain", "attributes"), CASES)
def test_an_operator_gives_onnx_runtimes_result(kind, inputs, outputs, domain, attributes):
    def port(name, dtype, shape=None):
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    given = {f"in{index}": np.array(value) for index, value in enumerate(inputs) if value is not None}
    input_names = [f"in{index}" * (value is not None) for index, value in enumerate(inputs)]
    output_names = [f"out{index}" * (dtype is not None) for index, dtype in enumerate(outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(kind, input_names, output_names, domain=domain, **attributes)],
        kind,
        [port("in0", inputs[0].dtype, inputs[0].shape)],
        [port(name, dtype) for name, dtype in zip(output_names, outputs, strict=True) if name],
        [onnx.numpy_helper.from_array(value, name) for name, value in given.items() if name != "in0"],
    )
    sets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=sets).SerializeToString()
    for found, expected in zip(*results_of(model, {"in0": given["in0"]}), strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        # A value half way between two integers may be rounded to either.
        tolerance = 1 if kind.startswith("QLinear") else 1e-5 * np.abs(expected).max()
        np.testing.assert_allclose(found.astype(float), expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", ["yolov8n", "yolox_nano", "ppocr_mobile_v2_cls", "super_resolution"])
def test_an_optimised_model_gives_onnx_runtimes_result(corpus, tmp_path, name):
    options = real.SessionOptions()
    options.graph_optimization_level = real.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    [port] = real.InferenceSession(corpus / f"models/onnx/{name}.onnx", options).get_inputs()
    assert any(node.domain == "com.microsoft" for node in onnx.load(tmp_path / "optimised.onnx").graph.node)
    shape = [side if isinstance(side, int) else 96 if axis else 1 for axis, side in enumerate(port.shape)]
    for found, expected in zip(
        *results_of(tmp_path / "optimised.onnx", {port.name: np.abs(floats(*shape))}), strict=True
    ):
        assert np.linalg.norm(found - expected) < 1e-4 * np.linalg.norm(expected)


@pytest.mark.parametrize("way", ["QOperator", "QDQ", "dynamic"])
def test_a_quantised_model_gives_onnx_runtimes_result(tmp_path, way):
    quantisation = pytest.importorskip("onnxruntime.quantization")
    weights = {"filter": floats(8, 4, 3, 3) / 6, "matrix": floats(48, 5) / 7}
    nodes = [
        onnx.helper.make_node("Conv", ["x", "filter"], ["a"]),
        onnx.helper.make_node("AveragePool", ["a"], ["b"], kernel_shape=[2, 2]),
        onnx.helper.make_node("Flatten", ["b"], ["c"]),
        onnx.helper.make_node("MatMul", ["c", "matrix"], ["d"]),
        onnx.helper.make_node("Softmax", ["d"], ["y"]),
    ]
    x, y = (onnx.helper.make_tensor_value_info(name, 1, shape) for name, shape in (("x", IMAGE.shape), ("y", [1, 5])))
    constants = [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()]
    graph = onnx.helper.make_graph(nodes, way, [x], [y], constants)
    model = onnx.helper.make_model(graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)])

    class Samples(quantisation.CalibrationDataReader):
        left = iter([{"x": IMAGE}])

        def get_next(self):
            return next(self.left, None)

    path, unsigned = tmp_path / "quantised.onnx", quantisation.QuantType.QUInt8
    if way == "dynamic":
        quantisation.quantize_dynamic(model, path, weight_type=unsigned)
    else:
        form = quantisation.QuantFormat[way]
        quantisation.quantize_static(model, path, Samples(), form, activation_type=unsigned, weight_type=unsigned)
    [found], [expected] = results_of(path, {"x": IMAGE})
    np.testing.assert_allclose(found, expected, rtol=0, atol=1.01 / 256)
