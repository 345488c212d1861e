"""Matching event labels, which change their spelling on the way through a file format."""

import html
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

BREAKS = ("edge", "boundary", "new segment")  # how MNE, EEGLAB and BrainVision mark a join

# BrainVision keeps a text as `Comment/T1` and the code 7 as `Stimulus/S  7`. FIF keeps
# letters beyond Latin-1 as `&#20208;`.
_DECORATION = re.compile(r"^comment/|^stimulus/(s ?(?=\d+$))?", re.I)


def plain_label(label: str) -> str:
    """A label without decoration or case. A single letter keeps its case: it may be a key."""
    plain = _DECORATION.sub("", " ".join(html.unescape(label).split()))
    return plain.casefold() if len(plain) > 1 else plain


@lru_cache(maxsize=4096)
def match_label(label: str, wanted: tuple[str, ...]) -> str | None:
    """The one of ``wanted`` that ``label`` spells, if there is exactly one."""
    if label in wanted:
        return label
    alike = [name for name in wanted if plain_label(name) == plain_label(label)]
    return alike[0] if len(alike) == 1 else None


def marker_labels(values: Sequence[Any], kind: str = "", ch_names: Sequence[str] = ()) -> list[str]:
    """The labels in one sample of an LSL marker stream of this type: its text, or its number."""
    if isinstance(values[0], str):
        return list(filter(None, [",".join(filter(None, values)).strip()]))
    if kind == "annotations":  # mne-lsl's player has a channel for each label.
        return [name for name, value in zip(ch_names, values, strict=True) if value]
    return [f"{float(values[0]) + 0.0:.15g}"]
