import numpy as np
import pytest

from anyfer import onnxruntime

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
X = np.ones((2, 4), np.float32)


@pytest.fixture(scope="module")
def file(adder):
    return adder.build("cpu").serialise("onnx")


def test_a_session_describes_its_model(file):
    session = onnxruntime.InferenceSession(file, providers=[CPU])
    [port] = session.get_inputs()
    assert (port.name, port.type, port.shape[1], type(port.shape[0])) == ("x", "tensor(float)", 4, str)
    assert [port.name for port in session.get_outputs()] == ["y", "z"]
    assert session.get_modelmeta().custom_metadata_map == {"author": "Zoë"}
    assert session.get_providers() == [CPU]


def test_outputs_come_in_the_order_asked_for(file):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(file, options)
    for names, corners in ((None, [4, -1]), ([], [4, -1]), (["z", "y"], [-1, 4]), (["z"], [-1])):
        assert [output[1, 3] for output in session.run(names, {"x": X})] == corners
    assert session.run(["z"], {"x": [[1, 2, 3, 4]]})[0].tolist() == [[-1, -2, -3, -4]]
    with pytest.raises(ValueError, match=r"\['w'\]"):
        session.run(["w"], {"x": X})


def test_only_a_list_with_the_cpu_falls_back(file):
    available = onnxruntime.get_available_providers()
    assert onnxruntime.InferenceSession(file, providers=[CUDA, CPU]).get_providers()[0] in available
    with pytest.raises(RuntimeError, match="cuda"):
        onnxruntime.InferenceSession(file, providers=[(CUDA, {"device_id": 99})])
    with pytest.raises(ValueError, match="CoreML"):
        onnxruntime.InferenceSession(file, providers=["CoreMLExecutionProvider"])


def test_bound_memory_receives_the_outputs(file):
    session = onnxruntime.InferenceSession(file, providers=[CPU])
    y, z = np.zeros_like(X), np.zeros_like(X)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    with pytest.raises(ValueError, match="bind all"):
        session.run_with_iobinding(binding)
    binding.bind_output("z", "cpu", 0, np.float32, z.shape, z.ctypes.data)
    session.run_with_iobinding(binding)
    assert (y[1].tolist(), z[1].tolist()) == ([1, 2, 3, 4], [-1] * 4)
    binding.bind_output("z", "cpu", 0, np.float32, (4, 2), z.ctypes.data)
    with pytest.raises(ValueError, match=r"\[4, 2\]"):
        session.run_with_iobinding(binding)
