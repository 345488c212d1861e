"""Labelled windows from whole recordings, for training and crafting."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from ...core import Event, InputError, Recording, listing, option
from ...core.eeg.quality import check_amplitude
from ...core.eeg.victim import Examples, Logits
from ..spec import DecoderSpec
from .stream import CueReader, MovingStandardiser, deviation, zscore

ARTEFACT_SPREADS = 10.0  # a window whose root mean square exceeds this is not EEG
_ENOUGH_WINDOWS = 2400  # with many trials, fewer windows are cut from each
_MAD_TO_STD = 1.4826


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
    n_artefacts: int  # trials left out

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
        )

    def apart_from(self, trials: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """The trials that share no sample with any of ``trials``; both are masks."""
        place = self.recording * 2**40 + self.cue
        held = place[trials]
        before = np.searchsorted(held, place - self.reach, side="right")
        return before == np.searchsorted(held, place + self.reach, side="left")


def conform(recording: Recording, ch_names: Sequence[str], sfreq: float) -> Recording:
    """The recording in a decoder's channels and rate, with bad spans as NaN, if it can be EEG."""
    recording = recording.pick(ch_names, needed_by="the decoder").blanked()
    finite = np.isfinite(recording.data)
    if not finite.all():
        counts = finite.sum(axis=1)
        if (broken := 2 * counts < counts.max()).any():
            raise InputError(
                f"In {recording.name}, most samples of {listing(np.array(ch_names)[broken])} are "
                f"missing (NaN). Repair them, or train without them ({option('channels')})."
            )
        if finite.all(axis=0).sum() < recording.sfreq / 4:
            raise InputError(f"All of {recording.name} is missing (NaN) or marked as bad.")
    check_amplitude(recording.data, recording.sfreq, recording.name)
    return recording.resampled(sfreq)


def whole_trials(spec: DecoderSpec, recording: Recording) -> list[Event]:
    """The position and the class of each cue whose window lies within the recording."""
    last = recording.stop - spec.preprocessing.span
    return [
        Event(sample, label)
        for sample, label, _ in CueReader(spec, recording.start).push(recording.events)
        if label is not None and recording.start <= sample + spec.offset <= last
    ]


def robust_spread(signals: Sequence[NDArray[np.float32]], decim: int = 1) -> NDArray[np.float32]:
    """Each channel's standard deviation, from the median size of band-passed ``signals``.

    A transient that would multiply the plain standard deviation leaves this one alone.
    """
    medians = []
    for row in range(len(signals[0])):
        sizes = np.abs(np.concatenate([data[row, ::decim] for data in signals]))
        medians.append(np.median(sizes[~np.isnan(sizes)]))
    return np.float32(_MAD_TO_STD) * np.array(medians, np.float32)


def check_signal(spec: DecoderSpec, filtered: NDArray[np.float32], source: str) -> None:
    """Refuse a signal so unlike the training data in size that decisions would mean nothing."""
    ratio = robust_spread([filtered], 8 * spec.decim) / spec.spread_uv
    if (typical := float(np.median(ratio))) < 1e-4:
        raise InputError(f"Most of {source} is flat. Mark that as bad, or use another recording.")
    if not 0.02 < typical < 50:
        raise InputError(
            f"The signal in {source} is {typical:.2g} times the size of the decoder's training "
            f"data. Check that the file states its unit, or give it with {option('unit')}."
        )
    if (flat := ratio < 1e-3).any():
        raise InputError(
            f"In {source}, {listing(np.array(spec.ch_names)[flat])} is flat, and the decoder "
            "relies on it. Interpolate it, or train a decoder without it."
        )


def is_artefact(windows: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Which windows (..., n_channels, n_times), in spreads, hold a transient or no signal."""
    power = np.einsum("...ct,...ct->...", windows, windows) / np.prod(windows.shape[-2:])
    return ~((power > 1e-6) & (power < ARTEFACT_SPREADS**2))


def no_trials(spec: DecoderSpec, recording: Recording) -> InputError:
    seconds = (spec.offset + spec.preprocessing.span) / spec.sfreq
    return InputError(
        f"{recording.name} has no whole trial: the decoder needs one of the events "
        f"{listing(spec.event_map)} with {seconds:g} s of unbroken signal after it, and the "
        f"file's events are {listing(recording.event_counts())}. Use a recording of the same task."
    )


def _window_offsets(spec: DecoderSpec, n_trials: int) -> NDArray[np.intp]:
    """Where a trial's windows start, in raw samples from its cue. The decisive one is first."""
    paradigm, start = spec.paradigm, spec.paradigm.window[0]
    first, last = start - paradigm.shift_earlier, start + paradigm.shift_later
    count = min(round((last - first) / paradigm.shift_step) + 1, _ENOUGH_WINDOWS // n_trials)
    shifts = (np.linspace(first, last, count if count > 1 else 0) - start) * spec.sfreq
    others = np.setdiff1d(np.round(shifts).astype(np.intp), [0])
    return spec.offset + np.concatenate([[0], others]).astype(np.intp)


def cut_trials(
    spec: DecoderSpec, recordings: Sequence[Recording], filtered: Sequence[NDArray[np.float32]]
) -> TrialSet:
    """Cut every whole trial from the ``filtered`` recordings, leaving out artefacts."""
    span, spread = spec.preprocessing.span, spec.spread_uv[:, None]
    found = []
    for index, recording in enumerate(recordings):
        if not (cues := whole_trials(spec, recording)):
            raise no_trials(spec, recording)
        found += [(index, cue, spec.classes.index(name)) for cue, name in cues]

    offsets = _window_offsets(spec, len(found))
    windows = np.empty((len(found) * len(offsets), len(spec.ch_names), spec.n_times), np.float32)
    unit = None if spec.scaling == "fixed" else np.empty((*windows.shape[:2], 1), np.float32)
    moving = []
    for data in filtered if spec.scaling == "moving" else ():
        moving.append(MovingStandardiser(len(data), spec.decim).push(data / spread))
    kept, sizes, n_windows = [], [], 0
    for index, cue, label in found:
        data, starts = filtered[index], cue - recordings[index].start + offsets
        starts = starts[(starts >= 0) & (starts + span <= data.shape[1])]
        whole = [not np.isnan(data[0, start : start + span]).any() for start in starts]
        if not whole[0]:
            continue
        starts = starts[whole]
        cut = windows[n_windows : n_windows + len(starts)]
        for window, start in zip(cut, starts, strict=True):
            np.divide(data[:, start : start + span : spec.decim], spread, window)
        if is_artefact(cut).any():
            continue
        if unit is not None:
            size = deviation(cut)
            if moving:
                cut[:] = [moving[index][:, start : start + span : spec.decim] for start in starts]
            else:
                cut[:] = zscore(cut)
            unit[n_windows : n_windows + len(cut)] = size / deviation(cut)
        kept.append((index, cue, label))
        sizes.append(len(cut))
        n_windows += len(cut)
    if not kept:
        names = listing(recording.name for recording in recordings)
        raise InputError(
            f"Every trial of {names} is flat or swamped by artefacts, or its window, "
            f"{spec.offset / spec.sfreq:g} to {(spec.offset + span) / spec.sfreq:g} s from the "
            "cue, touches missing samples, a bad span or an epoch's end. Clean it first."
        )

    of_recording, of_cue, labels = np.array(kept, np.intp).T
    return TrialSet(
        windows=windows[:n_windows],
        unit=None if unit is None else unit[:n_windows],
        trial=np.repeat(np.arange(len(kept)), sizes),
        decisive=np.cumsum([0, *sizes[:-1]]),
        labels=labels,
        recording=of_recording,
        cue=of_cue,
        reach=int(np.ptp(offsets)) + span,
        n_artefacts=len(found) - len(kept),
    )
