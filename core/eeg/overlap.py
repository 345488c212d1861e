"""Where a recording holds the data that a ``Provenance`` names, for ``Recording.used_by``."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .fingerprint import MARK, match_marks
from .provenance import Identity, Provenance, Span, decode

_UNNAMED = ("the Raw", "the Epochs")  # what MNE's objects are called when they have no file


class Searched(Protocol):
    """What is needed of a ``Recording``."""

    @property
    def name(self) -> str: ...
    @property
    def digest(self) -> str: ...
    @property
    def marks(self) -> NDArray[np.void]: ...
    @property
    def sfreq(self) -> float: ...
    @property
    def start(self) -> int: ...
    @property
    def stop(self) -> int: ...
    def crop(self, start: int, stop: int) -> "Searched": ...
    def pick(self, ch_names: Sequence[str]) -> "Searched": ...


def used_spans(
    recording: Searched,
    identity: Identity,
    sources: Iterable[Provenance],
    among: Sequence[Searched],
    *,
    by_name: bool,
) -> list[Span]:
    """``identity`` is the recording's."""
    spans = []
    for source in sources:
        if source.identity is None:
            spans += _by_digest(recording, source)
            spans += _by_name(recording, source, among) if by_name else []
        elif identity.agrees_with(source.identity):
            # The same samples may have been read at another rate.
            clocks = source.identity.sfreq / identity.sfreq
            start, stop = (clocks * each / source.sfreq for each in (source.start, source.stop))
            exact = (recording.sfreq, source.sfreq) == (identity.sfreq, source.identity.sfreq)
            spans += _place(recording, source, start, stop, exact=exact)
        elif source.digest == recording.digest:  # A flat signal has neither keys nor marks.
            spans.append((recording.start, recording.stop))
        else:
            origin = recording.start / recording.sfreq
            seconds = (source.stop - source.start) / source.sfreq
            for start, stop in match_marks(recording.marks, decode(source.marks, MARK), seconds):
                spans += _place(recording, source, origin + start, origin + stop)
    return _merged(spans)


def _place(
    recording: Searched,
    source: Provenance,
    start_s: float,
    stop_s: float,
    *,
    exact: bool = False,
) -> list[Span]:
    """The part between two times in the source recording, if there is one.

    Resampling moves an end by up to a sample or two. Unless the times are ``exact``, so little
    is neither an overlap nor a remainder.
    """
    slack = 0 if exact else math.ceil(2 * max(1, recording.sfreq / source.sfreq))
    start = max(round(start_s * recording.sfreq), recording.start)
    stop = min(round(stop_s * recording.sfreq), recording.stop)
    if stop - start <= slack:
        return []
    if start - recording.start <= slack:
        start = recording.start
    if recording.stop - stop <= slack:
        stop = recording.stop
    return [(start, stop)]


def _by_digest(recording: Searched, source: Provenance) -> list[Span]:
    """All of the source, with all of the recording's channels or with only the source's."""
    if not recording.start <= source.start < source.stop <= recording.stop:
        return []
    span = (source.start, source.stop)
    segment = recording if span == (recording.start, recording.stop) else recording.crop(*span)
    if segment.digest == source.digest:
        return [span]
    with suppress(InputError):  # It lacks one of those channels.
        if source.ch_names and segment.pick(source.ch_names).digest == source.digest:
            return [span]
    return []


def _by_name(recording: Searched, source: Provenance, among: Sequence[Searched]) -> list[Span]:
    """A file that was converted or read with other options has its name and length left."""
    if source.name in _UNNAMED or _stem(recording.name) != _stem(source.name):
        return []
    for sfreq in (recording.sfreq, source.sfreq):
        same_length = abs(recording.stop * sfreq / recording.sfreq - source.stop) <= 1
        if same_length and not any(_by_digest(other, source) for other in among):
            return _place(recording, source, source.start / sfreq, source.stop / sfreq)
    return []


def _stem(name: str) -> str:
    return PurePath(name).name.casefold().partition(".")[0].removesuffix("_raw")


def _merged(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for start, stop in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], int(stop)))
        else:
            merged.append((int(start), int(stop)))
    return merged
