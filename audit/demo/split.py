"""Which data is learned from, and which is replayed and tested on. The two share no sample."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from ...core import InputError, Recording, listing
from ...core.eeg.names import match_channels, match_rate, same_rate
from ...core.eeg.provenance import Provenance, Span
from ...core.eeg.recording import check_no_copies, check_sources
from ...core.eeg.tags import read_tags
from ...decoder import DecoderSpec, pipeline
from ...streamer import Source
from ..study import learned_from


class Split(NamedTuple):
    """The parts of some recordings, by what a decoder's bench does with them.

    Attributes:
        training: What the decoder was made from. It is crafted on.
        spare: What else is crafted on.
        replayed: What is tested on.
    """

    training: list[Recording]
    spare: list[Recording]
    replayed: list[Recording]


class Part(NamedTuple):
    """Where a part lies in a list of recordings, so that another process can read it again."""

    number: int
    crop: tuple[float, float] | None  # seconds
    resample: float | None  # Hz

    @classmethod
    def of(cls, part: Recording, among: Sequence[Recording], sfreq: float) -> Self:
        """``part`` is a crop, and so a view, of one of them. It is wanted at ``sfreq`` Hz."""
        number = next(
            number for number, each in enumerate(among) if np.may_share_memory(each.data, part.data)
        )
        is_whole = part.n_times == among[number].n_times
        crop = None if is_whole else (part.start / part.sfreq, part.stop / part.sfreq)
        return cls(number, crop, None if same_rate(part.sfreq, sfreq) else sfreq)

    def source(self, among: Sequence[Source]) -> str:
        """As the command line takes it."""
        whole = among[self.number]
        changes = {"crop": self.crop, "resample": self.resample}
        given = {name: value for name, value in changes.items() if value}
        return str(Source(whole.path, whole.options.replace(**given)))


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


def split_for(spec: DecoderSpec, recordings: Sequence[Recording], *, replay: bool = True) -> Split:
    """Craft on what a decoder was made from and replay the rest, as an audit does.

    If it was made from none of them, they are split as ``hold_out`` does it.

    Args:
        spec: The decoder's.
        recordings: In any order.
        replay: Whether anything is replayed. If not, all is crafted on.
    """
    check_sources(recordings, way_out="and upload the template on the page")
    check_no_copies(recordings)
    split = Split([], [], [])
    for each in recordings:
        if not _with_trials(spec, each, [(each.start, each.stop)]):
            raise pipeline.no_trials(spec, each)
        seen, _ = learned_from({"the decoder": spec.trained_on}, each, recordings)
        # What release 0.1.0's files know by its name alone is not tested, but neither trained on.
        is_certain = each.used_by(spec.trained_on, by_name=False)
        (split.training if is_certain else split.spare).extend(_with_trials(spec, each, seen))
    rest = unseen_parts(spec, recordings)
    if not replay:
        return split._replace(spare=split.spare + rest)
    if not rest:
        raise InputError(
            f"No trial is left to replay: all those of {listing(each.name for each in recordings)} "
            "went into the making of the decoder, so its figures would be too good. Add a "
            "recording that played no part in that."
        )
    if split.training or split.spare:
        return split._replace(replayed=rest)
    if len(rest) > 1:
        return Split([], rest[:-1], rest[-1:])
    spare, held_out = hold_out(rest)
    if not all(_with_trials(spec, each, [(each.start, each.stop)]) for each in (*spare, held_out)):
        raise InputError(
            f"{held_out.name} has too few trials to craft on some and replay the others. Add a "
            "recording, at best one that the decoder was made from."
        )
    return Split([], spare, [held_out])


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
    """What lies before, between and after them."""
    starts = [recording.start, *(stop for _, stop in spans)]
    stops = [*(start for start, _ in spans), recording.stop]
    return list(zip(starts, stops, strict=True))


def _with_trials(spec: DecoderSpec, recording: Recording, spans: Iterable[Span]) -> list[Recording]:
    parts = [recording.crop(start, stop) for start, stop in spans if start < stop]
    one_channel = recording.ch_names[:1]  # Only the events count, at the decoder's rate.
    return [
        part
        for part in parts
        if pipeline.whole_trials(spec, part.resampled(spec.sfreq, one_channel))
    ]
