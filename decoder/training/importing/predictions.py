"""A model's own predictions against the decoder's, and what would mend a difference."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import softmax

from ....core import InputError, listing
from ....core.eeg.names import match_label
from ...external.description import Description
from ...pipeline.stream import CueReader
from .prediction_files import plain_value
from .trying import Tried

_TIE = 0.005  # of the usual lead of a decision
_SCORE_TOLERANCE = 0.03  # of a probability, or of the usual size of a logit


class Agreement(NamedTuple):
    """How the decoder's answers compare with the model's own."""

    n_compared: int  # trials
    n_differ: int  # decisions, apart from the next
    n_excused: int  # decisions that differ at a near tie, or where the filter meets a break
    scores_off: float = 0.0  # the most, as a probability or a share of a logit's usual size

    @property
    def holds(self) -> bool:
        return not self.n_differ and self.scores_off <= _SCORE_TOLERANCE

    def counts(self) -> dict[str, int]:
        """As a decoder's file keeps it."""
        return {"n_compared": self.n_compared, "n_differ": self.n_differ + self.n_excused}


def compare_decisions(logits: np.ndarray, theirs: np.ndarray, counts: np.ndarray) -> Agreement:
    """``logits`` (n, n_classes) against classes (n,), of which only some ``counts`` as a fault."""
    ordered = np.sort(logits, axis=1)
    behind = ordered[:, -1] - logits[np.arange(len(logits)), theirs]
    differs = logits.argmax(1) != theirs
    is_fault = differs & counts & (behind >= _TIE * np.median(ordered[:, -1] - ordered[:, -2]))
    return Agreement(len(theirs), int(is_fault.sum()), int((differs & ~is_fault).sum()))


@dataclass(frozen=True, eq=False)
class Predictions:
    """What the user's own code answered, each with the place of its trial."""

    values: np.ndarray  # from `read_predictions`
    recording: NDArray[np.intp]
    cue: NDArray[np.intp]
    aliases: Mapping[str, str]  # the class of each further name or code that may stand for one

    @classmethod
    def at_cues(cls, values: np.ndarray, tried: Tried) -> Self:
        """One for each cue, or for those that MNE or the decoder would keep."""
        cut, places = tried.description.cut, []
        for number, each in enumerate(tried.recordings):
            for cue, label, _ in CueReader(tried.spec, each.start).push(each.events):
                first, stop = cue + cut[0] - each.start, cue + cut[-1] + 1 - each.start
                is_inside = first >= 0 and stop <= each.n_times
                is_good = is_inside and not np.isnan(each.data[0, first:stop]).any()
                places += [] if label is None else [(number, cue, is_inside, is_good)]
        recording, cue, inside, good = np.array(places, np.intp).T
        decided = tried.trials_at(recording, cue) >= 0
        choices = [np.ones(len(cue), bool), inside > 0, good > 0, decided]
        for n_header, kept in itertools.product((0, 1), choices):
            if len(values) == kept.sum() + n_header and (not n_header or _has_title(values)):
                return cls(values[n_header:], recording[kept], cue[kept], {})
        raise InputError(
            f"There are {len(values)} predictions, and the recordings have {len(cue)} trials of "
            f"{listing(tried.spec.event_map)}. Give one for each, in the order of the recordings. "
            "If trials were rejected, give the Epochs in place of the description."
        )

    @classmethod
    def at(
        cls, values: np.ndarray, recording: np.ndarray, cue: np.ndarray, aliases: Mapping[str, str]
    ) -> Self:
        """One for each epoch."""
        values = values[1:] if len(values) == len(cue) + 1 and _has_title(values) else values
        if len(values) != len(cue):
            raise InputError(
                f"There are {len(values)} predictions and {len(cue)} epochs. Give the model's "
                "prediction for each of the Epochs, in their order."
            )
        return cls(values, recording, cue, aliases)

    def against(self, tried: Tried) -> Agreement:
        trial = tried.trials_at(self.recording, self.cue)
        if not (known := trial >= 0).any():
            raise InputError("The decoder decides none of the trials that were predicted.")
        logits, inner = tried.logits[trial[known]], tried.is_inner[trial[known]]
        found = [compare_decisions(logits, each[known], inner) for each in self.decisions(tried)]
        best = min(found, key=lambda each: each.n_differ)
        if self.values.ndim == 1 or not inner.any():
            return best
        scores = self._scores(tried)[known]
        return best._replace(scores_off=_off(scores[inner], logits[inner], tried))

    def decisions(self, tried: Tried) -> list[np.ndarray]:
        """The classes (n,), for each way in which the values can be read."""
        if self.values.ndim == 2:
            return [self._scores(tried).argmax(1)]
        classes, labels = tried.spec.classes, np.unique(self.values).tolist()
        own = tried.classifier.model.own_classes()
        named = {**self.aliases, **tried.spec.event_map, **{name: name for name in classes}}
        readings = [
            {plain_value(label): index for index, (_, label) in enumerate(own)},
            {plain_value(label): classes.index(name) for label, name in named.items()},
            {str(column): index for index, column in enumerate(_columns(tried))},
        ]
        found = []
        for reading in readings:
            spelled = {label: match_label(label, tuple(reading)) for label in labels}
            if all(spelled.values()):
                found.append(np.array([reading[str(spelled[each])] for each in self.values]))
        if not found:
            raise InputError(
                f"The predictions are {listing(labels)}, and the classes {listing(classes)}. Give "
                "their names, their events, their places from 0, or their scores."
            )
        return found

    def _scores(self, tried: Tried) -> np.ndarray:
        """Shape (n, n_classes), in the order of the decoder's classes."""
        scores, n_classes = self.values, len(tried.spec.classes)
        if scores.shape[1] == 1 and n_classes == 2:
            is_share = scores.min() >= 0 and scores.max() <= 1
            scores = np.hstack([1 - scores, scores] if is_share else [-scores / 2, scores / 2])
        if scores.shape[1] != n_classes:
            raise InputError(
                f"The predictions have {self.values.shape[1]} column(s) of scores, and there are "
                f"{n_classes} classes. Give one for each class, or one of labels."
            )
        return scores[:, _columns(tried)]

    def check(
        self, tried: Tried, retry: Callable[[Description], Tried], *, is_matched: bool = False
    ) -> Agreement:
        """Refuse a difference, and name the change to the description that would mend it.

        ``is_matched`` says that the windows are known to be the Epochs, up to their scaling.
        """
        found = self.against(tried)
        if found.holds:
            return found
        fault = f"{found.n_differ} of {found.n_compared} decisions differ from the predictions"
        if not found.n_differ:
            fault = (
                f"The {found.n_compared} decisions are those of the predictions, but their scores "
                f"differ by up to {found.scores_off:.0%}"
            )
        rivals = _scalings(tried.description)
        if not is_matched:
            rivals = itertools.chain(rivals, _slips(tried.description))
        cause = self._cause(tried, retry, found, rivals) or (
            "Check that the predictions are of these trials, in this order, and from the model in "
            "its evaluation mode. Check also how its input was scaled"
            + ("." if is_matched else ", its channels and its window.")
        )
        raise InputError(f"{fault}. {cause}")

    def _cause(
        self,
        tried: Tried,
        retry: Callable[[Description], Tried],
        own: Agreement,
        rivals: Iterable[dict[str, Any]],
    ) -> str | None:
        classes, trial = tried.spec.classes, tried.trials_at(self.recording, self.cue)
        table = np.zeros((len(classes), len(classes)))
        decided = tried.logits.argmax(1)[trial[trial >= 0]]
        np.add.at(table, (decided, self.decisions(tried)[0][trial >= 0]), 1)
        rows, order = linear_sum_assignment(-table)
        if own.n_differ and own.n_compared - table[rows, order].sum() <= own.n_differ / 4:
            names = [classes[each] for each in order]
            return f"The classes are probably in another order. Write {_keys({'classes': names})}."
        nearer = []
        for changes in rivals:
            with suppress(InputError):  # The model takes no such input.
                found = self.against(retry(tried.description.replace(**changes)))
                nearer.append((not found.holds, found.n_differ, found.scores_off, _keys(changes)))
                if found.holds and self.values.ndim == 2:
                    break
        if mending := [keys for fails, _, _, keys in nearer if not fails]:
            return f"All agree with {' or with '.join(mending[:3])}, so that is the likely cause."
        if nearer and (best := min(nearer))[1] <= own.n_differ / 2 and own.n_differ > 3:
            return f"With {best[3]}, only {best[1]} would, so that is likely one of the causes."
        return None


def _has_title(values: np.ndarray) -> bool:
    """Whether the first label may be a column's name: pandas writes 0 for one that has none."""
    return values.ndim == 1 and (values[0] == "0" or values[0] not in values[1:])


def _columns(tried: Tried) -> list[int]:
    own = tried.classifier.model.own_classes()
    return [column for column, _ in own] or list(range(len(tried.spec.classes)))


def _off(scores: np.ndarray, logits: np.ndarray, tried: Tried) -> float:
    """How far the scores are from the decoder's, where they are of a kind that it knows."""
    if np.isin(scores, (0, 1)).all():
        return 0.0
    if scores.min() >= 0 and np.allclose(scores.sum(1), 1, atol=0.02):
        return float(abs(scores - softmax(logits, axis=1)).max())
    if tried.classifier.output != "logits":  # A decision function beside its probabilities.
        return 0.0
    ours, theirs = (each - each.mean(1, keepdims=True) for each in (logits, scores))
    sizes = abs(theirs).max(1)
    return float((abs(ours - theirs).max(1) / (sizes + sizes.mean()).clip(min=1e-30)).max())


def _scalings(described: Description) -> Iterator[dict[str, Any]]:
    """The usual sizes of a model's input, but for the one that is described."""
    if described.unit is not None:
        yield from ({"unit": unit} for unit in ("V", "uV") if unit != described.unit)
        yield {"scaling": "zscore", "unit": None}


def _slips(described: Description) -> Iterator[dict[str, Any]]:
    """The other mistakes that are easily made in a description."""
    if described.decimate_from and described.decimate > 1:
        yield {"decimate_from": "cue" if described.decimate_from == "window" else "window"}
    if described.baseline_rate:
        yield {"baseline_rate": "raw" if described.baseline_rate == "model" else "model"}
    if not described.resample:
        yield {"n_times": len(described.samples) + 1}
    for kind in ("fir", "filtfilt", "butterworth") if described.band else ():
        yield from [{"filter": kind}] if kind != described.filter else []
    yield {"reference": None if described.reference else "average"}
    if described.baseline:
        yield {"baseline": []}
    elif described.window[0] < 0:
        yield {"baseline": [described.window[0], 0], "baseline_rate": "raw"}
    for lag in (1, -1):
        yield {"window": [round(time + lag / described.sfreq, 6) for time in described.window]}


def _keys(changes: Mapping[str, Any]) -> str:
    """As a TOML file has them."""
    texts = (
        f"no `{key}`" if value in (None, []) else f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in changes.items()
    )
    return " and ".join(texts)
