"""A quantised TFLite model with every layer fed LiteRT's own values.

A step of difference in one layer changes the rounding of all that follow, so the outputs of a whole model can only be
compared loosely. Taken apart, each layer must be within a step.
"""

import copy
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from harness import Array, Cases
from tflite_operators import infer


def expect_layers(cases: Cases, name: str, whole: Path, image: Array) -> None:
    kernels = OpResolverType.BUILTIN_REF
    interpreter = Interpreter(str(whole), experimental_op_resolver_type=kernels, experimental_preserve_all_tensors=True)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], image)
    interpreter.invoke()

    file = whole.read_bytes()
    model = schema.ModelT.InitFromPackedBuf(file)
    for buffer in model.buffers:
        if buffer.offset > 1:  # It lies after the FlatBuffer, whose size is about to change.
            buffer.data, buffer.offset, buffer.size = np.frombuffer(file, np.uint8, buffer.size, buffer.offset), 0, 0
    graph = model.subgraphs[0]
    results = [index for operator in graph.operators for index in operator.outputs]
    quantised = [index for index in results if graph.tensors[index].type == schema.TensorType.INT8]
    stand_ins = {index: len(graph.tensors) + place for place, index in enumerate(quantised)}
    for index in quantised:
        graph.tensors.append(copy.copy(graph.tensors[index]))
        graph.tensors[index].name, graph.tensors[-1].name = f"result{index}", f"given{index}"
    for operator in graph.operators:
        operator.inputs = [stand_ins.get(index, index) for index in operator.inputs]
    graph.inputs, graph.outputs = [*graph.inputs, *stand_ins.values()], quantised
    model.signatureDefs = model.metadata = None

    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    path = cases.folder(f"{name}-layers") / "model.tflite"
    path.write_bytes(builder.Output())
    given = [image, *map(interpreter.get_tensor, quantised)]
    (inputs, outputs), others = infer(path, given, kernels), infer(path, given, OpResolverType.AUTO)[1]
    # Fixed-point kernels lean one way in some layers, such as the reference's MEAN and XNNPACK's QUANTIZE.
    biases = {name: 0.01 + abs(float(np.mean(others[name].astype(int) - y))) for name, y in outputs.items()}
    cases.expect(path, inputs, outputs, steps=1, biases=biases)
