"""The kinds of imported model: how each is run, stored, and opened again."""

import copy
import io
import os
import tempfile
from collections.abc import Mapping
from contextlib import nullcontext
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from ...core import InputError, listing
from ...core.extras import install_command, needs_extra
from ..classifier import Stages, explained
from ..own_code import OwnCode
from .classifier import ImportedModel, NoGradient, logit_of_each_class
from .copies import pipeline
from .description import Description

_CHECKPOINT_KEYS = ("state_dict", "model_state_dict", "model")
_FLOATS = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(float16)": np.float16}
_PRECISE = 1e-9  # A smaller probability may have been rounded as one minus another.


class TorchModel(ImportedModel):
    """A torch module, made by a factory and given weights."""

    name = "torch"
    title = "A torch module"
    code = "Python code"

    def __init__(
        self, module: nn.Module, device: torch.device, factory: Mapping[str, bytes] | None = None
    ) -> None:
        """``factory`` has its name, and its source if it lives in a file."""
        self._module = (module if factory else copy.deepcopy(module)).to(device).eval()
        self._module.requires_grad_(False)
        self._dtype = next(module.parameters(), torch.empty(0)).dtype
        self._factory, self.device = factory, device

    def __call__(self, inputs: Tensor) -> Any:
        squashes = Squashes()
        with squashes if self._gives_logits else nullcontext():
            output = self._module(inputs.to(self._dtype))
        scores = output[0] if isinstance(output, tuple | list) else output
        return squashes.before(scores) if self._gives_logits else scores

    def unsaturated(self, inputs: Tensor) -> ImportedModel | None:
        model = self._for_logits()
        return None if model(inputs) is None else model

    def in_single_precision(self) -> Self:
        """A copy that is not stored. ONNX Runtime has few layers in any other precision."""
        model = copy.copy(self)
        model._module, model._dtype = copy.deepcopy(self._module).float(), torch.float32
        return model

    def parts(self) -> dict[str, bytes]:
        if not self._factory:
            raise InputError(
                "A decoder made from a module in memory cannot be saved. Give from_torch a "
                "factory, as in 'models.py:make', and weights."
            )
        state = self._module.state_dict()
        weights = {name: value.cpu().contiguous().clone() for name, value in state.items()}
        return {**self._factory, "weights": safetensors.torch.save(weights)}

    @classmethod
    def from_files(
        cls, factory: str, weights: Path, description: Description, device: torch.device
    ) -> Self:
        """``factory`` is ``package.module:name`` or ``path/to/file.py:name``."""
        code = OwnCode.read(factory).parts
        return cls(_build_module(code, description.arguments, _read_weights(weights)), device, code)

    @classmethod
    def from_parts(
        cls, parts: Mapping[str, bytes], description: Description, device: torch.device
    ) -> Self:
        code = {name: part for name, part in parts.items() if name != "weights"}
        weights = safetensors.torch.load(parts["weights"])
        return cls(_build_module(code, description.arguments, weights), device, code)


class Squashes(TorchFunctionMode):
    """Notes the input of the last softmax or sigmoid that torch computes within it."""

    _logits: Tensor | None = None
    _output: Tensor | None = None

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in ("softmax", "sigmoid") and args and result.ndim <= 2:
            self._logits, self._output = args[0], result
        elif args and args[0] is self._output:
            if name in ("squeeze", "flatten", "view", "reshape", "float", "contiguous"):
                self._output = result
            elif result is self._output:  # It was changed in place.
                self._output = None
        return result

    def before(self, scores: Tensor) -> Tensor | None:
        """The logits that ``scores`` were made from, if that was the last thing done to them."""
        return self._logits if scores is self._output else None


def _read_weights(path: Path) -> Mapping[str, Tensor]:
    if not path.is_file():
        raise InputError(f"There are no weights at {path}. Check the path.")
    try:
        state: Any = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # Its parsers raise many types, and all mean the same.
        raise InputError(
            f"{path} holds more than weights, or is damaged. Save them with "
            "torch.save(model.state_dict(), path), or as .safetensors."
        ) from error
    if isinstance(state, Mapping):
        state = next((state[key] for key in _CHECKPOINT_KEYS if key in state), state)
    if not isinstance(state, Mapping) or not all(map(torch.is_tensor, state.values())):
        raise InputError(f"{path} holds no state dict. Save model.state_dict() in it.")
    return state


def _build_module(
    code: Mapping[str, bytes], arguments: Mapping[str, Any], weights: Mapping[str, Tensor]
) -> nn.Module:
    name = code.get("factory", b"in the pickle").decode()
    way_out = "Check its name and `arguments`, and that its imports are installed or on PYTHONPATH."
    with explained(f"The factory {name} fails", way_out):
        factory = OwnCode(name, code).run()
        with torch.random.fork_rng([]):
            module = factory(**arguments)
    if not isinstance(module, nn.Module):
        raise InputError(f"The factory {name} gives a {type(module).__name__}, not a torch module.")

    expected = module.state_dict().keys()
    # DataParallel, torch.compile and Lightning put a prefix before every name.
    heads = {key.partition(".")[0] for key in weights}
    if len(heads) == 1 and expected.isdisjoint(weights):
        weights = {key.partition(".")[2]: value for key, value in weights.items()}
    with explained(f"The weights do not fit {name}", "Check `arguments`."):
        missing, unexpected = module.load_state_dict(weights, strict=False)
    if missing or unexpected:
        raise InputError(
            f"The weights do not fit {name}. Missing: {listing(missing, 4)}. Not used: "
            f"{listing(unexpected, 4)}. Give the weights of this model."
        )
    return module


class OnnxModel(ImportedModel):
    """An ONNX graph, run by ONNX Runtime on the CPU. It is data, and holds no Python."""

    name = "onnx"
    title = "An ONNX graph"

    def __init__(self, graph: bytes) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        with needs_extra("onnx", "An ONNX model"):
            import onnxruntime
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 4
        # A graph may name files to take its weights from. Here it finds none.
        with tempfile.TemporaryDirectory() as empty:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", empty
            )
            with explained("ONNX Runtime cannot run the graph", "Export it again."):
                session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        inputs = session.get_inputs()
        outputs = [output for output in session.get_outputs() if output.type in _FLOATS]
        if len(inputs) != 1 or inputs[0].type not in _FLOATS or not outputs:
            raise InputError(
                "The graph must take one tensor of floats and give one of scores. From skl2onnx, "
                "export it with zipmap=False."
            )
        self._graph, self._session = graph, session
        self._input, self._output = inputs[0], outputs[0].name
        self._n_output_axes = len(outputs[0].shape)
        first_axis = self._input.shape[0] if self._input.shape else None
        self._batch_size = first_axis if isinstance(first_axis, int) else None

    def __call__(self, inputs: Tensor) -> Tensor:
        values = inputs.numpy().astype(_FLOATS[self._input.type], copy=False)
        size = self._batch_size or len(values)
        scores = []
        for start in range(0, len(values), size):
            batch = values[start : start + size]
            feed = {self._input.name: np.resize(batch, (size, *batch.shape[1:]))}
            scores.append(self._session.run([self._output], feed)[0][: len(batch)])
        return torch.from_numpy(np.concatenate(scores))

    def unsaturated(self, inputs: Tensor) -> ImportedModel | None:
        if self._n_output_axes > 2 or not find_spec("onnx"):  # Such scores are averaged in time.
            return None
        from .copies.onnx_graph import without_softmax

        graph = without_softmax(self._graph, self._output)
        return OnnxModel(graph) if graph else None

    def copies(self, inputs: Tensor) -> list[Stages]:
        if not find_spec("onnx"):
            raise NoGradient(f"a torch copy of the graph needs {install_command('onnx')}")
        from .copies.onnx_graph import Graph

        return Graph(self._graph, self._input.name, self._output).copies(inputs, self._batch_size)

    def parts(self) -> dict[str, bytes]:
        return {"graph": self._graph}

    @classmethod
    def from_file(cls, path: str | Path) -> Self:
        """With the weights that torch's exporter puts in a second file."""
        with needs_extra("onnx", "An ONNX model"):
            import onnx
        with explained(f"Cannot read {path} as ONNX", "Export it again."):
            return cls(onnx.load(path, format="protobuf").SerializeToString())

    @classmethod
    def from_parts(cls, parts: Mapping[str, bytes], *_: Any) -> Self:
        return cls(parts["graph"])


class SklearnModel(ImportedModel):
    """A fitted estimator, such as a pyRiemann pipeline. It is stored as a pickle."""

    name = "sklearn"
    title = "A scikit-learn pipeline"
    code = "a pickle"

    def __init__(self, estimator: Any, description: Description, pickled: bytes = b"") -> None:
        if not hasattr(estimator, "classes_"):
            raise InputError(
                f"The {type(estimator).__name__} is not a fitted classifier. Give a pipeline "
                "after its fit."
            )
        self.estimator, self._known = estimator, np.asarray(estimator.classes_)
        self._columns, self._pickled = _columns(self._known, description), pickled

    def __call__(self, inputs: Tensor) -> Tensor:
        values, estimator = inputs.numpy().astype(np.float64), self.estimator
        if self._gives_logits:
            scores = _estimator_logits(estimator, values)
        elif hasattr(estimator, "predict_proba"):
            scores = estimator.predict_proba(values)
        elif hasattr(estimator, "decision_function"):
            scores = _for_each_class(estimator.decision_function(values))
        else:
            scores = estimator.predict(values)[:, None] == self._known
        return torch.from_numpy(np.asarray(scores, np.float32)[:, self._columns])

    def unsaturated(self, inputs: Tensor) -> ImportedModel | None:
        return self._for_logits() if hasattr(self.estimator, "predict_proba") else None

    def copies(self, inputs: Tensor) -> list[Stages]:
        steps = pipeline.classifier_steps(self.estimator)
        n_affine = len(list(takewhile(lambda step: step.affine, steps)))
        front, rest = pipeline.chain(steps[:n_affine]), pipeline.chain(steps[n_affine:])

        def tail(fronts: Tensor) -> Tensor:
            return logit_of_each_class(rest(fronts))[:, self._columns]

        # Single precision is quicker, but too coarse for covariances that nearly lack rank.
        return [Stages(tail, front), Stages(tail, lambda inputs: front(inputs.double()))]

    def parts(self) -> dict[str, bytes]:
        import joblib

        if not self._pickled:
            content = io.BytesIO()
            joblib.dump(self.estimator, content)
            self._pickled = content.getvalue()
        return {"pickle": self._pickled}

    @classmethod
    def from_parts(cls, parts: Mapping[str, bytes], description: Description, *_: Any) -> Self:
        import joblib

        content = parts["pickle"]
        way_out = (
            "It needs the packages that made it, and your own classes on PYTHONPATH. Workers never "
            "import the script (__main__), so move a class from there to a module, and save again."
        )
        with explained("Cannot load the pickle", way_out):
            return cls(joblib.load(io.BytesIO(content)), description, content)


def _for_each_class(scores: np.ndarray) -> np.ndarray:
    return np.column_stack([-scores, scores]) / 2 if scores.ndim == 1 else scores


def _estimator_logits(estimator: Any, values: np.ndarray) -> np.ndarray:
    """Scores (B, n_classes) in the order of the estimator's probabilities, that do not saturate."""
    *transformers, last = pipeline.flatten(estimator)
    for transformer in transformers:
        values = transformer.transform(values)
    kind = pipeline.kind_of(last)
    if kind in pipeline.LINEAR_CLASSIFIERS:
        return _for_each_class(last.decision_function(values))
    if kind == "pyriemann.MDM":
        return -np.square(last.transform(values))
    if kind in pipeline.SUPPORT_VECTOR_MACHINES and (platt := pipeline.platt_scaling(last)):
        return _for_each_class(platt[0] * last.decision_function(values) + platt[1])
    shares = np.asarray(last.predict_proba(values), np.float64)
    if shares.min() > _PRECISE:
        return np.log(shares)
    # Other estimators' scores count only where their probabilities are made from them.
    for method in ("decision_function", "predict_log_proba"):
        if hasattr(last, method):
            with np.errstate(divide="ignore"):
                scores = _for_each_class(np.asarray(getattr(last, method)(values)))
            usable = scores.shape == shares.shape and np.isfinite(scores).all()
            if usable and np.allclose(softmax(scores, axis=1), shares, atol=1e-6):
                return scores
    return np.log(shares.clip(min=np.finfo(np.float64).tiny))


def _columns(known: np.ndarray, description: Description) -> list[int]:
    """The estimator's column for each class: by its name or its event, or else in order."""
    classes, labels = list(description.classes), [str(label) for label in known]
    named = [label if label in classes else description.events.get(label) for label in labels]
    # Numbers that an encoder gave the classes may look like other classes' event codes.
    if known.dtype.kind in "OUS" and len(named) == len(classes) and set(named) == set(classes):
        return [named.index(name) for name in classes]
    if len(labels) != len(classes):
        raise InputError(
            f"The estimator knows the classes {listing(labels)}, and its description has "
            f"{listing(classes)}. Correct `classes`."
        )
    return list(range(len(classes)))
