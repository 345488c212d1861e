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
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...core import InputError
from ..classifier import Stage

INPUT, OUTPUT = "microvolts", "logits"
OPSET = 18
_STANDARD = ("", "ai.onnx", "ai.onnx.ml")  # domains
_WRITES = re.compile(r"[a-z]\w*_|__setitem__")  # the names of torch's operations in place

Finish = Callable[[onnx.ModelProto], onnx.ModelProto]


class Unexportable(InputError):
    def __init__(self, cause: str, way_out: str) -> None:
        super().__init__(f"This decoder cannot be exported: {cause}. {way_out}")


def to_onnx(
    function: Stage, shape: tuple[int, int], n_classes: int, finish: Finish | None
) -> onnx.ModelProto:
    """``function`` takes an input of ``shape`` to logits (n_classes,).

    ``finish`` may change the model of one input, before it is repeated.
    """
    noise = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    try:
        with _quiet(), torch.no_grad():
            function(noise)  # See `_FixedWeights`.
            traced = torch.export.export(_Module(function), (noise,), strict=False)
            program = torch.onnx.export(traced, opset_version=OPSET, verbose=False, optimize=False)
            assert program is not None
            # The whole optimiser would drop the small constant of log(x + 1e-8), as if it were 0.
            onnxscript.optimizer.inline(program.model)
            onnxscript.optimizer.fold_constants(
                program.model, onnx_shape_inference=True, input_size_limit=2**24
            )
            single = program.model_proto
    except (Unexportable, MemoryError):
        raise
    except Exception as error:  # It may be the user's code, which may raise anything.
        raise Unexportable(
            _step_behind(error),
            "Write that step in torch operations that ONNX has, with no branch on the signal.",
        ) from error
    if finish:
        single = finish(single)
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
        with _FixedWeights():
            return self._function(raw)


class _FixedWeights(TorchFunctionMode):
    """Leaves out every write to a weight, which cannot be traced.

    Many EEG networks apply a max-norm in `forward`. After one pass, that changes nothing more.
    """

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if args and isinstance(args[0], nn.Parameter):
            is_data = getattr(func, "__self__", None) is Tensor.data
            if is_data or _WRITES.fullmatch(getattr(func, "__name__", "")):
                return args[0]
        return func(*args, **(kwargs or {}))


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
    libraries = Path(torch.__file__).parent, Path(np.__file__).parent, Path(__file__)
    frames = traceback.extract_tb(error.__traceback__)
    outside = [
        each for each in frames if not any(map(Path(each.filename).is_relative_to, libraries))
    ]
    if not outside:
        return f"torch cannot convert it ({first_line(error)})"
    frame = outside[-1]
    line = f" (`{frame.line}`)" if frame.line else ""
    place = f"`{frame.name}` in {Path(frame.filename).name}, line {frame.lineno}{line}"
    return f"torch cannot trace {place}: {first_line(error)}"


def first_line(error: BaseException) -> str:
    return textwrap.shorten(str(error).partition("\n")[0], 200).rstrip(".")
