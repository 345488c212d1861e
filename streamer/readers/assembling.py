"""The last step of every reader: its EEG, with all that its other channels and its clock say."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core import Event
from ...core.eeg.quality import runs
from ..channels.assigning import Channels
from ..channels.housekeeping import Housekeeping, Marks
from .base import Signal, Unread

_SLACK_S = 0.05  # between a trigger and a marker that software sends for it


def assembled(signal: Signal, channels: Channels, marks: Marks | None = None) -> Signal:
    """``signal`` holds the source's own events, and an array of all channels or the unread EEG."""
    data, rows, clock = signal.data, list(channels.eeg), signal.clock
    if not isinstance(data, Unread):
        array = data
        data = Unread.in_blocks((len(rows), array.shape[1]), lambda g, b: array[rows[g], b])
    if marks is None:
        marks = Housekeeping(channels).push(channels.values, data.shape[1])
    notes, spans = [*channels.notes, *signal.notes], [*signal.bad_spans, *runs(marks.invalid)]
    if n_invalid := marks.invalid.sum():
        notes.append(f"The amplifier marks {n_invalid} sample(s) as invalid or filled in.")

    pauses, gaps = (clock.breaks, clock.gaps) if clock else ([], [])
    loss = "The timestamps show lost samples"
    if marks.lost is not None:  # A counter knows better than timestamps what was lost.
        gaps = np.flatnonzero(marks.lost).tolist()
        loss = f"The counter shows at least {marks.lost.sum():.0f} lost sample(s)"
    for cause, samples in (("The timestamps pause", pauses), (loss, gaps)):
        spans += [(sample, sample + 1) for sample in samples]
        if samples:
            places = f"{len(samples)} place(s), the first before sample {samples[0]}"
            notes.append(f"{cause}, in {places}. No trial spans one.")
    if clock and abs(clock.sfreq / signal.sfreq - 1) > 0.02:
        notes.append(f"It is read at {signal.sfreq:g} Hz, but its times give {clock.sfreq:.4g}.")

    slack = math.ceil(_SLACK_S * signal.sfreq) if clock else 1
    triggers = _not_repeated(marks.events, [] if channels.markers else signal.events, slack)
    return replace(
        signal,
        data=data,
        ch_names=list(channels.eeg.values()),
        unit=channels.scales,
        events=[*signal.events, *triggers],
        bad_spans=spans,
        notes=notes,
        channels=channels.listed(),
        assumed=[*channels.assumed, *signal.assumed],
    )


def _not_repeated(
    triggers: Sequence[Event], annotated: Sequence[tuple[int, str]], slack: int
) -> list[Event]:
    """The triggers that no annotation repeats.

    One within ``slack`` samples does if it has the trigger's label. So do annotations that fall on
    all triggers, or on each of several with one code. A comment on a single trigger does not.
    """
    shifts = range(-slack, slack + 1) if triggers else ()
    near = {(sample + shift, label) for sample, label in annotated for shift in shifts}
    samples = {sample for sample, _ in near}
    uncovered = {label for sample, label in triggers if sample not in samples}
    if not uncovered:
        return []
    alone = {label for label, n in Counter(label for _, label in triggers).items() if n == 1}
    kept = uncovered | alone
    return [each for each in triggers if each.label in kept and each not in near]
