"""An ONNX graph, run node by node in torch. It stays data: no code in it runs, no file is read."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor

from ....core.memory import raise_if_out_of_memory
from ...classifier import Stage, Stages
from ..classifier import NoGradient
from .onnx_operators import OPERATORS, TYPES

Values = dict[str, Tensor]  # by their names in the graph

_STANDARD = ("", "ai.onnx")  # domains
# Operators that are affine in their first input, in any one input, and in all inputs at once.
_AFFINE_IN_FIRST = {
    *("Conv", "BatchNormalization", "AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"),
    *("Identity", "Dropout", "Neg", "Div", "Pad", "Slice", "Gather", "Expand", "Tile"),
    *("Reshape", "Flatten", "Transpose", "Squeeze", "Unsqueeze"),
}
_AFFINE_IN_ONE = {"Mul", "MatMul", "Gemm", "Einsum"}
_AFFINE_IN_ALL = {"Add", "Sub", "Sum", "Concat"}


class Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]  # An empty name is an optional input that is left out.
    outputs: tuple[str, ...]
    attributes: dict[str, Any]


class Subgraph(NamedTuple):
    """A graph, or a branch of an ``If``, with only the nodes that its outputs need."""

    nodes: list[Node]
    weights: Values
    outputs: list[str]
    inputs: set[str]  # what it takes from outside

    def __call__(self, given: Values) -> tuple[Tensor, ...]:
        values = _run(self.nodes, given | self.weights)
        return tuple(values[name] for name in self.outputs)


class Graph:
    def __init__(self, content: bytes, input_name: str, output_name: str) -> None:
        model = onnx.load_model_from_string(content)
        opset = max((o.version for o in model.opset_import if o.domain in _STANDARD), default=0)
        self._block, self._input = _read(model.graph, [output_name], opset), input_name
        (declared,) = (each for each in model.graph.input if each.name == input_name)
        self._dtype = TYPES[declared.type.tensor_type.elem_type]

    def copies(self, inputs: Tensor, batch_size: int | None) -> list[Stages]:
        """With its affine front apart, and whole. ``batch_size`` is given if the graph fixes it."""
        shape = inputs.shape[1:]
        cuts = dict.fromkeys([self._last_affine(), (0, self._input)])
        return [self._cut(n_nodes, name, shape, batch_size) for n_nodes, name in cuts]

    def _cut(self, n_nodes: int, name: str, shape: torch.Size, batch_size: int | None) -> Stages:
        """The copy whose front is the first ``n_nodes``, and hands on the value ``name``."""
        block = self._block
        first, rest = block.nodes[:n_nodes], block.nodes[n_nodes:]
        needed = _inputs_of(rest) | {block.outputs[0]}

        def front_values(inputs: Tensor) -> Values:
            return _run(first, block.weights | {self._input: inputs.to(self._dtype)})

        @lru_cache(8)
        @torch.inference_mode(False)
        def settings(n_windows: int) -> Values:
            """What else the tail takes from the front: weights, and the sizes of this batch."""
            values = front_values(torch.zeros(n_windows, *shape))
            return {key: values[key] for key in (needed - {name}) & values.keys()}

        def tail(fronts: Tensor) -> Tensor:
            return _run(rest, settings(len(fronts)) | {name: fronts})[block.outputs[0]]

        front = _in_batches(lambda inputs: front_values(inputs)[name], batch_size)
        return Stages(_in_batches(tail, batch_size), front)

    def _last_affine(self) -> tuple[int, str]:
        """The longest run of nodes that passes on just one value, an affine map of the input."""
        nodes, signals, cut = self._block.nodes, {self._input}, (0, self._input)
        for position, node in enumerate(nodes, 1):
            used = [index for index, name in enumerate(node.inputs) if name in signals]
            if used and node.operator not in ("Shape", "Size"):
                if not _is_affine(node.operator, used):
                    break
                signals.update(node.outputs)
            passed_on = signals & (_inputs_of(nodes[position:]) | set(self._block.outputs))
            if len(passed_on) == 1:
                cut = position, passed_on.pop()
        return cut


def without_softmax(content: bytes, output_name: str) -> bytes | None:
    """The graph up to the softmax or sigmoid that makes its output, if one does."""
    model = onnx.load_model_from_string(content)
    makers = {name: node for node in model.graph.node for name in node.output}
    node = makers.get(output_name)
    while node and node.op_type == "Identity":
        node = makers.get(node.input[0])
    if not node or node.op_type not in ("Softmax", "Sigmoid"):
        return None
    (output,) = (each for each in model.graph.output if each.name == output_name)
    logits = onnx.ValueInfoProto(name=node.input[0], type=output.type)
    del model.graph.output[:]
    model.graph.output.append(logits)
    return model.SerializeToString()


def _is_affine(operator: str, used: list[int]) -> bool:
    """``used`` are the positions of the inputs that depend on the EEG."""
    if operator in _AFFINE_IN_ONE:
        return len(used) == 1
    return operator in _AFFINE_IN_ALL or (operator in _AFFINE_IN_FIRST and used == [0])


def _inputs_of(nodes: Iterable[Node]) -> set[str]:
    return {name for node in nodes for name in node.inputs if name}


def _read(graph: onnx.GraphProto, outputs: list[str], opset: int) -> Subgraph:
    nodes, needed = [], set(outputs)
    for proto in reversed(graph.node):
        if needed.isdisjoint(proto.output):
            continue
        if proto.domain not in _STANDARD or proto.op_type not in (*OPERATORS, "If"):
            raise NoGradient(f"the operator {proto.op_type} has no torch copy")
        attributes = {each.name: _attribute(each, opset) for each in proto.attribute}
        inputs = tuple(proto.input)
        if proto.op_type == "If":
            inputs += tuple(name for branch in attributes.values() for name in branch.inputs)
        elif proto.op_type in ("Softmax", "LogSoftmax") and opset < 13:
            attributes = {"axis": 1, "jointly": True} | attributes
        elif proto.op_type == "Split":
            attributes["num_outputs"] = len(proto.output)
        nodes.append(Node(proto.op_type, inputs, tuple(proto.output), attributes))
        needed |= _inputs_of(nodes[-1:])
    weights = {each.name: _tensor(each) for each in graph.initializer if each.name in needed}
    made = {name for node in nodes for name in node.outputs}
    return Subgraph(nodes[::-1], weights, outputs, needed - made - weights.keys())


def _attribute(attribute: onnx.AttributeProto, opset: int) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.GraphProto):
        return _read(value, [output.name for output in value.output], opset)
    if isinstance(value, onnx.TensorProto):
        return _tensor(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _tensor(proto: onnx.TensorProto) -> Tensor:
    # onnx would open the file that such a tensor names.
    if proto.data_location == onnx.TensorProto.EXTERNAL:
        raise NoGradient(f"the weights {proto.name} lie in another file")
    if proto.data_type not in TYPES:
        raise NoGradient(f"the weights {proto.name} are of a type that has no torch copy")
    return torch.tensor(numpy_helper.to_array(proto)).to(TYPES[proto.data_type])


def _run(nodes: Sequence[Node], values: Values) -> Values:
    """Add what the nodes compute to ``values``."""
    for node in nodes:
        try:
            inputs = [values[name] if name else None for name in node.inputs]
            if node.operator == "If":
                results = node.attributes["then_branch" if inputs[0] else "else_branch"](values)
            else:
                results = OPERATORS[node.operator](*inputs, **node.attributes)
        except (TypeError, ValueError, LookupError, RuntimeError) as error:
            raise_if_out_of_memory(error)
            raise NoGradient(
                f"the operator {node.operator} has no torch copy as the graph uses it"
            ) from error
        several = isinstance(results, tuple)
        values.update(zip(node.outputs, results if several else [results], strict=False))
    return values


def _in_batches(stage: Stage, size: int | None) -> Stage:
    """A ``stage`` that takes exactly ``size`` windows, for any number of them all at once."""
    if not size:
        return stage

    def run(inputs: Tensor) -> Tensor:
        filled = torch.cat([inputs, inputs[:1].expand(-len(inputs) % size, *inputs.shape[1:])])
        return torch.vmap(stage)(filled.unflatten(0, (-1, size))).flatten(0, 1)[: len(inputs)]

    return run
