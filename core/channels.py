"""Matching channels by name."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, listing

# R turns the signs in a name into dots, and MATLAB into underscores.
_DECORATION = re.compile(r"^(eeg[\s.:_-]*|raw[\s._-]+)(?=[a-z])|[\s._-]+(ref|le|avg)$|[._]+$")

# Most formats store no channel types, so a channel's name must tell.
TRIGGER = re.compile(r"(dig\W*d?)?(trig(ger)?|status|stim?|markers?|events?)[\W_]*\d*", re.I)
OTHER_SENSOR = re.compile(
    r".*e[ckom]g|resp|gsr|eda|temp(?!oral)|erg|plet|ppg|s[ap]o2|acc|gyr|misc", re.I
)


def stream_channel_is_eeg(label: str, kind: str) -> bool:
    """By the label and the type that an LSL stream gives a channel. Either may be empty."""
    other = OTHER_SENSOR.match(label) or TRIGGER.fullmatch(label) or "aux" in label.casefold()
    return kind.casefold() in ("", "eeg", "exg", "signal", "unknown") and not other


def canonical(name: str) -> str:
    """A channel's name without case or decoration: ``Fc5.`` and ``EEG FC5-Ref`` give ``fc5``."""
    return _DECORATION.sub("", name.strip().casefold())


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


def match_rate(wanted: float, offered: float, *, needed_by: str, source: str) -> None:
    """Refuse a sampling rate, in Hz, that is not the wanted one."""
    if not same_rate(wanted, offered):
        raise InputError(
            f"The sampling rates do not fit: {needed_by} is for {wanted:g} Hz, but {source} has "
            f"{offered:g} Hz. Record at {wanted:g} Hz, or read a file with --resample {wanted:g}."
        )
