"""From a torch function of one input to an ONNX model that takes any number of them.

The function is traced for one input, and ONNX's `Scan` repeats it. So a module may use its batch
size in any way, working memory does not grow with the batch, and no answer depends on the others.
"""

import io
import logging
import re
import textwrap
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
import onnx.version_converter
import onnxscript.optimizer
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from ...core import InputError
from ..classifier import Stage
from ..external import OnnxModel

INPUT, OUTPUT = "microvolts", "logits"
OPSET = 18
_STANDARD = ("", "ai.onnx", "ai.onnx.ml")  # domains
_GUEST = "neurojam"  # the domain of the node that stands for an imported graph
_FLOATS: dict[int, torch.dtype] = {
    TensorProto.FLOAT: torch.float32,
    TensorProto.DOUBLE: torch.float64,
    TensorProto.FLOAT16: torch.float16,
}


class Unexportable(InputError):
    def __init__(self, cause: str, way_out: str) -> None:
        super().__init__(f"This decoder cannot be exported: {cause}. {way_out}")


def to_onnx(
    function: Stage, shape: tuple[int, int], n_classes: int, guest: "Guest | None"
) -> onnx.ModelProto:
    """``function`` takes an input of ``shape`` to logits (n_classes,), and may call ``guest``."""
    try:
        with _quiet(), torch.no_grad():
            traced = torch.export.export(_Module(function), (torch.zeros(shape),), strict=False)
            program = torch.onnx.export(traced, opset_version=OPSET, verbose=False, optimize=False)
            assert program is not None
            # By default, work on large constants would be left to be done for every decision.
            onnxscript.optimizer.optimize(program.model, input_size_limit=2**24)
            single = program.model_proto
    except (Unexportable, MemoryError):
        raise
    except Exception as error:  # It may be the user's code, which may raise anything.
        raise Unexportable(
            _step_behind(error),
            "Write that step in torch operations that ONNX has, with no branch on the signal.",
        ) from error
    if guest:
        single = guest.put_into(single)
    onnxscript.optimizer.remove_unused_nodes(single)
    _strip(single.graph)
    if foreign := [node for node in _nodes(single.graph) if node.domain not in _STANDARD]:
        raise Unexportable(
            f"the operator {foreign[0].op_type} of {foreign[0].domain} is not standard ONNX",
            "Make the model without it.",
        )
    return _for_batches(single, shape, n_classes)


class _Module(nn.Module):
    def __init__(self, function: Stage) -> None:
        super().__init__()
        self._function = function

    def forward(self, raw: Tensor) -> Tensor:
        return self._function(raw)


def _for_batches(
    single: onnx.ModelProto, shape: tuple[int, int], n_classes: int
) -> onnx.ModelProto:
    graph = helper.make_graph(
        [helper.make_node("Scan", [INPUT], [OUTPUT], body=single.graph, num_scan_inputs=1)],
        "decoder",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", *shape])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", n_classes])],
    )
    opsets = [each for each in single.opset_import if each.domain in _STANDARD]
    return helper.make_model_gen_version(graph, opset_imports=opsets)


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
        version = max(OPSET, _opset(guest))
        try:
            guest, host = (
                onnx.version_converter.convert_version(m, version) for m in (guest, host)
            )
        except RuntimeError as error:
            raise Unexportable(
                f"its graph cannot be joined with ours ({_shortened(error)})",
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


def _opset(model: onnx.ModelProto) -> int:
    return max((each.version for each in model.opset_import if not each.domain), default=0)


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """Its own, and those of its branches and loops."""
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from _nodes(attribute.g)


def _strip(graph: onnx.GraphProto) -> None:
    """Take out the exporter's notes. They quote the code, with its paths on this machine."""
    del graph.value_info[:]
    parts: list[Any] = [graph, *_nodes(graph), *graph.input, *graph.output, *graph.initializer]
    for each in parts:
        each.ClearField("metadata_props")
        each.ClearField("doc_string")


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs, warns and prints about its own workings, and the check judges those."""
    before, sink = logging.root.manager.disable, io.StringIO()
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(sink), redirect_stderr(sink):
            yield
    finally:
        logging.disable(before)


def _step_behind(error: BaseException) -> str:
    """The operation that has no ONNX form, or else the last line outside torch that ran."""
    while error.__cause__:
        error = error.__cause__
    if operation := re.search(r"No ONNX function found for .*?op='\w+\.(\w+)'", str(error)):
        return f"ONNX has no form of torch's {operation[1]}"
    libraries = Path(torch.__file__).parent, Path(np.__file__).parent
    frames = traceback.extract_tb(error.__traceback__)
    outside = [
        each for each in frames if not any(map(Path(each.filename).is_relative_to, libraries))
    ]
    if not outside:
        return f"torch cannot convert it ({_shortened(error)})"
    frame = outside[-1]
    line = f" (`{frame.line}`)" if frame.line else ""
    place = f"`{frame.name}` in {Path(frame.filename).name}, line {frame.lineno}{line}"
    return f"torch cannot trace {place}: {_shortened(error)}"


def _shortened(error: BaseException) -> str:
    return textwrap.shorten(str(error).partition("\n")[0], 200).rstrip(".")
