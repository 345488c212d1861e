"""Labelled windows from whole recordings, for training and crafting."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ...core import Event, InputError, Recording, listing
from ...core.eeg.blocks import channel_groups, time_blocks
from ...core.eeg.quality import Cause, by_cause
from ...core.eeg.victim import Examples, Logits
from ..spec import DecoderSpec
from .judge import Judge
from .signals import Filtered
from .stream import CueReader, MovingStandardiser, deviation, zscore

_ENOUGH_WINDOWS = 2400  # with many trials, fewer windows are cut from each


@dataclass(frozen=True, eq=False)
class TrialSet:
    """Trials in time order, with several overlapping windows from each."""

    windows: NDArray[np.float32]  # (n_windows, n_channels, n_times), the classifier's input
    unit: NDArray[np.float32] | None  # (n_windows, n_channels, 1), in spreads; None if `fixed`
    trial: NDArray[np.intp]  # (n_windows,), the trial of each window
    decisive: NDArray[np.intp]  # (n_trials,), the window that each trial is decided on
    labels: NDArray[np.intp]  # (n_trials,), index into the classes
    recording: NDArray[np.intp]  # (n_trials,), index into the recordings
    cue: NDArray[np.intp]  # (n_trials,), position in that recording
    reach: int  # raw samples: trials whose cues are nearer than this share samples
    left_out: Counter[Cause]  # trials with a bad signal

    @property
    def window_labels(self) -> NDArray[np.intp]:
        return self.labels[self.trial]

    def windows_of(self, trials: NDArray[np.bool_]) -> NDArray[np.intp]:
        return np.flatnonzero(trials[self.trial])

    def examples(
        self, logits: Logits, predict: Callable[[np.ndarray], np.ndarray], device: torch.device
    ) -> Examples:
        """As attacks take them. ``predict`` gives the logits of clean windows."""
        return Examples(
            logits=logits,
            clean_logits=lambda: torch.tensor(
                predict(self.windows), dtype=torch.float, device=device
            ),
            device=device,
            trial=self.trial,
            labels=self.labels,
            recording=self.recording,
            cue=self.cue,
            left_out=self.left_out,
        )

    def apart_from(self, trials: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The trials that share no sample with any of ``trials``; both are masks."""
        place = self.recording * 2**40 + self.cue
        held = place[trials]
        before = np.searchsorted(held, place - self.reach, side="right")
        return before == np.searchsorted(held, place + self.reach, side="left")


class _Place(NamedTuple):
    """Where a trial's windows lie."""

    recording: int
    cue: int
    label: int
    starts: NDArray[np.intp]  # columns of the recording, the decisive window's first


def whole_trials(spec: DecoderSpec, recording: Recording) -> list[Event]:
    """The position and the class of each cue whose window lies within the recording."""
    last = recording.stop - spec.preprocessing.span
    return [
        Event(sample, label)
        for sample, label, _ in CueReader(spec, recording.start).push(recording.events)
        if label is not None and recording.start <= sample + spec.offset <= last
    ]


def trials_left_out(spec: DecoderSpec, recording: Recording, judge: Judge) -> Counter[Cause]:
    """How many of its whole trials do not count, by their causes."""
    causes = (judge.trial_cause(cue) for cue, _ in whole_trials(spec, recording))
    return Counter(filter(None, causes))


def no_trials(spec: DecoderSpec, recording: Recording) -> InputError:
    seconds = (spec.offset + spec.preprocessing.span) / spec.sfreq
    return InputError(
        f"{recording.name} has no whole trial: the decoder needs one of the events "
        f"{listing(spec.event_map)} with {seconds:g} s of unbroken signal after it, and the "
        f"file's events are {listing(recording.event_counts())}. Use a recording of the same task."
    )


def all_left_out(
    spec: DecoderSpec, names: Iterable[str], left_out: Counter[Cause], judges: Iterable[Judge]
) -> InputError:
    faults = (judge.overall(cause) for judge in judges for cause in left_out)
    found = "; ".join(dict.fromkeys(fault.text for fault in faults if fault.channels))
    end = spec.offset + spec.preprocessing.span
    return InputError(
        f"Every trial of {listing(names)} has a bad signal in its window, "
        f"{spec.offset / spec.sfreq:g} to {end / spec.sfreq:g} s from the cue: "
        f"{by_cause(left_out)}{found and f' ({found})'}. "
        "A bad span or an epoch's end counts as missing. Clean it first."
    )


def _window_offsets(spec: DecoderSpec, n_trials: int) -> NDArray[np.intp]:
    """Where a trial's windows start, in raw samples from its cue. The decisive one is first."""
    paradigm, start = spec.paradigm, spec.paradigm.window[0]
    first, last = start - paradigm.shift_earlier, start + paradigm.shift_later
    count = min(round((last - first) / paradigm.shift_step) + 1, _ENOUGH_WINDOWS // n_trials)
    shifts = (np.linspace(first, last, count if count > 1 else 0) - start) * spec.sfreq
    others = np.setdiff1d(np.round(shifts).astype(np.intp), [0])
    return spec.offset + np.concatenate([[0], others]).astype(np.intp)


def _fill(
    windows: NDArray[np.float32],
    spec: DecoderSpec,
    filtered: Sequence[Filtered],
    places: Sequence[_Place],
    *,
    moving: bool = False,
) -> None:
    """Put the windows of these trials, in spreads or standardised, at the start of ``windows``."""
    first = 0
    for index, trials in groupby(places, lambda place: place.recording):
        starts = np.concatenate([trial.starts for trial in trials])
        for group in channel_groups(*filtered[index].shape):
            data = filtered[index][group] / spec.spread_uv[group, None]
            if moving:
                MovingStandardiser(len(data), spec.decim).in_place(data)
            every = sliding_window_view(data, spec.preprocessing.span, axis=1)[..., :: spec.decim]
            for row, channel in enumerate(every, group.start):
                windows[first : first + len(starts), row] = channel[starts]
        first += len(starts)


def _standardise(
    windows: NDArray[np.float32],
    spec: DecoderSpec,
    filtered: Sequence[Filtered],
    places: Sequence[_Place],
) -> NDArray[np.float32]:
    """Scale the ``windows`` of these trials in place, and give their new unit in spreads."""
    batches = [windows[each] for each in time_blocks(windows[0].size, len(windows))]
    sizes = np.concatenate([deviation(batch) for batch in batches])
    if spec.scaling == "moving":
        _fill(windows, spec, filtered, places, moving=True)
    else:
        for batch in batches:
            batch[:] = zscore(batch)
    return sizes / np.concatenate([deviation(batch) for batch in batches])


def _places(
    spec: DecoderSpec,
    recordings: Sequence[Recording],
    judges: Sequence[Judge],
    cues: Sequence[Sequence[Event]],
    offsets: NDArray[np.intp],
) -> Iterator[_Place]:
    """The trials whose decisive window counts, with those of their other windows that do."""
    span = spec.preprocessing.span
    for index, (recording, judge) in enumerate(zip(recordings, judges, strict=True)):
        for cue, name in cues[index]:
            starts = cue + offsets
            starts = starts[(starts >= recording.start) & (starts + span <= recording.stop)]
            is_good = [not judge.cause(start, start + span) for start in starts.tolist()]
            if is_good[0]:
                label = spec.classes.index(name)
                yield _Place(index, cue, label, starts[is_good] - recording.start)


def cut_trials(
    spec: DecoderSpec,
    recordings: Sequence[Recording],
    filtered: Sequence[Filtered],
    judges: Sequence[Judge] = (),
) -> TrialSet:
    """Cut the trials that count from the ``filtered`` recordings, whose ``judges`` may be given."""
    span, cues = spec.preprocessing.span, []
    for recording in recordings:
        cues.append(whole_trials(spec, recording))
        if not cues[-1]:
            raise no_trials(spec, recording)
    judges = judges or [Judge.of(spec, each) for each in recordings]
    left_out = Counter[Cause]()
    for recording, judge in zip(recordings, judges, strict=True):
        left_out += trials_left_out(spec, recording, judge)
    offsets = _window_offsets(spec, sum(map(len, cues)))
    kept = list(_places(spec, recordings, judges, cues, offsets))
    if not kept:
        raise all_left_out(spec, (each.name for each in recordings), left_out, judges)

    n_windows = sum(len(place.starts) for place in kept)
    windows = np.empty((n_windows, len(spec.ch_names), spec.n_times), np.float32)
    _fill(windows, spec, filtered, kept)
    unit = None if spec.scaling == "fixed" else _standardise(windows, spec, filtered, kept)
    of_recording, of_cue, labels = np.array([place[:3] for place in kept], np.intp).T
    sizes = [len(place.starts) for place in kept]
    return TrialSet(
        windows=windows,
        unit=unit,
        trial=np.repeat(np.arange(len(kept)), sizes),
        decisive=np.cumsum([0, *sizes[:-1]]),
        labels=labels,
        recording=of_recording,
        cue=of_cue,
        reach=int(np.ptp(offsets)) + span,
        left_out=left_out,
    )
