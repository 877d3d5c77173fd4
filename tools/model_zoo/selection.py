"""Cuts a model before it selects by rank or threshold, where a rounding error can swap whole rows of the result."""

from pathlib import Path

import onnx
import onnxruntime

SELECTING = {"TopK", "NonMaxSuppression", "NonZero"}


def _all_nodes(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """The node, and those of its branches."""
    inner = (child for attribute in node.attribute for child in attribute.g.node)
    return [node, *(descendant for child in inner for descendant in _all_nodes(child))]


def write_before_selection(source: Path, target: Path) -> bool:
    """Writes a model whose outputs are the floats that selection reads. Returns False if nothing is selected."""
    model = onnx.load(source)
    varying, selected = {port.name for port in model.graph.input}, set[str]()
    kept, frontier = [], set[str]()
    for node in model.graph.node:
        reads = {name for part in _all_nodes(node) for name in part.input}
        if reads & selected or (node.op_type in SELECTING and reads & varying):
            selected.update(node.output)
            frontier.update(reads & varying)
        else:
            kept.append(node)
            if reads & varying and node.op_type != "Shape":
                varying.update(node.output)
    if not selected:
        return False

    del model.graph.node[:], model.graph.output[:], model.graph.value_info[:]
    model.graph.node.extend(kept)
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in sorted(frontier))
    outputs = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"]).get_outputs()
    floats = [port.name for port in outputs if port.type == "tensor(float)"]
    del model.graph.output[:]
    model.graph.output.extend(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in floats)
    onnx.save(model, target)
    return True
