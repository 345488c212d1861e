"""The labels of a speller's events: tags with ``/`` between them, as in MNE, in any order.

``target/row4`` is a flash of the fourth row that held the character meant. ``nontarget/item/A`` is
a flash of one key, and ``items/AGM5`` one of any group. ``char/W`` begins a character.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

TARGET, NONTARGET = "target", "nontarget"

_CLASS = re.compile(r"(non[\s_-]?)?target", re.I)
_NUMBERED = re.compile(r"(row|col|code|group)(?:umn)?[\s_=:-]?(\d{1,6})", re.I)
_NAMED = re.compile(r"(items?|char(?:acter)?|letter)(?:[=:](.+))?", re.I)


class Tags(NamedTuple):
    """What one label says.

    Attributes:
        kind: `target` or `nontarget`, or "" if it does not say.
        groups: What flashed, such as ``row4``, ``items/AGM5`` or the unexplained ``code7``.
        meant: The character that the person meant, "" for a bare ``char``, or None.
    """

    kind: str = ""
    groups: tuple[str, ...] = ()
    meant: str | None = None

    def label(self) -> str:
        """The usual spelling."""
        meant = None if self.meant is None else f"char/{self.meant}".rstrip("/")
        return "/".join(filter(None, [self.kind, *self.groups, meant]))


@lru_cache(maxsize=4096)
def read_tags(label: str) -> Tags:
    """Tags of any other kind are passed over."""
    kind, groups, meant = "", [], None
    parts = (part.strip() for part in label.split("/"))
    for part in parts:
        if found := _CLASS.fullmatch(part):
            kind = NONTARGET if found[1] else TARGET
        elif found := _NUMBERED.fullmatch(part):
            groups.append(f"{found[1].casefold()}{int(found[2])}")
        elif found := _NAMED.fullmatch(part):
            keys = found[2] or next(parts, "")
            if not found[1].casefold().startswith("item"):
                meant = keys
            elif keys:
                groups.append(f"items/{''.join(sorted(keys))}")
    return Tags(kind, tuple(sorted(groups)), meant)


def split_events(events: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """From the user's events: the class of each kind of flash, and the tags of any other label."""
    classes, codes = {NONTARGET: NONTARGET, TARGET: TARGET}, {}
    for label, name in events.items():
        if (tags := read_tags(label)).kind and not tags.groups:
            classes[tags.kind] = name
        else:
            codes[label] = name
    return classes, codes
