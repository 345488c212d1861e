"""Matching event labels, which change their spelling on the way through a file format."""

import re
from functools import lru_cache

# BrainVision keeps a text as `Comment/T1` and the code 7 as `Stimulus/S  7`.
_DECORATION = re.compile(r"^comment/|^stimulus/(s ?(?=\d+$))?", re.I)


def plain_label(label: str) -> str:
    """A label without decoration or case. A single letter keeps its case: it may be a key."""
    plain = _DECORATION.sub("", " ".join(label.split()))
    return plain.casefold() if len(plain) > 1 else plain


@lru_cache(maxsize=4096)
def match_label(label: str, wanted: tuple[str, ...]) -> str | None:
    """The one of ``wanted`` that ``label`` spells, if there is exactly one."""
    if label in wanted:
        return label
    alike = [name for name in wanted if plain_label(name) == plain_label(label)]
    return alike[0] if len(alike) == 1 else None
