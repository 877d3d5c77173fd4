import gc
import pickle
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anyfer

BIAS = np.arange(4, dtype=np.float32)


def rows(count, seed=0):
    return np.random.default_rng(seed).integers(-99, 99, (count, 4)).astype(np.float32)


def one_layer(operator, dtype, shape, output_dtype=None, output_shape=None, **attributes):
    builder = anyfer.Builder(17).input("x", dtype, shape).layer("only", operator, "x", "y", **attributes)
    return builder.output("y", output_dtype or dtype, shape if output_shape is None else output_shape).build()


def test_the_cpu_is_among_the_devices():
    assert [device.problem for device in anyfer.devices() if device.id == "cpu"] == [None]


def test_a_model_describes_itself(adder):
    model = adder.build("cpu")
    assert model.inputs == (anyfer.Port("x", np.dtype("float32"), (None, 4)),)
    assert [port.name for port in model.outputs] == ["y", "z"]
    assert (model.metadata, model.device) == ({"author": "Zoë"}, "cpu")
    with pytest.raises(ValueError, match="first run"):
        model.placement()
    model.run(rows(2))
    assert {("add", "cpu"), ("negate", "cpu")} <= {(place.layer, place.device) for place in model.placement()}


def test_each_run_gives_new_arrays_for_its_own_shape(adder):
    model = adder.build()
    inputs = [rows(1 + count % 11, count) for count in range(30)]
    for x, outputs in zip(inputs, [model.run({"x": x}) for x in inputs], strict=True):
        np.testing.assert_array_equal(outputs["y"], x + BIAS, strict=True)
        np.testing.assert_array_equal(outputs["z"], -x, strict=True)


def test_arrays_may_be_strided_read_only_unaligned_or_big_endian(adder):
    model, x = adder.build(), rows(6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    strided = x[::-2], np.asfortranarray(x), np.broadcast_to(x[0], (3, 4))
    for view in (*strided, unaligned, x.astype(">f4"), memoryview(x)):
        np.testing.assert_array_equal(model.run(view)["z"], -np.asarray(view))


@pytest.mark.parametrize("dtype", ["float16", "float32", "uint8", "int8", "int32", "int64", "bool"])
def test_element_types_are_kept(dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    model = one_layer("Transpose", dtype, [2, 3], output_shape=[3, 2], perm=(1, 0))
    np.testing.assert_array_equal(model.run(x)["y"], x.T, strict=True)


def test_scalars_and_every_kind_of_attribute():
    assert one_layer("LeakyRelu", "float32", [], alpha=np.float32(0.5)).run(np.float32(-4))["y"] == -2
    assert one_layer("ArgMax", "float32", [3], "int64", [], keepdims=False).run(BIAS[:3])["y"] == 2
    assert one_layer("Einsum", "float32", [4], output_shape=[], equation="i->").run(BIAS)["y"] == 6
    filled = one_layer("ConstantOfShape", "int64", [1], "int32", [None], value=np.array([7], np.int32))
    assert filled.run(np.array([3]))["y"].tolist() == [7, 7, 7]
    with pytest.raises(TypeError, match="alpha"):
        one_layer("LeakyRelu", "float32", [], alpha=None)


def test_shapes_that_depend_on_the_data():
    model = one_layer("NonZero", "float32", [4], "int64", [1, None])
    found = [model.run(x)["y"] for x in (BIAS, BIAS[::-1], 0 * BIAS)]
    assert [indices.tolist() for indices in found] == [[[1, 2, 3]], [[0, 1, 2]], [[]]]


def test_an_input_that_is_declared_empty():
    assert one_layer("Neg", "float32", [0, 4]).run(rows(0))["y"].shape == (0, 4)


def test_an_export_for_one_item_takes_a_batch():
    x = rows(3)
    np.testing.assert_array_equal(one_layer("Neg", "float32", [1, 4]).run(x)["y"], -x)


def test_mistakes_are_named(adder, tmp_path):
    model = adder.build("cpu")
    with pytest.raises(ValueError, match=r"f32.*f64"):
        model.run(np.zeros((1, 4)))
    for no_tensor in (np.zeros((1, 4), np.complex64), "photo.jpg", None):
        with pytest.raises(TypeError, match=r"float32.* not (complex64|a str|a NoneType)"):
            model.run(no_tensor)
    for shape in ((1, 5), (4,), (), (0, 4)):
        with pytest.raises(ValueError, match=re.escape(f'input "x": the shape {list(shape)}')):
            model.run(np.zeros(shape, np.float32))
    with pytest.raises(ValueError, match=r"\['x'\].*\['image'\]"):
        model.run({"image": rows(1)})
    with pytest.raises(anyfer.Error, match=r"missing\\xff\.onnx"):
        anyfer.load(tmp_path / "missing\udcff.onnx")
    with pytest.raises(ValueError, match="null"):
        anyfer.load("a\0b")
    with pytest.raises(anyfer.Error, match="cuda"):
        adder.build("cuda:99")
    with pytest.raises(ValueError, match="precision"):
        adder.build(precision="f8")
    with pytest.raises(ValueError, match="seconds"):
        adder.build(tune=True)
    np.testing.assert_array_equal(model.run(rows(1))["z"], -rows(1))


def test_files_and_pickles_run_alike(adder, tmp_path):
    model = adder.build("cpu")
    (tmp_path / "adder.onnx").write_bytes(model.serialise("onnx"))
    pickled = pickle.dumps(model)
    assert b"anyfer._" not in pickle.dumps((model.inputs, anyfer.devices()))
    assert model.serialise() in pickled
    assert b"anyfer._" not in pickled
    files = tmp_path / "adder.onnx", model.serialise(), bytearray(model.serialise())
    for copy in (*map(anyfer.load, files), pickle.loads(pickled)):
        np.testing.assert_array_equal(copy.run(rows(2))["y"], rows(2) + BIAS)


def test_threads_share_a_model(adder):
    model = adder.build()
    inputs = [rows(1 + seed % 3, seed) for seed in range(400)]
    with ThreadPoolExecutor(8) as pool:
        for x, outputs in zip(inputs, pool.map(model.run, inputs), strict=True):
            np.testing.assert_array_equal(outputs["z"], -x)


def test_the_same_memory_is_read_and_checked_anew(adder):
    model, x = adder.build(), rows(2)
    for value in (1, 2):
        x.fill(value)
        assert (model.run(x)["z"] == -value).all()
    for _ in range(2):
        with pytest.raises(ValueError, match="i32"):
            model.run(x.view(np.int32))
    found = one_layer("NonZero", "float32", [2, 4], "int64", [2, None])
    assert found.run(x)["y"].shape == (2, 8)
    x[0] = 0
    assert found.run(x)["y"].shape == (2, 4)


def test_a_run_keeps_no_array(adder):
    model, x = adder.build(), rows(2)
    before = sys.getrefcount(x)
    y = model.run(x)["y"]
    del model
    gc.collect()
    assert (sys.getrefcount(x), sys.getrefcount(y)) == (before, 2)
    np.testing.assert_array_equal(y, x + BIAS)


def test_other_threads_go_on_during_a_run(yolo):
    model, x = anyfer.load(yolo, "cpu", threads=1), np.zeros((1, 3, 640, 640), np.float32)
    interval, turns = sys.getswitchinterval(), 0
    sys.setswitchinterval(1000)  # A thread now loses the GIL only by giving it up.
    try:
        runner = threading.Thread(target=model.run, args=[x])
        runner.start()
        while runner.is_alive():
            turns += 1
            time.sleep(0.001)
    finally:
        sys.setswitchinterval(interval)
    assert turns > 3
