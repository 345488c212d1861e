"""The last step of every reader: its EEG, with all that its other channels and its clock say."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...core import Event
from ...core.eeg.quality import runs
from ..channels.assigning import Channels
from ..channels.housekeeping import Housekeeping, Marks
from .base import Signal, Unread
from .clock import PAUSE_S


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

    breaks = {"The timestamps show {} pause(s)": clock.breaks if clock else []}
    if marks.lost is not None:  # A counter knows better than timestamps what was lost.
        cause = f"The counter shows at least {marks.lost.sum():.0f} lost sample(s), in {{}} gap(s)"
        breaks[cause] = np.flatnonzero(marks.lost).tolist()
    elif clock:
        breaks["The timestamps show lost samples, in {} short gap(s)"] = clock.gaps
    for cause, samples in breaks.items():
        spans += [(sample, sample + 1) for sample in samples]
        if samples:
            first = f"the first before sample {samples[0]}"
            notes.append(f"{cause.format(len(samples))}, {first}. No trial spans one.")
    if clock and abs(clock.sfreq / signal.sfreq - 1) > 0.02:
        notes.append(f"It is read at {signal.sfreq:g} Hz, but its times give {clock.sfreq:.4g}.")

    slack = round(PAUSE_S * signal.sfreq) if clock else 1  # Software markers come a little off.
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

    One does if it has the trigger's label, within ``slack`` samples. So do annotations that fall on
    all triggers, or on each of several with one code. A comment on a single trigger does not.
    """
    near = {sample + shift for sample, _ in annotated for shift in (-1, 0, 1)}
    counts = Counter(label for _, label in triggers)
    uncovered = {label for sample, label in triggers if sample not in near}
    alike = [(sample, label) for sample, label in annotated if label in counts]
    twins = {(at + shift, label) for at, label in alike for shift in range(-slack, slack + 1)}
    own = [each for each in triggers if each.label in uncovered or counts[each.label] == 1]
    return [each for each in own if each not in twins] if uncovered else []
