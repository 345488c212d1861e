"""Channels, event labels and units, which each file format and stream spells its own way."""

import html
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, listing, option
from .event_text import IsLabel, likely_meant, split_items
from .tags import Tags, read_tags

# R turns the signs in a name into dots, and MATLAB into underscores.
_CHANNEL_DECORATION = re.compile(
    r"^(eeg[\s.:_-]*|raw[\s._-]+)(?=[a-z])|[\s._-]+(ref|le|avg)$|[._]+$"
)

Role = Literal["eeg", "trigger", "counter", "clock", "validity", "other"]
MARKED_BAD = "it is marked as bad"


class Channel(NamedTuple):
    """One of a source's channels, whether it was read or set aside.

    Attributes:
        name: As the source spells it.
        role: `eeg`, `trigger`, `counter`, `clock`, `validity` or `other`. Only EEG is read.
        unit: That of its stored numbers, or "" if it has none.
        reason: What decided its role, such as `its name`.
    """

    name: str
    role: Role
    unit: str
    reason: str


def canonical(name: str) -> str:
    """A channel's name without case or decoration: ``Fc5.`` and ``EEG FC5-Ref`` give ``fc5``."""
    return _CHANNEL_DECORATION.sub("", name.strip().casefold())


def match_channels(
    wanted: Sequence[str], offered: Sequence[str], *, needed_by: str, source: str
) -> NDArray[np.intp]:
    """The row of ``offered`` that holds each wanted channel, shape (len(wanted),).

    ``needed_by`` and ``source`` name the two sides in the error for a missing channel.
    """
    exact = {name: row for row, name in enumerate(offered)}
    loose: dict[str, list[int]] = {}
    for row, name in enumerate(offered):
        loose.setdefault(canonical(name), []).append(row)

    rows, missing = [], []
    for name in wanted:
        candidates = [exact[name]] if name in exact else loose.get(canonical(name), [])
        if len(candidates) > 1:
            twins = listing(offered[row] for row in candidates)
            raise InputError(f"Channel {name!r} could be any of {twins} in {source}. Rename one.")
        if not candidates:
            missing.append(name)
        rows += candidates
    if missing:
        raise InputError(
            f"The channels do not fit: {needed_by} needs {listing(missing)}, which {source} lacks "
            f"(it has {listing(offered)}). Use files made for the same channels."
        )
    if len(set(rows)) < len(rows):
        raise InputError(f"Two channels of {needed_by} match the same channel of {source}.")
    return np.array(rows, dtype=np.intp)


def same_rate(first: float, second: float) -> bool:
    """Whether two sampling rates differ by no more than a file format's rounding."""
    return math.isclose(first, second, rel_tol=1e-5)


def match_rate(
    wanted: float, offered: float, *, needed_by: str, source: str, or_use: str = ""
) -> None:
    """Refuse a sampling rate, in Hz, that is not the wanted one.

    A live stream cannot be resampled, so it needs ``or_use``, such as "a decoder".
    """
    if not same_rate(wanted, offered):
        resample = option("resample", int(wanted) if wanted % 1 == 0 else wanted)
        way_out = f"use {or_use} for {offered:g} Hz" if or_use else f"read a file with {resample}"
        raise InputError(
            f"The sampling rates do not fit: {needed_by} is for {wanted:g} Hz, but {source} has "
            f"{offered:g} Hz. Record at {wanted:g} Hz, or {way_out}."
        )


def check_rate_holds(top: float, wanted: float, offered: float, *, source: str) -> None:
    """Refuse a rate that, unlike a decoder's ``wanted`` one, cannot hold its band's ``top``."""
    if offered < 2 * top < wanted:
        raise InputError(
            f"{source} has {offered:g} Hz, too little for a decoder that uses frequencies "
            f"up to {top:g} Hz. Record at {2 * top:g} Hz or more."
        )


BREAKS = ("edge", "boundary", "new segment", "32766")  # a join in MNE, EEGLAB, BrainVision, GDF

# BrainVision keeps a text as `Comment/T1` and the code 7 as `Stimulus/S  7`. FIF keeps
# letters beyond Latin-1 as `&#20208;`.
_LABEL_DECORATION = re.compile(r"^comment/|^stimulus/(s ?(?=\d+$))?", re.I)


def plain_label(label: str) -> str:
    """A label without decoration or case. A single letter keeps its case: it may be a key."""
    plain = _LABEL_DECORATION.sub("", " ".join(html.unescape(label).split()))
    return plain.casefold() if len(plain) > 1 else plain


@lru_cache(maxsize=4096)
def match_label(label: str, wanted: tuple[str, ...]) -> str | None:
    """The one of ``wanted`` that ``label`` spells, if there is exactly one.

    A speller's tags may stand in any order, and failing all else ``target/row4`` is a ``target``.
    """
    if label in wanted:
        return label
    alike = [name for name in wanted if plain_label(name) == plain_label(label)]
    tags = read_tags(label)
    if not alike and (tags.groups or tags.meant is not None):
        alike = [name for name in wanted if read_tags(name) == tags]
    if not alike and tags.groups and tags.kind:
        alike = [name for name in wanted if read_tags(name) == Tags(tags.kind)]
    return alike[0] if len(alike) == 1 else None


def parse_events(
    typed: str | Iterable[str | tuple[str, str]], labels: Sequence[str] = ()
) -> dict[str, str]:
    """The class of each label: ``T1=fists,T2`` gives ``{"T1": "fists", "T2": "T2"}``.

    It also takes a list of such items, or of pairs. `Feet` and `feet` are one class. A label with
    a comma or an equals sign stands in double quotes, unless it is one of the known ``labels``.
    """
    parts, comma = ([typed], ",") if isinstance(typed, str) else (list(typed), "")
    known = set(map(plain_label, labels))

    def is_label(text: str) -> bool:
        return plain_label(text) in known

    def read(is_label: IsLabel | None) -> Iterator[tuple[str, str]]:
        for part in parts:
            yield from split_items(part, is_label, comma) if isinstance(part, str) else [part]

    items = list(read(None))
    if not all(is_label(label) for label, _ in items):  # So 1,2 are two labels, if both are known.
        items = list(read(is_label))
    events: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for label, name in items:
        if not (label and name):
            item = f"{label}={name}"
            raise InputError(
                f"Cannot read {item!r} in {option('events')}. Write LABEL=class or LABEL."
            )
        # As in labels, a single letter keeps its case.
        name = spellings.setdefault(name.casefold() if len(name) > 1 else name, name)
        if events.setdefault(label, name) != name:
            way_out = "Keep one."
            line = ",".join(part for part in parts if isinstance(part, str))
            if line and not is_label(label):
                meant = option("events", likely_meant(line))
                way_out += f" If the labels hold commas or equals signs, write {meant}"
            raise InputError(f"{option('events')} gives {label!r} two classes. {way_out}")
    return events


UNIX_S = 1e9  # a time in seconds that is larger is a date
_PREFIXES = {"": 1e6, "m": 1e3, "milli": 1e3, "u": 1.0, "μ": 1.0, "micro": 1.0}
_PREFIXES |= {"n": 1e-3, "nano": 1e-3}
_VOLTS = re.compile(rf"({'|'.join(_PREFIXES)})[\s_-]?v(?:olts?)?")
_SECONDS = re.compile(rf"({'|'.join(_PREFIXES)})s(?:ecs?|econds?)?")


def microvolts(unit: str) -> float | None:
    """The microvolts in one ``unit``, such as ``mV``. None if it is no voltage."""
    found = _VOLTS.fullmatch(unit.strip().casefold())
    return _PREFIXES[found[1]] if found else None


def seconds(unit: str) -> float | None:
    """The seconds in one ``unit``, such as ``ms``. None if it is no time."""
    found = _SECONDS.fullmatch(unit.strip().casefold())
    return _PREFIXES[found[1]] / 1e6 if found else None


def stated_microvolts(unit: str) -> float | None:
    """The same for a step such as ``0.1 uV``, and for mne-lsl's power of ten of volts."""
    if step := re.fullmatch(r"(\d[\d.]*(e[-+]\d+)?) uV", unit):
        return float(step[1])
    return 10.0 ** (int(unit) + 6) if unit in ("0", "-3", "-6", "-9") else microvolts(unit)


def spell_unit(scale: float) -> str:
    """The unit that holds ``scale`` microvolts, as :func:`stated_microvolts` reads it."""
    named = {microvolts(unit): unit for unit in ("V", "mV", "uV", "nV")}
    return named.get(scale, f"{scale!r} uV")


def parse_unit(unit: str | float) -> float:
    """What the user says that one stored number is: a unit, or so many microvolts."""
    try:
        scale = microvolts(str(unit)) or float(unit)
    except ValueError:
        scale = math.nan
    if not 0 < scale < math.inf:
        raise InputError(
            f"Cannot read the unit {unit!r}. Give V, mV, uV, nV, or the microvolts in one step of "
            "the amplifier's converter."
        )
    return scale
