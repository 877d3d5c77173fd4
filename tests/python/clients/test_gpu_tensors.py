import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import anyfer
import anyfer.onnxruntime

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
ROWS = 1 << 20
SLOW_CYCLES = 100_000_000
"""Long enough that a run which did not wait for the stream would read the old values."""


@pytest.fixture(scope="module")
def model(adder):
    if not any(device.id == "cuda:0" and not device.problem for device in anyfer.devices()):
        pytest.skip("no CUDA device")
    return adder.build("cuda", precision="f32")


@pytest.mark.parametrize("own_stream", [False, True])
def test_pytorch_runs_in_stream_order_without_waiting(model, own_stream):
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else torch.cuda.default_stream()):
        x = torch.zeros(ROWS, 4, device="cuda")
        for value in range(1, 5):
            torch.cuda._sleep(SLOW_CYCLES)
            z = model.run(x.fill_(value))["z"]
            is_pending = not torch.cuda.current_stream().query()
            x.zero_()
            assert (z.is_cuda, z.min().item(), z.max().item()) == (True, -value, -value)
        assert is_pending


def test_new_pointers_and_shapes_leave_queued_runs_as_they_were(model):
    torch = pytest.importorskip("torch")
    inputs = [torch.full((1000 + value % 3, 4), 1.0 * value, device="cuda") for value in range(60)]
    torch.cuda._sleep(SLOW_CYCLES)
    outputs = [model.run(x)["z"] for x in inputs]
    assert all(torch.equal(z, -x) for x, z in zip(inputs, outputs, strict=True))


def test_pytorch_slices_and_gradients(model):
    torch = pytest.importorskip("torch")
    x = torch.randn(9, 4, device="cuda")
    for view in (x[1:], x[::2], x.T.contiguous().T, x[::4][:1], x[0].expand(3, 4), torch.nn.Parameter(x)):
        assert torch.equal(model.run(view)["z"], -view)
    np.testing.assert_array_equal(model.run(x.cpu())["z"], -x.cpu().numpy(), strict=True)


def test_pytorch_threads_on_streams_of_their_own(model):
    torch = pytest.importorskip("torch")

    def all_are_right(first):
        with torch.cuda.stream(torch.cuda.Stream()):
            values = range(first, first + 40)
            # Each input is strided, so its copy is freed while the run is still queued.
            kept = [model.run(torch.full((1 << 16, 8), 1.0 * value, device="cuda")[:, ::2])["z"] for value in values]
            return all((z == -value).all() for z, value in zip(kept, values, strict=True))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(all_are_right, range(0, 800, 100)))


def test_bound_pointers_follow_the_default_stream(model):
    torch = pytest.importorskip("torch")
    session = anyfer.onnxruntime.InferenceSession(model.serialise(), providers=["CUDAExecutionProvider"])
    x, y, z = torch.zeros(3, ROWS, 4, device="cuda")
    binding = session.io_binding()
    for bind, name, tensor in (
        (binding.bind_input, "x", x),
        (binding.bind_output, "y", y),
        (binding.bind_output, "z", z),
    ):
        bind(name, "cuda", 0, np.float32, tuple(tensor.shape), tensor.data_ptr())
    for value in (1, 2):
        torch.cuda._sleep(SLOW_CYCLES)
        x.fill_(value)
        session.run_with_iobinding(binding)
        with torch.cuda.stream(torch.cuda.Stream()):
            assert (z == -value).all()


def test_values_on_the_gpu_are_updated_in_place_and_keep_their_outputs(model):
    runtime, x = anyfer.onnxruntime, np.ones((2, 4), np.float32)
    session = runtime.InferenceSession(
        model.serialise(), None, ["CUDAExecutionProvider"], [{"enable_cuda_graph": True}]
    )
    value, binding, pointers = runtime.OrtValue.ortvalue_from_numpy(x, "cuda", 0), session.io_binding(), set()
    binding.bind_ortvalue_input("x", value)
    binding.bind_output("z", "cuda", 0)
    for factor in (2, 3):
        value.update_inplace(factor * x)
        session.run_with_iobinding(binding)
        [z] = binding.get_outputs()
        pointers.add(z.data_ptr())
        assert (z.device_name(), binding.copy_outputs_to_cpu()[0].tolist()) == ("cuda", (-factor * x).tolist())
    assert len(pointers) == 1


@pytest.mark.parametrize("package", ["torch", "cupy", "jax.numpy"])
def test_shapes_that_depend_on_the_data_give_the_inputs_library(model, package):
    library = pytest.importorskip(package)
    x = library.asarray(np.arange(4, dtype=np.float32), **({"device": "cuda"} if package == "torch" else {}))
    builder = anyfer.Builder(17).input("x", "float32", [4]).layer("find", "NonZero", "x", "y")
    y = builder.output("y", "int64", [1, None]).build("cuda").run(x)["y"]
    assert (type(y), y.device, y.tolist()) == (type(x), x.device, [[1, 2, 3]])


def test_a_tensor_on_the_gpu_is_refused_by_the_cpu(model, adder):
    torch = pytest.importorskip("torch")
    with pytest.raises(ValueError, match="cpu"):
        adder.build("cpu").run(torch.zeros(1, 4, device="cuda"))


def test_cupy_runs_in_stream_order(model):
    cupy = pytest.importorskip("cupy")
    code = f'extern "C" __global__ void spin() {{ for (auto t = clock64(); clock64() < t + {SLOW_CYCLES};); }}'
    spin = cupy.RawKernel(code, "spin")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros((ROWS, 4), "float32")
        for value in range(1, 5):
            spin((1,), (1,), ())
            x.fill(value)
            z = model.run(x)["z"]
            x.fill(0)
            assert isinstance(z, cupy.ndarray)
            assert (z.get() == -value).all()
        assert (model.run(z[1::2])["z"].get() == 4).all()


def test_jax_results_stay_whole_while_their_memory_is_reused(model):
    jnp = pytest.importorskip("jax.numpy")
    kept = []
    for value in range(1, 9):
        outputs = model.run(jnp.full((ROWS, 4), value, "float32"))
        assert outputs["z"].device.platform == "gpu"
        kept.append((outputs["z"], outputs["y"] + 1))
    for value, (z, later) in enumerate(kept, 1):
        assert (np.asarray(z) == -value).all()
        assert (np.asarray(later) == np.arange(4) + value + 1).all()
