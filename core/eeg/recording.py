"""Continuous EEG: a whole recording, its file, and the chunks in which it travels."""

import hashlib
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict

from ..errors import InputError, listing, option
from ..reprs import Summarised
from ..storage import pack, unpack
from .blocks import ALL, Rows, channel_groups, time_blocks
from .fingerprint import channel_keys, find_marks, thin
from .names import MARKED_BAD, Channel, canonical, match_channels, match_label, same_rate
from .overlap import used_spans
from .provenance import Identity, Provenance, Span, encode, from_stored
from .quality import keep_flat
from .resampling import rate_ratio, resample

FORMAT_VERSION = 1
MARKS_PER_S = 8
MAX_MARKS = 2048  # of one source


class Event(NamedTuple):
    """A marker at ``sample``, counted from 0 at the start of the source recording.

    Attributes:
        sample: Its position.
        label: Its text. A code such as 7 is ``"7"``.
    """

    sample: int
    label: str


@dataclass(frozen=True, eq=False)
class Chunk:
    """Consecutive samples of one recording.

    A chunk continues the one before it when it has the same ``segment`` and starts where that
    one stopped. Anything else is a seam (a loop, a new recording, a gap), where state restarts.

    Attributes:
        data: Shape (n_channels, n_times), microvolts.
        start: The position of the first sample in its source recording.
        events: Those from ``start`` up to ``stop``, in order.
        segment: Changes with each loop and each new recording.
    """

    data: NDArray[np.float32]
    start: int
    events: tuple[Event, ...] = ()
    segment: int = 0

    @property
    def stop(self) -> int:
        return self.start + self.data.shape[1]


class SeamDetector:
    """Tells a stateful stage when to restart."""

    _expected: tuple[int, int] | None = None

    def is_seam(self, chunk: Chunk) -> bool:
        """Whether ``chunk`` does not continue the last one seen. The first never does."""
        seam = self._expected != (chunk.segment, chunk.start)
        self._expected = (chunk.segment, chunk.stop)
        return seam


@dataclass(frozen=True, eq=False, repr=False)
class Recording(Summarised):
    """The EEG channels and events of a recording, or of a segment of one.

    ``neurojam.streamer.read_recording`` makes one. No decision is taken on a window that touches a
    missing sample or a bad span. Positions count the samples of the source recording from 0, also
    after a crop.

    Attributes:
        name: Its path, or what it was made from.
        data: Microvolts as float32, shape (n_channels, n_times). A missing sample is NaN.
        sfreq: The sampling rate in Hz.
        ch_names: The EEG channels, as the source spells them.
        events: Each event's position and label, in order.
        simulated: Whether it comes from the simulated subject.
        start: The position of the first sample. It is above 0 after a crop.
        bad_spans: The start and stop of each segment that is marked as bad, and of each break.
        perturbed: Whether a template has been added to it.
        notes: The reader's warnings, such as what it set aside.
        channels: All of the source's channels, each with its role and unit.
        assumed: What the reader took for granted, in sentences.
        identity: That of the source recording, or None where this is the source.
        min_budget_uv: The smallest channel budget of the template that ``add_template`` has added,
            which ``write_recording`` will not round away. No file keeps it.
    """

    __pydantic_config__ = ConfigDict(arbitrary_types_allowed=True)

    name: str
    data: NDArray[np.float32]
    sfreq: float
    ch_names: tuple[str, ...]
    events: tuple[Event, ...]
    simulated: bool = False
    start: int = 0
    bad_spans: tuple[Span, ...] = ()
    perturbed: bool = False
    notes: tuple[str, ...] = ()
    identity: Identity | None = None
    min_budget_uv: float | None = None
    channels: tuple[Channel, ...] = ()
    assumed: tuple[str, ...] = ()

    def _facts(self) -> dict[str, object]:
        counts = (f"{label} ({count})" for label, count in self.event_counts().items())
        return {
            "name": self.name,
            "channels": f"{len(self.ch_names)} ({listing(self.ch_names, 4)})",
            "signal": f"{self.n_times / self.sfreq:.1f} s at {self.sfreq:g} Hz",
            "events": listing(counts, 6),
            "simulated": self.simulated or None,
            "perturbed": self.perturbed or None,
            "notes": len(self.notes) or None,
        }

    @property
    def n_times(self) -> int:
        return self.data.shape[1]

    @property
    def stop(self) -> int:
        return self.start + self.n_times

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the samples, rate, channels and events. The name plays no part."""
        digest = hashlib.sha256()
        for channel in self.data:
            digest.update(np.ascontiguousarray(channel).data)
        events = [(int(sample), str(label)) for sample, label in self.events]
        digest.update(repr((float(self.sfreq), self.ch_names, events, int(self.start))).encode())
        digest.update(np.array(self.bad_spans, np.int64).tobytes())
        return digest.hexdigest()

    @cached_property
    def marks(self) -> NDArray[np.void]:
        """The hashes by which a copy is recognised. See ``fingerprint.find_marks``."""
        return find_marks(self.data, self.sfreq)

    @cached_property
    def source(self) -> Provenance:
        """What a decoder or a template keeps of the recording that it was made from."""
        marks = self.marks[np.argsort(self.marks["ms"], kind="stable")]
        n_marks = min(MAX_MARKS, math.ceil(MARKS_PER_S * self.n_times / self.sfreq))
        return Provenance(
            name=PurePath(self.name).name,
            digest=self.digest,
            start=int(self.start),
            stop=int(self.stop),
            simulated=self.simulated,
            sfreq=float(self.sfreq),
            identity=self._identity(),
            marks=encode(thin(marks, n_marks)),
        )

    def _identity(self) -> Identity:
        return self.identity or Identity(
            encode(channel_keys(self.data, self.start)), float(self.sfreq)
        )

    def identified(self) -> "Recording":
        """With an identity, which all that is made from it then keeps."""
        return self if self.identity else replace(self, identity=self._identity())

    def used_by(
        self,
        sources: Iterable[Provenance],
        *,
        among: Sequence["Recording"] = (),
        by_name: bool = True,
    ) -> list[Span]:
        """The segments of this recording that went into a decoder or a template.

        There are three ways to know a source again, and the first that applies counts:

        1. Both go back to the same samples as they were read. Positions then compare exactly,
           whatever was cropped, picked or resampled since.
        2. One is a copy that another program has cropped, converted or filtered. Hashes of moments
           in the signal place it.
        3. The source was stored by release 0.1.0, and has only a digest, a name and a length.

        Args:
            sources: Such as ``decoder.spec.trained_on`` or ``template.crafted_on``.
            among: The other recordings at hand. A source that one of them matches by its digest is
                not matched by name.
            by_name: Whether the name and the length are enough for a source from release 0.1.0.

        Returns:
            The start and stop of each segment, in order and apart, as ``crop`` takes them.
        """
        return used_spans(self, self._identity(), sources, among, by_name=by_name)

    def event_counts(self) -> dict[str, int]:
        """How often each label occurs."""
        return dict(sorted(Counter(event.label for event in self.events).items()))

    def crop(self, start: int, stop: int) -> "Recording":
        """The segment between two positions in the source recording. Events keep theirs.

        Args:
            start: The position of its first sample.
            stop: The position after its last.
        """
        start, stop = max(start, self.start), min(stop, self.stop)
        return replace(
            self.identified(),
            data=self.data[:, start - self.start : stop - self.start],
            events=tuple(event for event in self.events if start <= event.sample < stop),
            start=start,
            bad_spans=tuple(
                (max(first, start), min(last, stop))
                for first, last in self.bad_spans
                if first < stop and last > start
            ),
        )

    def marked_bad(self) -> NDArray[np.bool_]:
        """Which samples lie in a bad span, shape (n_times,)."""
        bad = np.zeros(self.n_times, bool)
        for first, last in self.bad_spans:
            bad[first - self.start : last - self.start] = True
        return bad

    def unusable(self, rows: Rows = ALL) -> NDArray[np.bool_]:
        """Which samples lie in a bad span or are missing on any channel, shape (n_times,).

        Args:
            rows: The only rows of ``data`` that count.
        """
        unusable = self.marked_bad()
        for block in time_blocks(*self.data.shape):
            unusable[block] |= ~np.isfinite(self.data[:, block])[rows].all(axis=0)
        return unusable

    def blanked(self) -> "Recording":
        """With the bad spans as missing samples."""
        if not self.bad_spans:
            return self
        return replace(self.identified(), data=_blanked(self.data, self.marked_bad()), bad_spans=())

    def resampled(self, sfreq: float, ch_names: Sequence[str] | None = None) -> "Recording":
        """At another rate. Each event moves to the nearest new sample, and bad spans become NaN.

        A channel stays flat where it is flat, as on a rail.

        Args:
            sfreq: The new rate in Hz.
            ch_names: The only channels to keep, as for ``pick``.
        """
        ch_names = self.ch_names if ch_names is None else tuple(ch_names)
        if same_rate(sfreq, self.sfreq):
            return self.pick(ch_names)
        ratio, rows, bad = rate_ratio(self.sfreq, sfreq), self.rows(ch_names), self.marked_bad()
        data = np.empty((len(rows), math.ceil(self.n_times * ratio)), np.float32)
        for group in channel_groups(len(rows), self.n_times):
            own = _blanked(self.data[rows[group]], bad)
            data[group] = resample(own, ratio)
            keep_flat(own, self.sfreq, data[group])
        start = round(self.start * ratio)
        events = tuple(
            Event(start + min(round((sample - self.start) * ratio), data.shape[1] - 1), label)
            for sample, label in self.events
        )
        return replace(
            self.identified(),
            data=data,
            sfreq=sfreq,
            ch_names=ch_names,
            events=events,
            start=start,
            bad_spans=(),
        )

    def relabelled(self, labels: Iterable[str]) -> "Recording":
        """With other spellings of these labels, such as ``Comment/t1`` for ``T1``, put right."""
        wanted = tuple(labels)
        events = tuple(
            Event(sample, match_label(label, wanted) or label) for sample, label in self.events
        )
        return self if events == self.events else replace(self, events=events)

    def pick(self, ch_names: Sequence[str], *, needed_by: str = "the selection") -> "Recording":
        """Only these channels, matched by name, in this order and with this spelling.

        Args:
            ch_names: Case and decoration are ignored, so ``Fc5.`` matches ``EEG FC5-Ref``.
            needed_by: Who wants them, for the message if one is missing.
        """
        if tuple(ch_names) == self.ch_names:
            return self
        data = self.data[self.rows(ch_names, needed_by=needed_by)]
        return replace(self.identified(), data=data, ch_names=tuple(ch_names))

    def rows(
        self, ch_names: Sequence[str], *, needed_by: str = "the selection"
    ) -> NDArray[np.intp]:
        """The rows of ``data`` that ``pick`` would copy.

        Args:
            ch_names: As for ``pick``.
            needed_by: Who wants them, for the message if one is missing.
        """
        if tuple(ch_names) == self.ch_names:
            return np.arange(len(ch_names))
        lacking = set(map(canonical, ch_names)) - set(map(canonical, self.ch_names))
        for channel in self.channels:
            if channel.role != "eeg" and canonical(channel.name) in lacking:
                raise InputError(
                    f"The channels do not fit: {needed_by} needs {channel.name}, which was set "
                    f"aside in {self.name} ({channel.reason}). Do without it, or name all that "
                    f"are to be read with {option('channels')}."
                )
        return match_channels(ch_names, self.ch_names, needed_by=needed_by, source=self.name)

    def chunks(self, n_times: int, *, segment: int = 0) -> Iterator[Chunk]:
        """Every sample and event once, in chunks of at most ``n_times``. Bad spans are NaN."""
        bad = self.marked_bad()
        samples = [event.sample for event in self.events]
        first = 0
        for offset in range(0, self.n_times, n_times):
            block = slice(offset, offset + n_times)
            data, start = _blanked(self.data[:, block], bad[block]), self.start + offset
            last = bisect_left(samples, start + data.shape[1], first)
            yield Chunk(data, start, self.events[first:last], segment)
            first = last


def _blanked(data: NDArray[np.float32], bad: NDArray[np.bool_]) -> NDArray[np.float32]:
    """With NaN at the samples that are ``bad``. It is copied only if there is one."""
    return np.where(bad, np.float32(np.nan), data) if bad.any() else data


def without_bad(recording: Recording, others: Sequence[Recording]) -> Recording:
    """Without the channels that any of the ``others`` has left out as bad."""
    bad = {canonical(c.name) for each in others for c in each.channels if c.reason == MARKED_BAD}
    kept = [name for name in recording.ch_names if canonical(name) not in bad]
    return recording.pick(kept or recording.ch_names)


def check_distinct(recordings: Sequence[Recording]) -> None:
    """Refuse an empty list, and a recording given twice: its trials would count double."""
    if not recordings:
        raise InputError("No recording was given. Name at least one.")
    seen: dict[str, Recording] = {}
    for recording in recordings:
        if recording.digest in seen:
            raise InputError(
                f"{seen[recording.digest].name} and {recording.name} hold the same data, so its "
                "trials would count twice. Give it once."
            )
        seen[recording.digest] = recording


def check_sources(recordings: Sequence[Recording], way_out: str = "which is not perturbed") -> None:
    """Refuse repeated data, and EEG that holds a template, which would pass for normal."""
    check_distinct(recordings)
    if names := [recording.name for recording in recordings if recording.perturbed]:
        raise InputError(
            f"A template was added to {listing(names)}, and decoders, detectors and measures would "
            f"take it for clean EEG. Use the original, {way_out}."
        )


def check_no_copies(recordings: Sequence[Recording]) -> None:
    """Refuse two that share signal: whichever is tested or validated on would have been learned."""
    for number, recording in enumerate(recordings):
        for earlier in recordings[:number]:
            if recording.used_by([earlier.source]):
                raise InputError(
                    f"{recording.name} holds the same signal as {earlier.name}, wholly or in part, "
                    "so a decoder would be scored on what it learned from. Give only one of them."
                )


def pack_recording(recording: Recording) -> bytes:
    """The round trip is exact, so the recording keeps its digest and its identity."""
    facts = {each.name: getattr(recording, each.name) for each in fields(recording)}
    del facts["min_budget_uv"]
    facts["events"] = [(int(sample), label) for sample, label in recording.events]
    facts["bad_spans"] = [(int(first), int(last)) for first, last in recording.bad_spans]
    facts["identity"] = asdict(recording.identity) if recording.identity else None
    return pack("recording", FORMAT_VERSION, {"data": facts.pop("data")}, facts)


def unpack_recording(content: bytes, *, source: str = "The file") -> Recording:
    with unpack(content, "recording", FORMAT_VERSION, source=source) as (tensors, facts):
        facts["data"] = tensors["data"].astype(np.float32, copy=False)
        recording = from_stored(Recording, facts)
        n_channels, n_times = recording.data.shape
        if not (n_times and 0 < n_channels == len(recording.ch_names)):
            raise ValueError("the samples do not match the channels")
        places = [0, recording.start, *(at for at, _ in recording.events), recording.stop - 1]
        if places != sorted(places) or not 0 < recording.sfreq < math.inf:
            raise ValueError("the events or the rate are out of range")
        return recording
