"""Which data is learned from, and which is replayed and tested on. The two share no sample."""

from collections.abc import Iterable, Sequence
from itertools import chain, pairwise

import numpy as np

from ...core import Recording
from ...core.eeg.names import match_channels, match_rate
from ...core.eeg.provenance import Provenance, Span
from ...core.eeg.recording import check_no_copies
from ...core.eeg.tags import read_tags
from ...decoder import DecoderSpec, pipeline


def hold_out(recordings: Sequence[Recording]) -> tuple[list[Recording], Recording]:
    """The data to train and craft on, and the last recording or the last third of a single one."""
    *others, last = recordings
    if not others:
        split = _between_characters(last, last.start + 2 * last.n_times // 3)
        return [last.crop(last.start, split)], last.crop(split, last.stop)
    check_no_copies(recordings)
    sides = {"needed_by": others[0].name, "source": last.name}
    match_channels(others[0].ch_names, last.ch_names, **sides)
    match_rate(others[0].sfreq, last.sfreq, **sides)
    return others, last


def _between_characters(recording: Recording, position: int) -> int:
    """The position, or for a speller the nearest one that lies just before a character."""
    tagged = [(sample, read_tags(label)) for sample, label in recording.events]
    starts = [sample for sample, tags in tagged if tags.meant is not None and not tags.groups]
    flashes = np.unique([sample for sample, tags in tagged if tags.groups])
    if len(flashes) < 3:
        return position
    gaps = np.diff(flashes)
    starts = starts or flashes[1:][gaps > max(2 * np.median(gaps), gaps.max() / 2)].tolist()
    inner = [each for each in starts if flashes[0] < each <= flashes[-1]]
    if not inner:
        return position
    start = min(inner, key=lambda each: abs(each - position))
    pause = start - int(flashes[flashes < start][-1])
    return start - pause // 3  # The last flash keeps its window, and the filter has time to settle.


def unseen_parts(
    spec: DecoderSpec, recordings: Sequence[Recording], crafted_on: Iterable[Provenance] = ()
) -> list[Recording]:
    """All of some recordings that may be tested on, as an audit finds it.

    Args:
        spec: The decoder's. What it was made from is left out, as is a part with no whole trial.
        recordings: Where to look.
        crafted_on: Further data to leave out.
    """
    sources = [*spec.trained_on, *crafted_on]
    return [
        part
        for each in recordings
        for part in _with_trials(spec, each, _gaps(each, each.used_by(sources, among=recordings)))
    ]


def _gaps(recording: Recording, spans: Sequence[Span]) -> list[Span]:
    return list(pairwise([recording.start, *chain(*spans), recording.stop]))[::2]


def _with_trials(spec: DecoderSpec, recording: Recording, spans: Iterable[Span]) -> list[Recording]:
    parts = [recording.crop(start, stop) for start, stop in spans if start < stop]
    one_channel = recording.ch_names[:1]  # Only the events count, at the decoder's rate.
    return [
        part
        for part in parts
        if pipeline.whole_trials(spec, part.resampled(spec.sfreq, one_channel))
    ]
