"""What only the model's answers to its Epochs can tell: its channels, unit and order of classes."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from scipy.optimize import linear_sum_assignment

from ....core import InputError, listing
from ....core.eeg.names import parse_unit
from ....core.measures import CHANCE_LEVEL, chance_p_value
from ...external import ImportedModel
from ...external.classifier import External
from ...external.description import Description
from ...spec import DecoderSpec
from .epochs import TrainingEpochs
from .locating import spaced
from .matching import Keys

_MODEL_KEYS = ("unit", "mean", "std", "scaling", "axes", "arguments")
_OTHER_AXES = (
    "batch features",
    "batch 1 channels times",
    "batch channels times 1",
    "batch times channels",
)
_MOST = 150  # epochs of each class that are put to the model for this
_CLEAR_GAIN = 0.05  # in balanced accuracy


def draft(epochs: TrainingEpochs, classes: Sequence[str], keys: Keys) -> Description:
    """A description of the epochs as they are, by which the model can be made and asked."""
    values = {"channels": epochs.ch_names, "sfreq": epochs.sfreq, "band": (), "classes": classes}
    values |= {"window": (0, epochs.n_times / epochs.sfreq), "n_times": epochs.n_times}
    values |= {"unit": None if keys.get("scaling") else "V"}
    return Description.of(values | {key: keys[key] for key in _MODEL_KEYS if key in keys})


def _logits(model: ImportedModel, described: Description, signal: np.ndarray) -> np.ndarray:
    """The model's scores (n, n_classes) for epochs that are in its unit."""
    spec = DecoderSpec(
        model=model.name,
        paradigm=described.paradigm,
        ch_names=described.ch_names,
        spread_uv=np.ones(len(described.ch_names), np.float32),
        preprocessing=described.preprocessing(),
        event_map={name: name for name in described.classes},
        classes=described.classes,
    )
    return External(model, described, spec, "logits").predict_signal(signal)


def choose_channels(
    model: ImportedModel, epochs: TrainingEpochs, classes: Sequence[str], keys: Keys
) -> tuple[str, ...]:
    """The one set of the Epochs' channels whose shape the model takes."""

    def refusal(ch_names: tuple[str, ...], **changes: str) -> InputError | None:
        picked = epochs.pick(ch_names)
        try:
            described = draft(picked, classes, keys | changes)
            _logits(model, described, picked.data[:2] / np.float32(parse_unit(described.unit or 1)))
        except InputError as error:
            return error
        return None

    choices = [keys["channels"]] if "channels" in keys else epochs.channel_choices()
    refusals = [refusal(each) for each in choices]
    taken = [each for each, error in zip(choices, refusals, strict=True) if not error]
    if len(taken) > 1:
        raise InputError(
            f"The Epochs mark {listing(epochs.bads)} as bad, and the model runs with and without. "
            "Drop what it was not trained on from the Epochs, or name its `channels` as a key."
        )
    if taken:
        return taken[0]
    if "channels" not in keys and not refusal(epochs.ch_names):
        others = [name for name in epochs.ch_names if name not in epochs.eeg]
        raise InputError(
            f"The model also takes {listing(others)}, which is no EEG, and a trigger channel even "
            'gives the class away. Train it on epochs.get_data(picks="eeg"). To keep a sensor, '
            "name all `channels` as a key, and read the recordings with the same."
        )
    for axes in () if "axes" in keys else _OTHER_AXES:
        if any(not refusal(each, axes=axes) for each in choices):
            raise InputError(
                "The model does not take the Epochs' array as it is. If you reshaped it, say how "
                f'with the key `axes`. It runs with axes = "{axes}".'
            )
    raise InputError(f"{refusals[0]} Give the Epochs as the model had them, or add keys.")


def _separation(
    model: ImportedModel, described: Description, signal: np.ndarray, truth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The classes of some epochs, and the model's scores (n, n_classes) for them."""
    members = (np.flatnonzero(truth == each) for each in np.unique(truth[truth >= 0]))
    some = np.concatenate([each[spaced(len(each), _MOST)] for each in members])
    return truth[some], np.nan_to_num(_logits(model, described, signal[some]), neginf=-100)


def _table(truth: np.ndarray, decided: np.ndarray, n_classes: int) -> np.ndarray:
    """The share of each class's epochs (columns) that each output (rows) wins."""
    table = np.zeros((n_classes, n_classes))
    np.add.at(table, (decided, truth), 1)
    return table / table.sum(0).clip(min=1)


def _best_accuracy(truth: np.ndarray, scores: np.ndarray) -> float:
    """Balanced, with the outputs in whichever order suits them."""
    table = _table(truth, scores.argmax(1), scores.shape[1])
    return float(table[linear_sum_assignment(-table)].sum() / len(np.unique(truth)))


def check_unit(
    model: ImportedModel, epochs: TrainingEpochs, described: Description, truth: np.ndarray
) -> None:
    """Refuse the Epochs' own unit if the model does clearly better with the other usual one."""
    if described.unit is None or described.std:
        return
    other, factor = (
        ("uV", 1e6) if described.unit == "V" else ("V", parse_unit(described.unit) / 1e6)
    )
    own = rival = 0.0
    with suppress(InputError):
        own = _best_accuracy(*_separation(model, described, epochs.data, truth))
    with suppress(InputError):  # The model fails on such numbers.
        rival = _best_accuracy(*_separation(model, described, epochs.data * factor, truth))
    if rival > own + _CLEAR_GAIN:
        raise InputError(
            f"On the Epochs' own numbers the model's balanced accuracy is {own:.2f}, and in "
            f"{other} it is {rival:.2f}. Say what it was trained on, as with the key unit = "
            f'"{other}".'
        )


def class_order(
    model: ImportedModel,
    epochs: TrainingEpochs,
    described: Description,
    truth: np.ndarray,
    *,
    is_stated: bool,
) -> tuple[str, ...]:
    """The classes in the order of the outputs. ``truth`` (n_epochs,) is -1 for one of no class."""
    classes = described.classes
    if {label for _, label in model.own_classes()} == set(classes):
        return classes
    truth, scores = _separation(model, described, epochs.data, truth)
    # A model may never decide for a rare class, and still score it higher where it is the true one.
    usual = np.mean([scores[truth == each].mean(0) for each in np.unique(truth)], axis=0)
    decided = (scores - usual).argmax(1)
    order = linear_sum_assignment(-_table(truth, decided, len(classes)))[1]
    found = tuple(classes[each] for each in order)
    # Some order suits any guesses, so a better one must suit them beyond chance.
    is_clear = chance_p_value(truth, order[decided]) <= CHANCE_LEVEL / min(
        math.factorial(len(classes)), 24
    )
    if is_stated and is_clear and found != classes:
        raise InputError(
            f"`classes` is {listing(classes)}, but on the Epochs the model's outputs stand for "
            f"{listing(found)}. Correct that key, or leave it out."
        )
    if not is_stated and not is_clear:
        raise InputError(
            "The model does not tell the Epochs' classes apart, so the order of its outputs is not "
            "known. If you scaled its input, give the keys `unit`, `mean` and `std`, or `scaling`. "
            f"Otherwise give `classes` in that order: they are {listing(classes)}."
        )
    return classes if is_stated else found
