"""A file's events, from its annotations and its trigger channels."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..core import Event

if TYPE_CHECKING:
    from mne.io import BaseRaw

# Neuromag's sum of its single trigger lines, which would each repeat its events.
_SUM_CHANNELS = ("STI101", "STI 014")


def read_events(raw: "BaseRaw", *, biosemi: bool) -> tuple[Event, ...]:
    """Every event once, in order, with samples counted from the first one in the file."""
    notes = raw.annotations
    samples = np.rint((notes.onset - raw.first_time) * raw.info["sfreq"]).astype(np.int64)
    annotated = [
        Event(int(sample), str(label))
        for sample, label in zip(samples, notes.description, strict=True)
        if 0 <= sample < raw.n_times
    ]

    kinds = raw.get_channel_types()
    names = [name for name, kind in zip(raw.ch_names, kinds, strict=True) if kind == "stim"]
    names = [name for name in _SUM_CHANNELS if name in names][:1] or names
    triggers: dict[str, NDArray[np.intp]] = {}
    for name in names:
        codes = np.rint(np.nan_to_num(raw.get_data([raw.ch_names.index(name)])[0])).astype(np.int64)
        for code, onsets in _onsets(_without_status(codes) if biosemi else codes).items():
            triggers[f"{name}/{code}" if len(names) > 1 else str(code)] = onsets
    events = [*annotated, *_not_annotated(triggers, annotated)]
    return tuple(sorted(dict.fromkeys(events), key=lambda event: event.sample))


def _without_status(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    """BioSemi's 16 trigger lines, less the upper 8 when they never change (nothing is wired)."""
    upper = codes & 0xFF00
    return codes & (0xFF if (upper == upper[0]).all() else 0xFFFF)


def _onsets(codes: NDArray[np.int64]) -> dict[int, NDArray[np.intp]]:
    """Where each code other than 0 begins: also right after another, and on the first sample."""
    if (codes == codes[0]).all():
        return {}
    onsets = np.flatnonzero((np.diff(codes, prepend=0) != 0) & (codes != 0))
    return {int(code): onsets[codes[onsets] == code] for code in np.unique(codes[onsets])}


def _not_annotated(
    triggers: Mapping[str, NDArray[np.intp]], annotated: Sequence[Event]
) -> list[Event]:
    """The triggers that no annotation repeats, give or take a sample.

    An annotation repeats a trigger when it has the same label, or when every trigger with that
    code has an annotation. One that merely falls on a trigger, such as a comment, does not.
    """
    near = {Event(sample + shift, label) for sample, label in annotated for shift in (-1, 0, 1)}
    near_samples = {event.sample for event in near}
    return [
        Event(sample, label)
        for label, onsets in triggers.items()
        if not near_samples.issuperset(onsets.tolist())
        for sample in onsets.tolist()
        if (sample, label) not in near
    ]
