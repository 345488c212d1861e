"""Matching channels by name."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .errors import InputError, listing

_DECORATION = re.compile(r"^eeg[\s_-]+(?=[a-z])|-(ref|le|avg)$|\.+$")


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


def match_rate(wanted: float, offered: float, *, needed_by: str, source: str) -> None:
    """Refuse a sampling rate, in Hz, that differs by more than a file format's rounding."""
    if not math.isclose(wanted, offered, rel_tol=1e-5):
        raise InputError(
            f"The sampling rates do not fit: {needed_by} is for {wanted:g} Hz, but {source} has "
            f"{offered:g} Hz. Use files made at the same rate."
        )
