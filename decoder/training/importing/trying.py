"""A model with one description, on the trials of its training recordings."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ....core import InputError, Recording, listing
from ....core.measures import ChanceTest, compare_with_chance, count_overlap
from ...external import ImportedModel
from ...external.classifier import External
from ...external.description import Description
from ...paradigms import Paradigm
from ...pipeline.signals import conform, robust_spread
from ...pipeline.stream import band_pass
from ...pipeline.trials import cut_trials
from ...spec import DecoderSpec
from ..flickers import with_frequencies
from ..preparing import with_good_spreads
from ..task import changed_paradigm, choose_task
from .locating import clearances


class Tried:
    """The decoder that a description makes of a model, and what it answers.

    Attributes:
        recordings: In the decoder's channels and rate.
        trials: Those that it decides.
        windows: Their windows in spreads, shape (n_trials, n_inputs, n_times).
    """

    def __init__(
        self, model: ImportedModel, description: Description, recordings: Sequence[Recording]
    ) -> None:
        self.description = description
        preprocessing, names = description.preprocessing(), description.ch_names
        conformed = (conform(each, names, description.sfreq) for each in recordings)
        self.recordings = [each.pick(names).blanked() for each in conformed]
        filtered = [band_pass(each.data, preprocessing) for each in self.recordings]
        paradigm, event_map = _task(description, self.recordings)
        draft = DecoderSpec(
            model=model.name,
            paradigm=paradigm,
            ch_names=names,
            spread_uv=_spread(filtered, description),
            preprocessing=preprocessing,
            event_map=event_map,
            classes=description.classes,
            trained_on=tuple(each.source for each in recordings),
            scaling="moving" if description.scaling == "moving" else "fixed",
        )
        self.spec = with_good_spreads(draft, self.recordings)
        self.trials = cut_trials(self.spec, self.recordings, filtered)
        self.windows = self.trials.windows[self.trials.decisive]
        self.classifier = External(model, description, self.spec, "logits")

    @cached_property
    def logits(self) -> NDArray[np.float32]:
        """Shape (n_trials, n_classes)."""
        self.classifier.find_output(self.windows[:: math.ceil(len(self.windows) / 64)])
        return self.classifier.predict(self.windows)

    @cached_property
    def against_chance(self) -> ChanceTest:
        trials = self.trials
        overlap = count_overlap(trials.recording, trials.cue, self.spec.preprocessing.span)
        return compare_with_chance(trials.labels, self.logits.argmax(1), overlap)

    @cached_property
    def is_inner(self) -> NDArray[np.bool_]:
        """The trials whose filter reaches no end or break, or all if there are hardly any."""
        trials, reach = self.trials, self.spec.settle
        inner = clearances(self.recordings, trials.recording, trials.cue, self.description.cut)
        is_inner = inner >= reach - 1
        return is_inner if is_inner.mean() >= 0.25 else inner >= np.median(inner)

    def trials_at(self, recording: np.ndarray, cue: np.ndarray) -> NDArray[np.intp]:
        """The trial at each of these places, or -1 where it decides none."""
        own = zip(self.trials.recording.tolist(), self.trials.cue.tolist(), strict=True)
        numbers = {place: number for number, place in enumerate(own)}
        places = zip(recording.tolist(), cue.tolist(), strict=True)
        return np.array([numbers.get(place, -1) for place in places], np.intp)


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
            f"{listing(np.array(description.ch_names)[flat])} is flat in these recordings, so no "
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
