"""What a speller's recordings say of it: its groups of keys, its repetitions and its pauses."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from statistics import median, median_high

import numpy as np

from ...core import Flash, InputError, Recording, Speller, option
from ...core.eeg.speller import MAX_GROUPS, flash_tags
from ...core.eeg.spelling import by_character, possible_keys
from ...core.eeg.tags import Tags, read_tags, split_events
from ..pipeline.flashes import check_flashes

_LONG = 2.5  # times the usual interval: a gap that may lie between characters
_CLEARLY_LESS = 0.7  # of the shortest gap between characters
_RECURRING = 4  # times that each group must flash on average, or the groups count as random


def speller_task(
    recordings: Sequence[Recording], speller: Speller, events: Mapping[str, str]
) -> tuple[Speller, dict[str, str]]:
    """The speller as these recordings show it, and the class of each kind of flash.

    In ``events``, `target` and `nontarget` may get names. Any other label gets its tags.
    """
    classes, codes = split_events(events)
    for label, name in codes.items():
        if read_tags(name) == Tags():
            raise InputError(
                f"In {option('events')}, a speller's label stands for tags, as in "
                f"{label}=target/row1, and {name!r} has none. Give them, or leave {label} out. To "
                f"name a class, write target={name} or nontarget={name}."
            )
    speller = speller.with_codes(codes)
    for recording in recordings:
        speller.check_labels(recording.event_counts(), recording.name)
    speller = speller.replace(gap_s=_gap_s(speller, recordings), repetitions=1, n_groups=10_000)
    for recording in recordings:
        check_flashes(speller, recording, strict=True)
    return _with_timing(speller, recordings), classes


def _gap_s(speller: Speller, recordings: Sequence[Recording]) -> float | None:
    """A time that parts the gaps within characters from those between them, if any does.

    A gap lies between characters where a marker says so, or where the key meant changes.
    """
    unsplit = speller.replace(gap_s=None)
    gaps, between, n_marked = [], [], 0
    for recording in recordings:
        flashes = unsplit.flashes(recording)
        own = np.diff([flash.sample for flash in flashes]) / recording.sfreq
        gaps += own.tolist()
        if marked := [rows.start for rows in by_character(flashes)[1:]]:
            n_marked += len(marked)
            between += [own[row - 1] for row in marked]
        elif len(own):
            cuts = (np.flatnonzero(own > _LONG * np.median(own)) + 1).tolist()
            runs = [flashes[first:stop] for first, stop in pairwise([0, *cuts, len(flashes)])]
            keys = [set(possible_keys(speller, run)) for run in runs]
            between += [own[cut - 1] for n, cut in enumerate(cuts) if not keys[n] & keys[n + 1]]
    if not between:
        return _LONG * max(gaps, default=1.0)
    within = [gap for gap in gaps if gap < _CLEARLY_LESS * min(between)]
    n_long = len(gaps) - len(within)
    if not within or (n_marked == len(between) and n_long > 2 * n_marked):
        return None
    return math.sqrt(max(within) * min(between))


def _with_timing(speller: Speller, recordings: Sequence[Recording]) -> Speller:
    characters: list[Sequence[Flash]] = []
    intervals: list[float] = []
    pauses: list[float] = []
    groups: list[str] = []
    for recording in recordings:
        flashes = speller.flashes(recording)
        characters += [flashes[rows] for rows in by_character(flashes)]
        for before, flash in pairwise(flashes):
            gap_s = (flash.sample - before.sample) / recording.sfreq
            (intervals if flash.number else pauses).append(gap_s)
        found = flash_tags(speller, recording.events)
        groups += [Tags(groups=tags.groups).label() for _, tags in found if tags.groups]
    sizes = [size for own in characters if (size := _repetition_size(speller, own))]
    if not sizes:
        raise InputError(
            f"The flashes of no character tell all keys of the layout {' '.join(speller.layout)} "
            f"apart. Give the speller's own rows of keys with {option('layout')}, and check that "
            "the events hold every flash."
        )
    n_groups, different = median_high(sizes), sorted(set(groups))
    recur = len(different) <= max(n_groups, min(MAX_GROUPS, len(groups) / _RECURRING))
    return speller.replace(
        groups=different if recur else (),
        n_groups=n_groups,
        repetitions=max(1, round(median_high(map(len, characters)) / n_groups)),
        interval_s=median(intervals),
        pause_s=median(pauses or [speller.pause_s]),
    )


def _repetition_size(speller: Speller, flashes: Sequence[Flash]) -> int | None:
    """The fewest flashes that tell all keys apart and, if any do, light each equally often."""
    lit = speller.mask(flashes)
    patterns = np.zeros(lit.shape[1], np.intp)  # keys that were always lit together share a number
    apart = []
    for count, (row, sums) in enumerate(zip(lit, lit.cumsum(0), strict=True), 1):
        patterns = np.unique(2 * patterns + row, return_inverse=True)[1]
        if patterns.max() + 1 == len(patterns) and sums.all():
            if sums.min() == sums.max():
                return count
            apart.append(count)
    different = len({flash.keys for flash in flashes})
    return max(apart[0], different if 2 * different <= len(flashes) else 0) if apart else None
