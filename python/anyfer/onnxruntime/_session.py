"""InferenceSession, over a `Model`."""

import contextlib
import re
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from anyfer import _native
from anyfer._arrays import HOST, Array, DefaultStream, Host
from anyfer._devices import open_device
from anyfer._model import Model, ModelFile, Port, loop_check
from anyfer._options import precision_options
from anyfer.onnxruntime import _environment, _errors
from anyfer.onnxruntime._binding import IOBinding
from anyfer.onnxruntime._onnx_file import ModelMetadata
from anyfer.onnxruntime._options import RunOptions, SessionOptions
from anyfer.onnxruntime._profile import Profile
from anyfer.onnxruntime._providers import OrtEpDevice, Provider, Providers, choose, is_on, normalised, providers_of
from anyfer.onnxruntime._source import NodeArg, Source
from anyfer.onnxruntime._values import Gpu, OrtMemoryInfo, OrtValue

_UserData = TypeVar("_UserData")
_Options = Sequence[Mapping[str, object]]


class _UserStream(Host):
    def __init__(self, handle: int) -> None:
        self._handle = handle

    def stream(self, like: Array) -> int:
        return self._handle


class InferenceSession:
    """Without providers it takes the best device. Give `precision="f32"` for ONNX Runtime's arithmetic on a GPU.

    Packages read ONNX Runtime's private attributes too, such as `_model_path` and `_providers`, so ours have its names.
    """

    def __init__(
        self,
        path_or_bytes: ModelFile,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Provider] | None = None,
        provider_options: _Options | None = None,
        *,
        precision: str | None = None,
        **kwargs: object,
    ) -> None:
        """Like ONNX Runtime, it takes any other keyword. Those that it knows concern its optimiser and its fallback."""
        self._sess_options = options = sess_options._copy() if sess_options else SessionOptions()
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._source, self._precision = Source(path_or_bytes, options), precision
        self._model_path, self._model_meta = self._source.path, self._source.metadata
        self._model_bytes = None if self._source.path else path_or_bytes
        if sess_options and sess_options._is_cancelled:
            raise _errors.ModelLoadCanceled("loading was cancelled through the session's options")
        InferenceSession.set_providers(self, providers, provider_options)

        self._inputs_meta = self._source.describe(self._model.inputs)
        self._outputs_meta = self._source.describe(self._model._known_outputs())
        self._required = {port.name for port in self._model.inputs}
        self._accepted = self._required | {port.name for port in self._source.overridable}
        self._output_names = [port.name for port in self._model.outputs]
        self._background = ThreadPoolExecutor(1, "anyfer-run-async")
        if options.optimized_model_filepath:
            Path(options.optimized_model_filepath).write_bytes(self._source.as_onnx())
        if self._profile:
            self._profile.add("session_initialization", self._profile.start_ns)

    def set_providers(
        self, providers: Sequence[Provider] | None = None, provider_options: _Options | None = None
    ) -> None:
        options = self._sess_options
        asked = normalised(providers, provider_options)
        asked = asked or options._selected_providers(self._source.metadata.custom_metadata_map)
        choice = choose(asked, self._precision, not is_on(options._entries.get("session.disable_cpu_ep_fallback")))
        threads = options.intra_op_num_threads if options.use_per_session_threads else _environment.shared_threads
        defaults = precision_options(choice.precision, ())
        try:
            device = open_device(choice.device, threads if threads > 0 else None)
        except _native.Error as error:
            raise _errors.EPFail(str(error)) from None
        try:
            self._model = Model(self._source.network, device, defaults, None)
        except _native.Error as error:
            raise _errors.Fail(str(error)) from None
        self._model._pack_weights()  # As ONNX Runtime does while it loads.
        self._overridden: dict[frozenset[str], Model] = {}
        """By the names of all inputs, the model that takes some in the place of its initialisers."""
        self._provider_options: Providers = {name: asked.get(name, {}) for name in providers_of(device.id)}
        self._providers = list(self._provider_options)
        first = re.match(r"(?:multi:|hetero:)?cuda:(\d+)", device.id)
        self._gpu: Gpu = int(first[1]) if first else None
        self._queue = HOST if not first else _UserStream(choice.stream) if choice.stream else DefaultStream()

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[NDArray[Any]]:
        with self._running(run_options):
            model = self._model_for(input_feed)
            self._check_outputs(output_names or ())
            feed = {}
            for port in model.inputs:
                value = input_feed[port.name]
                if isinstance(value, OrtValue):
                    value = value.numpy()
                elif isinstance(value, list):
                    value = np.array(value, port.dtype)
                feed[port.name] = value
            outputs = model.run(feed)
            return [outputs[name] for name in output_names or outputs]

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], _UserData, str], object],
        user_data: _UserData,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a thread of the session, which then calls `callback` with the outputs, or with a message."""
        self._model_for(input_feed)
        feed = dict(input_feed)

        def work() -> None:
            outputs, message = [], ""
            try:
                outputs = InferenceSession.run(self, output_names, feed, run_options)
            except Exception as error:
                message = str(error)
            try:
                callback(outputs, user_data, message)
            except Exception:
                traceback.print_exc()  # The executor would keep it in a future that nobody holds.

        self._background.submit(work)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """The outputs are on the host, as in ONNX Runtime."""
        binding, names = self.io_binding(), output_names or self._output_names
        for name, value in input_dict_ort_values.items():
            binding.bind_ortvalue_input(name, value)
        for name in names:
            binding.bind_output(name)
        self.run_with_iobinding(binding, run_options)
        return [binding._allocated[name] for name in names]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """On CUDA it runs after the work on its stream. It returns when the outputs are there."""
        with self._running(run_options):
            if iobinding._session is not self or not iobinding._outputs:
                raise ValueError("the binding must be this session's own, and have an output")
            model = self._model_for(iobinding._inputs)
            inputs = [self._reachable(iobinding._inputs[port.name]) for port in model.inputs]
            tensors, shapes = [value._memory for value in inputs], [value._shape for value in inputs]
            if planned := model._planned_outputs(shapes):
                targets = [self._target(iobinding, port) for port in planned]
                results: list[OrtValue] = []
                for target in targets:  # A kernel must not write what another still reads.
                    is_free = target._gpu in (None, self._gpu) and not any(map(target._overlaps, inputs + results))
                    results.append(target if is_free else OrtValue._allocate(target._dtype, target._shape, None))
                model._run(tensors, shapes, self._queue, None, into=[value._memory for value in results])
            else:
                results = [
                    OrtValue.ortvalue_from_numpy(array) for array in model._run(tensors, shapes, self._queue, None)
                ]
                targets = [
                    self._target(iobinding, Port(name, value._dtype, value._shape))
                    if name in iobinding._outputs
                    else value
                    for name, value in zip(self._output_names, results, strict=True)
                ]
            for target, result in zip(targets, results, strict=True):
                if target is not result:
                    target.update_inplace(result)

    def _reachable(self, value: OrtValue) -> OrtValue:
        return value if value._gpu == self._gpu else value._on(None)

    def _target(self, binding: IOBinding, port: Port) -> OrtValue:
        """Where an output goes. One that is not bound is computed all the same, and stays on the device."""
        place, shape = binding._outputs.get(port.name, self._gpu), tuple(side or 0 for side in port.shape)
        value = place if isinstance(place, OrtValue) else binding._allocated.get(port.name)
        is_fed = not isinstance(place, OrtValue) and any(value is fed for fed in binding._inputs.values())
        if value and (value._dtype, value._shape) == (port.dtype, shape) and not is_fed:
            return value
        if isinstance(place, OrtValue):
            raise ValueError(f'output "{port.name}" is {port.dtype.name}{list(shape)}, but is bound to {place}')
        binding._allocated[port.name] = OrtValue._allocate(port.dtype, shape, place)
        return binding._allocated[port.name]

    def _check_inputs(self, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in self._accepted]:
            raise _errors.InvalidArgument(f"Invalid input name: {unknown[0]}; the model has {sorted(self._accepted)}")

    def _check_outputs(self, names: Iterable[str]) -> None:
        if unknown := [name for name in names if name not in self._output_names]:
            raise _errors.InvalidArgument(
                f"the model has the outputs {self._output_names}, but was asked for {unknown}"
            )

    def _model_for(self, feed: Mapping[str, object]) -> Model:
        if feed.keys() == self._required:
            return self._model
        if missing := [port.name for port in self._model.inputs if port.name not in feed]:
            raise _errors.InvalidArgument(f"Required inputs ({missing}) are missing from input feed ({list(feed)}).")
        self._check_inputs(feed)
        names = frozenset(feed)
        if names not in self._overridden:
            network = self._source.read(names - self._required)
            self._overridden[names] = Model(network, self._model._device, self._model._defaults, None)
        return self._overridden[names]

    @contextlib.contextmanager
    def _running(self, options: RunOptions | None) -> Iterator[None]:
        """Gives the failures of a run ONNX Runtime's types."""
        start_ns = time.time_ns()
        self._check_terminate(options)
        token = loop_check.set(lambda: self._check_terminate(options))
        try:
            yield
        except _errors._Status:
            raise
        except ValueError as error:
            raise _errors.InvalidArgument(str(error)) from None
        except _native.Error as error:
            raise _errors.Fail(str(error)) from None
        finally:
            loop_check.reset(token)
        self._check_terminate(options)
        if profile := self._profile:
            profile.add("model_run", start_ns)

    @staticmethod
    def _check_terminate(options: RunOptions | None) -> None:
        if options and options.terminate:
            raise _errors.Fail("the run was ended by its options' terminate flag")

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._source.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        """The first runs the whole model."""
        return list(self._providers)

    def get_provider_options(self) -> Providers:
        return self._provider_options

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo._of(self._gpu)] * len(self._inputs_meta)

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo._of(self._gpu)] * len(self._outputs_meta)

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice(self.get_providers()[0])] * len(self._inputs_meta)

    create_ortvalue_from_shape_and_type = staticmethod(OrtValue.ortvalue_from_shape_and_type)

    def get_profiling_start_time_ns(self) -> int:
        return self._profile.start_ns if self._profile else 0

    def end_profiling(self) -> str:
        """Returns the name of the file that it has written, if profiling was on."""
        profile, self._profile = self._profile, None
        return profile.write() if profile else ""

    def get_tuning_results(self) -> list[dict[str, object]]:
        return []

    # A failed run is never repeated on another device, and kernels and recordings need no care from the caller.
    disable_fallback = enable_fallback = release_captured_graph = staticmethod(_environment.without_effect)
    set_ep_dynamic_options = set_tuning_results = staticmethod(_environment.without_effect)
