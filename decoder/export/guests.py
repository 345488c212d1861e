"""An imported ONNX graph, built into the exported one as it is."""

import onnx
import onnx.inliner
import torch
from onnx import TensorProto, helper
from onnx.version_converter import convert_version
from torch import Tensor

from ..external import OnnxModel
from .graphs import OPSET, Unexportable, first_line

_GUEST = "neurojam"  # the domain of the node that stands for an imported graph
_FLOATS: dict[int, torch.dtype] = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.FLOAT16: torch.float16,
}


class Guest:
    """An imported graph. One node stands for it while torch traces, and is then replaced by it."""

    def __init__(self, imported: OnnxModel, inputs: Tensor) -> None:
        """``inputs`` are a batch of one, such as it takes."""
        model = onnx.load_model_from_string(imported.parts()["graph"])
        self._model = onnx.inliner.inline_local_functions(model)
        self._scores_shape, graph = imported(inputs).shape[1:], model.graph
        weights = {each.name for each in graph.initializer}
        (self._input,) = (each for each in graph.input if each.name not in weights)
        self._output = next(each for each in graph.output if _type_of(each) in _FLOATS)

    def __call__(self, inputs: Tensor) -> Tensor:
        """The scores of one input. A graph with a fixed batch size gets so many copies of it."""
        axes = self._input.type.tensor_type.shape.dim
        size = axes[0].dim_value or 1 if axes else 1
        batch = inputs.expand(size, *inputs.shape[1:]).to(_FLOATS[_type_of(self._input)])
        shape, dtype = (size, *self._scores_shape), _FLOATS[_type_of(self._output)]
        node = f"{_GUEST}::Guest"
        return torch.onnx.ops.symbolic(node, [batch], dtype=dtype, shape=shape, version=1)[:1]

    def put_into(self, host: onnx.ModelProto) -> onnx.ModelProto:
        guest = self._model
        own = [each.version for each in guest.opset_import if each.domain in ("", "ai.onnx")]
        try:
            if own and own[0] < OPSET:
                guest = convert_version(guest, OPSET)
            elif own:
                host = convert_version(host, own[0])
        except RuntimeError as error:
            raise Unexportable(
                f"its graph cannot be joined with ours ({first_line(error)})",
                f"Export the model for opset {OPSET}, and import it again.",
            ) from error
        graph = onnx.compose.add_prefix_graph(guest.graph, "model/")
        nodes = list(host.graph.node)
        (place,) = (number for number, node in enumerate(nodes) if node.domain == _GUEST)
        nodes[place : place + 1] = [
            helper.make_node("Identity", nodes[place].input, [f"model/{self._input.name}"]),
            *graph.node,
            helper.make_node("Identity", [f"model/{self._output.name}"], nodes[place].output),
        ]
        host.graph.ClearField("node")
        host.graph.node.extend(nodes)
        host.graph.initializer.extend(graph.initializer)
        host.opset_import.extend(each for each in guest.opset_import if each.domain == "ai.onnx.ml")
        return host


def _type_of(value: onnx.ValueInfoProto) -> int:
    return value.type.tensor_type.elem_type
