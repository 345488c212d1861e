"""From a user's model, its description or Epochs, and its training recordings to a decoder."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from numpy.typing import ArrayLike

from ....core import InputError
from ....core.device import gpu_memory
from ....core.eeg.recording import check_sources
from ....core.measures import CHANCE_LEVEL
from ....core.storage import read_file
from ....streamer import Recordings, as_recordings
from ...classifier import explained
from ...decoder import Decoder
from ...device import choose_device
from ...external import ImportedModel, OnnxModel, SklearnModel, TorchModel
from ...external.description import Described, Description
from .describing import from_epochs
from .epochs import are_epochs
from .prediction_files import read_predictions
from .predictions import Predictions
from .trying import Tried

if TYPE_CHECKING:
    import mne

Steps: TypeAlias = "Described | mne.BaseEpochs"


def from_torch(
    model: torch.nn.Module | str,
    description: Steps,
    recordings: Recordings = (),
    *,
    weights: str | Path | None = None,
    keys: Mapping[str, Any] | None = None,
    predictions: ArrayLike | str | Path | None = None,
    device: str = "auto",
) -> Decoder:
    """A decoder from a torch module that was trained elsewhere.

    Args:
        model: The trained module, or a factory that makes it, as ``package.module:name`` or
            ``file.py:name``. Only a decoder from a factory can be saved.
        description: The ``mne.Epochs`` that the model was trained on, or the path of their file.
            Or else the steps from raw EEG to the model: a ``Description``, a dict of its fields,
            or the path of a TOML file with them.
        recordings: Those that the model was trained on, unfiltered: a path, an ``mne.io.Raw``, an
            ``mne.Epochs`` or a ``Recording``, alone or in a list. They set each channel's spread,
            which is the unit of a template's budget, and show whether the description is right.
            With Epochs, a Raw that was changed in place stands for the files that it was read from.
        weights: With a factory, the file of its state dict.
        keys: Fields of a ``Description``, to add or to override. With Epochs they say what was
            done to their array, as in ``{"unit": "uV", "axes": "batch 1 channels times"}``.
        predictions: What your own code answers for each epoch, or with a description for each
            trial of the recordings: labels, class indices or scores, or a ``.npy``, ``.csv`` or
            text file of them.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.

    Returns:
        The decoder. ``spec.origin`` has its ``description``, and under ``check`` what was compared.

    Raises:
        InputError: If the decoder's windows are not the Epochs, or its answers not the
            ``predictions``. The message names the likely cause.
    """
    where = choose_device(device)
    if isinstance(model, str) != (weights is not None):
        raise InputError("A torch model is a factory and its weights. Give both.")

    def make(described: Description) -> ImportedModel:
        if isinstance(model, str):
            return TorchModel.from_files(model, Path(str(weights)), described, where)
        return TorchModel(model, where)

    with gpu_memory():
        return _decoder(make, description, recordings, keys or {}, predictions)


def from_onnx(
    path: str | Path,
    description: Steps,
    recordings: Recordings = (),
    *,
    keys: Mapping[str, Any] | None = None,
    predictions: ArrayLike | str | Path | None = None,
) -> Decoder:
    """A decoder from an ONNX graph. Its file holds no code.

    Args:
        path: The ONNX file.
        description: As for ``from_torch``.
        recordings: As for ``from_torch``.
        keys: As for ``from_torch``.
        predictions: As for ``from_torch``.
    """

    def make(_: Description) -> ImportedModel:
        return OnnxModel.from_file(path)

    return _decoder(make, description, recordings, keys or {}, predictions)


def from_sklearn(
    estimator: Any,
    description: Steps,
    recordings: Recordings = (),
    *,
    keys: Mapping[str, Any] | None = None,
    predictions: ArrayLike | str | Path | None = None,
) -> Decoder:
    """A decoder from a scikit-learn classifier, such as a pyRiemann pipeline.

    Args:
        estimator: The fitted estimator, or the path of its pickle, whose code is run.
        description: As for ``from_torch``.
        recordings: As for ``from_torch``.
        keys: As for ``from_torch``.
        predictions: As for ``from_torch``.
    """

    def make(described: Description) -> ImportedModel:
        if isinstance(estimator, str | Path):
            return SklearnModel.from_parts({"pickle": read_file(estimator, "pickle")}, described)
        return SklearnModel(estimator, described)

    return _decoder(make, description, recordings, keys or {}, predictions)


def _decoder(
    make: Callable[[Description], ImportedModel],
    given: Any,
    sources: Recordings,
    keys: Mapping[str, Any],
    predictions: object,
) -> Decoder:
    own = None if predictions is None else read_predictions(predictions)
    check: dict[str, Any] = {}
    if are_epochs(given):
        found = from_epochs(make, given, sources, keys)
        model, tried, recordings, notes = found.model, found.tried, found.recordings, found.notes
        check["epochs"] = found.agreement.counts()
    else:
        description = Description.of(given, keys)
        description.check_unambiguous()
        model, recordings, notes = make(description), as_recordings(sources), []
        check_sources(recordings)
        tried = Tried(model, description, recordings)

    def retry(description: Description) -> Tried:
        return Tried(model, description, recordings)

    if own is not None and "epochs" in check:
        placed = Predictions.at(own, found.places.recording, found.places.cue, found.aliases)
        check["predictions"] = placed.check(tried, retry, is_matched=True).counts()
    elif own is not None:
        check["predictions"] = Predictions.at_cues(own, tried).check(tried, retry).counts()
    bca = tried.against_chance.bca.value
    if not tried.against_chance.above_chance:
        _check_unit(tried, retry)
        notes.append(
            "The imported model is no better than chance on the recordings that it was imported "
            f"with (balanced accuracy {bca:.2f}). Check its unit, filter, window, and the order of "
            "its channels and classes."
        )
    with explained("`arguments` cannot be stored", "Give plain numbers, text and lists."):
        stored = json.loads(json.dumps(tried.description.model_dump(exclude={"paradigm"})))
    origin = {"description": stored, "output": tried.classifier.output}
    origin["check"] = {"n_trials": len(tried.windows), "bca": bca, **check}
    return Decoder(tried.spec.replace(notes=notes, origin=origin), tried.classifier)


def _check_unit(tried: Tried, retry: Callable[[Description], Tried]) -> None:
    """Refuse a unit with which the model guesses, where it does well with another."""
    description, bca = tried.description, tried.against_chance.bca.value
    for unit in ("V", "uV") if description.unit is not None and not description.std else ():
        rival = None
        with suppress(InputError):
            rival = retry(description.replace(unit=unit)).against_chance
        if rival and rival.above_chance and rival.p_value < CHANCE_LEVEL / 10:
            raise InputError(
                f"With the unit {description.unit} the model's balanced accuracy is {bca:.2f}, "
                f'and with {unit} it is {rival.bca.value:.2f}. Write unit = "{unit}".'
            )
