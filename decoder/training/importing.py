"""From a user's model, its description and some of its training recordings to a decoder."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...core import InputError, Recording, listing
from ...core.device import choose_device, gpu_memory
from ...core.eeg.recording import check_sources
from ...core.measures import CHANCE_LEVEL, ChanceTest, compare_with_chance, count_overlap
from ...core.storage import read_file
from ...streamer import Recordings, as_recordings
from ..classifier import explained
from ..decoder import Decoder
from ..external import ImportedModel, OnnxModel, SklearnModel, TorchModel
from ..external.classifier import External
from ..external.description import Described, Description
from ..paradigms import Paradigm
from ..pipeline.stream import band_pass
from ..pipeline.trials import conform, cut_trials, robust_spread
from ..spec import DecoderSpec
from .flickers import with_frequencies
from .task import changed_paradigm, choose_task


def from_torch(
    model: torch.nn.Module | str,
    description: Described,
    recordings: Recordings,
    *,
    weights: str | Path | None = None,
    device: str = "auto",
) -> Decoder:
    """A decoder from a torch module that was trained elsewhere.

    Args:
        model: The trained module, or a factory that makes it, as ``package.module:name`` or
            ``file.py:name``. Only a decoder from a factory can be saved.
        description: The steps from raw EEG to the model: a ``Description``, a dict of its fields,
            or the path of a TOML file with them.
        recordings: Some that the model was trained on: a path, an ``mne.io.Raw``, an ``mne.Epochs``
            or a ``Recording``, alone or in a list. They set each channel's spread, which is the
            unit of a template's budget, and show whether the description is right.
        weights: With a factory, the file of its state dict.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
    """
    described, where = Description.of(description), choose_device(device)
    if isinstance(model, str) != (weights is not None):
        raise InputError("A torch model is a factory and its weights. Give both.")
    with gpu_memory():
        if isinstance(model, str):
            made = TorchModel.from_files(model, Path(str(weights)), described, where)
        else:
            made = TorchModel(model, where)
        return _decoder(made, described, recordings)


def from_onnx(path: str | Path, description: Described, recordings: Recordings) -> Decoder:
    """A decoder from an ONNX graph. Its file holds no code.

    Args:
        path: The ONNX file.
        description: As for ``from_torch``.
        recordings: As for ``from_torch``.
    """
    described = Description.of(description)
    return _decoder(OnnxModel.from_file(path), described, recordings)


def from_sklearn(estimator: Any, description: Described, recordings: Recordings) -> Decoder:
    """A decoder from a scikit-learn classifier, such as a pyRiemann pipeline.

    Args:
        estimator: The fitted estimator, or the path of its pickle, whose code is run.
        description: As for ``from_torch``.
        recordings: As for ``from_torch``.
    """
    described = Description.of(description)
    if isinstance(estimator, str | Path):
        model = SklearnModel.from_parts({"pickle": read_file(estimator, "pickle")}, described)
    else:
        model = SklearnModel(estimator, described)
    return _decoder(model, described, recordings)


def _decoder(model: ImportedModel, description: Description, sources: Recordings) -> Decoder:
    recordings = as_recordings(sources)
    check_sources(recordings)
    preprocessing, names = description.preprocessing(), description.channels
    conformed = [conform(recording, names, description.sfreq) for recording in recordings]
    filtered = [band_pass(recording.data, preprocessing) for recording in conformed]
    paradigm, event_map = _task(description, conformed)
    spec = DecoderSpec(
        model=model.name,
        paradigm=paradigm,
        ch_names=names,
        spread_uv=_spread(filtered, description),
        preprocessing=preprocessing,
        event_map=event_map,
        classes=description.classes,
        trained_on=tuple(recording.source for recording in recordings),
        scaling="moving" if description.scaling == "moving" else "fixed",
    )
    trials = cut_trials(spec, conformed, filtered)
    windows = trials.windows[trials.decisive]
    overlap = count_overlap(trials.recording, trials.cue, preprocessing.span)

    def tried(described: Description) -> tuple[External, ChanceTest]:
        classifier = External(model, described, spec, "logits")
        classifier.find_output(windows[:: math.ceil(len(windows) / 64)])
        decided = classifier.predict(windows).argmax(1)
        return classifier, compare_with_chance(trials.labels, decided, overlap)

    classifier, check = tried(description)
    bca, notes = check.bca.value, []
    if not check.above_chance:
        is_in_volts = description.unit is not None and not description.std
        for unit in ("V", "uV") if is_in_volts else ():
            try:
                _, rival = tried(description.replace(unit=unit))
            except InputError:
                continue
            if rival.above_chance and rival.p_value < CHANCE_LEVEL / 10:
                raise InputError(
                    f"With the unit {description.unit} the model's balanced accuracy is {bca:.2f}, "
                    f'and with {unit} it is {rival.bca.value:.2f}. Write unit = "{unit}".'
                )
        notes.append(
            "The imported model is no better than chance on the recordings that it was imported "
            f"with (balanced accuracy {bca:.2f}). Check its unit, filter, window, and the order of "
            "its channels and classes."
        )
    with explained("`arguments` cannot be stored", "Give plain numbers, text and lists."):
        stored = json.loads(json.dumps(description.model_dump(exclude={"paradigm"})))
    origin = {"description": stored, "output": classifier.output}
    origin["check"] = {"n_trials": len(windows), "bca": bca}
    return Decoder(spec.replace(notes=notes, origin=origin), classifier)


def _task(
    description: Description, recordings: Sequence[Recording]
) -> tuple[Paradigm, dict[str, str]]:
    """The paradigm with its speller or its frequencies, and the class of each label."""
    event_map, frequencies = description.event_map, description.frequencies
    paradigm = changed_paradigm(description.paradigm, None, None, description.layout, frequencies)
    if paradigm.speller:
        return choose_task(recordings, paradigm, event_map)
    if paradigm.flicker:
        low, high = description.preprocessing().band
        paradigm = paradigm.replace(band=(max(low, 0.01), high))
        paradigm = with_frequencies(paradigm, event_map, frequencies)
    return paradigm, event_map


def _spread(filtered: Sequence[np.ndarray], description: Description) -> np.ndarray:
    spread = robust_spread(filtered, description.decimate)
    if (flat := spread <= 1e-3 * np.median(spread)).any():
        raise InputError(
            f"{listing(np.array(description.channels)[flat])} is flat in these recordings, so no "
            "budget can be set for it. Import the model with others."
        )
    if not (description.band and description.band[0]):
        centred = [data - np.nanmedian(data, axis=1, keepdims=True) for data in filtered]
        if np.median(spread / robust_spread(centred, description.decimate)) > 2:
            raise InputError(
                "The model's input has large offsets, which would count towards the budget of a "
                "template. Give `band` a lower edge, or import it with high-passed recordings."
            )
    return spread
