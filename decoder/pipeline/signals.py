"""Whole recordings as a decoder takes them: checked, at its rate, and band-passed.

A long one is never copied or held filtered. Its channels are filtered a group at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...core import InputError, Recording, listing, option
from ...core.eeg.blocks import channel_groups
from ...core.eeg.names import same_rate
from ...core.eeg.quality import check_amplitude
from ..preprocessing import Preprocessing
from .stream import BandPass

_MAD_TO_STD = 1.4826


def conform(recording: Recording, ch_names: Sequence[str], sfreq: float) -> Recording:
    """The recording at a decoder's rate, if it has the decoder's channels and they can be EEG.

    It is not copied for less than another rate, so it may hold further channels and bad spans.
    """
    rows = recording.rows(ch_names, needed_by="the decoder")
    unusable = recording.unusable(rows)
    bad = recording.marked_bad()
    if unusable.any():
        good = ~bad
        counts = np.array([np.count_nonzero(np.isfinite(recording.data[r]) & good) for r in rows])
        if (broken := 2 * counts < counts.max()).any():
            raise InputError(
                f"In {recording.name}, most samples of {listing(np.array(ch_names)[broken])} are "
                f"missing (NaN). Repair them, or train without them ({option('channels')})."
            )
        if np.count_nonzero(~unusable) < recording.sfreq / 4:
            raise InputError(f"All of {recording.name} is missing (NaN) or marked as bad.")
    check_amplitude(recording.data, recording.sfreq, recording.name, rows=rows, bad=bad)
    return recording if same_rate(sfreq, recording.sfreq) else recording.resampled(sfreq, ch_names)


@dataclass(frozen=True, eq=False)
class BandPassed:
    """Some channels of a recording through a fresh filter, in microvolts.

    It stands for an array (n_channels, n_times), of which a slice of rows is made on demand.
    """

    recording: Recording
    rows: NDArray[np.intp]  # of the recording
    unusable: NDArray[np.bool_]  # (n_times,), NaN in every row, after which the filter restarts
    preprocessing: Preprocessing

    @classmethod
    def of(
        cls, recording: Recording, ch_names: Sequence[str], preprocessing: Preprocessing
    ) -> Self:
        rows = recording.rows(ch_names, needed_by="the decoder")
        return cls(recording, rows, recording.unusable(rows), preprocessing)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.recording.n_times

    def __getitem__(self, group: slice) -> NDArray[np.float32]:
        """The result may be shared, so it must not be changed."""
        is_short = len(channel_groups(*self.shape)) == 1
        return self._whole[group] if is_short else self._filtered(self.rows[group])

    @cached_property
    def _whole(self) -> NDArray[np.float32]:
        return self._filtered(self.rows)

    def _filtered(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        data = self.recording.data[rows]
        data[:, self.unusable] = np.nan
        return BandPass(self.preprocessing).in_place(data)


Filtered: TypeAlias = BandPassed | NDArray[np.float32]


def common_groups(signals: Sequence[Filtered]) -> list[slice]:
    """Groups of rows that are small enough to take from all of the signals at once."""
    return channel_groups(signals[0].shape[0], sum(each.shape[1] for each in signals))


def robust_spread(signals: Sequence[Filtered], decim: int = 1) -> NDArray[np.float32]:
    """Each channel's standard deviation, from the median size of band-passed ``signals``.

    A transient that would multiply the plain standard deviation leaves this one alone.
    """
    medians = []
    for group in common_groups(signals):
        for sizes in np.hstack([abs(each[group][:, ::decim]) for each in signals]):
            medians.append(np.median(sizes[~np.isnan(sizes)], overwrite_input=True))
    return np.float32(_MAD_TO_STD) * np.array(medians, np.float32)
