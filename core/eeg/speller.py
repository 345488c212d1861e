"""A P300 speller: its keys, which of them each flash lights, and where a character begins."""

import html
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, product
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BeforeValidator, Field

from ..errors import InputError, listing, option
from ..settings import Settings
from ..text import is_visible, name_character
from .names import match_label
from .recording import Event, Recording
from .tags import NONTARGET, TARGET, Tags, read_tags

STANDARD_LAYOUT = ("ABCDEF", "GHIJKL", "MNOPQR", "STUVWX", "YZ1234", "56789_")
MAX_KEYS = 255
MAX_GROUPS = 1024  # different ones, beyond which they count as random
MAX_TEXT = 1000
_ALIKE = 1.25  # times a break within a character: no sign that it has ended


def _rows(layout: Any) -> tuple[str, ...]:
    """Rows may be typed with spaces between them, or else with commas, slashes or bars."""
    if isinstance(layout, str):
        typed = layout.split()
        if len(typed) == 1 and (signs := [sign for sign in "/|;," if layout.count(sign) > 1]):
            typed = typed[0].split(signs[0])
        elif len(typed) > 2 and all(row.endswith(",") for row in typed[:-1]):
            typed = [row.removesuffix(",") for row in typed]
        layout = typed
    if not isinstance(layout, Iterable):
        raise ValueError("Give the rows of keys, such as 'ABC DEF GHI'.")
    rows = tuple("".join(map(str, row)) if isinstance(row, list) else str(row) for row in layout)
    keys = "".join(rows)
    if twice := [key for key, count in Counter(keys).items() if count > 1]:
        raise ValueError(f"It has {listing(twice)} twice. Each key is one character of its own.")
    if not all(rows) or not 2 <= len(keys) <= MAX_KEYS:
        raise ValueError(f"Give 2 to {MAX_KEYS} keys in rows, such as 'ABC DEF GHI'.")
    if " " in keys or "/" in keys:
        raise ValueError("No key can be a space or a slash. Write _ for the space.")
    if unseen := [name_character(key) for key in keys if not is_visible(key)]:
        raise ValueError(f"Each key is one character that can be seen. Remove {listing(unseen)}.")
    return rows


_Label = Annotated[str, Field(min_length=1, max_length=2 * MAX_KEYS)]
_Seconds = Annotated[float, Field(ge=0, le=86_400)]


class Speller(Settings):
    """A speller's screen and timing. ``train`` measures all but the layout and the codes.

    Attributes:
        layout: The rows of keys, each key one character.
        codes: Pairs of a label or a tag that says nothing by itself, and the tags that it stands
            for, such as ``("101", "target/row1")``.
        groups: The groups of keys that flash, as tags. There are none if they are random.
        n_groups: The flashes of one repetition.
        repetitions: How many there usually are for one character.
        interval_s: From one flash to the next.
        pause_s: From a character's last flash to the next one's first.
        gap_s: After this long with no flash, a new character begins. With None, only a ``char``
            marker begins one.
    """

    layout: Annotated[tuple[str, ...], BeforeValidator(_rows)] = STANDARD_LAYOUT
    codes: tuple[tuple[_Label, _Label], ...] = Field(default=(), max_length=4 * MAX_GROUPS)
    groups: tuple[_Label, ...] = Field(default=(), max_length=MAX_GROUPS)
    n_groups: int = Field(default=12, ge=1, le=10_000)
    repetitions: int = Field(default=15, ge=1, le=10_000)
    interval_s: _Seconds = 0.175
    pause_s: _Seconds = 2.5
    gap_s: _Seconds | None = 1.0

    @property
    def keys(self) -> str:
        """All of them, row by row."""
        return "".join(self.layout)

    @property
    def n_flashes(self) -> int:
        """Of a usual character."""
        return self.n_groups * self.repetitions

    def key(self, typed: str) -> str | None:
        """The key for a character, in either letter case. A space is ``_``."""
        spellings = (typed, typed.upper(), typed.lower(), typed.replace(" ", "_"))
        return next((each for each in spellings if len(each) == 1 and each in self.keys), None)

    def text(self, typed: str) -> str:
        """``typed`` in this speller's keys, if it can be spelled."""
        if not 0 < len(typed) <= MAX_TEXT:
            raise InputError(f"{option('spell')} takes 1 to {MAX_TEXT} characters.")
        if missing := dict.fromkeys(repr(each) for each in typed if not self.key(each)):
            raise InputError(
                f"The speller has no key for {listing(missing)}. Its keys are "
                f"{' '.join(self.layout)}."
            )
        return "".join(str(self.key(each)) for each in typed)

    def with_codes(self, codes: Mapping[str, str]) -> "Speller":
        """The same speller, which also knows the tags that these labels stand for."""
        return self.replace(codes=tuple({**dict(self.codes), **codes}.items()))

    def tags(self, label: str) -> Tags:
        """What a label says, with the ``codes`` put in."""
        return _tags(self.codes, label)

    def lit(self, groups: tuple[str, ...]) -> str:
        """The keys that flash, or none if the layout lacks any. A row and a column name one."""
        return _lit(self, groups)

    def mask(self, flashes: Iterable["Flash"]) -> NDArray[np.bool_]:
        """Which keys each flash lights, shape (n_flashes, n_keys)."""
        lit = [flash.keys for flash in flashes]
        keys = self.keys
        rows = {group: [key in group for key in keys] for group in set(lit)}
        return np.array([rows[group] for group in lit], bool).reshape(len(lit), len(keys))

    def flashes(self, recording: Recording) -> list["Flash"]:
        """Every flash of a recording, in order."""
        return list(_flashes(self, tuple(recording.events), recording.sfreq, recording.start))

    def check_labels(self, labels: Iterable[str], source: str) -> None:
        """Refuse events that hold no flash, or one that the layout has no place for."""
        found = {label: self.tags(label) for label in labels}
        if not any(tags.groups for tags in found.values()):
            raise InputError(
                f"The events of {source} do not say what flashed: they are {listing(found)}. A "
                "speller needs tags such as target/row4, nontarget/col2 or nontarget/item/A, in "
                "its labels or in an event table. Or train with what each label stands for, as in "
                f"{option('events', {'1': 'nontarget/row1', '101': 'target/row1'})}. Flashes with "
                f"no codes are for {option('paradigm', 'p300')}."
            )
        for label, tags in found.items():
            if not tags.groups or self.lit(tags.groups):
                continue
            if codes := [each for each in tags.groups if each.startswith(("code", "group"))]:
                raise InputError(
                    f"It is not known which keys {codes[0]} lights in {source}. Train with what "
                    f"each code stands for, as in {option('events', {codes[0]: 'row1'})}."
                )
            raise InputError(
                f"The flash {label!r} of {source} lies outside the layout {' '.join(self.layout)}, "
                f"whose rows and columns count from 1. Train with its {option('layout')}."
            )

    def labels(self) -> tuple[str, ...]:
        """Every label that a stream of it can carry."""
        if not self.groups:
            raise InputError(
                "This speller's groups of keys are random, and another program's stream can carry "
                "only a fixed set of them. Record it, and replay the recording."
            )
        groups = [*self.groups, *(code for code, _ in self.codes if read_tags(code).groups)]
        flashes = [
            Tags(kind, read_tags(group).groups).label()
            for kind, group in product((TARGET, NONTARGET, ""), groups)
        ]
        keys = dict.fromkeys(self.keys + self.keys.swapcase())
        markers = ["char", *(f"char/{key}" for key in keys)]
        return tuple(dict.fromkeys([*(code for code, _ in self.codes), *flashes, *markers]))


@lru_cache(maxsize=8)  # An evaluation asks once for each of the attacker's texts.
def _flashes(
    speller: Speller, events: tuple[Event, ...], sfreq: float, start: int
) -> list["Flash"]:
    return FlashReader(speller, sfreq, start).push(events)


@lru_cache(maxsize=4096)
def _tags(codes: tuple[tuple[str, str], ...], label: str) -> Tags:
    own, meanings = read_tags(html.unescape(label)), dict(codes)
    for spelling in (label, *own.groups):
        if code := match_label(spelling, tuple(meanings)):
            given = read_tags(meanings[code])
            meant = own.meant if given.meant is None else given.meant
            return Tags(given.kind or own.kind, given.groups or own.groups, meant)
    return own


@lru_cache(maxsize=4096)
def _lit(speller: Speller, groups: tuple[str, ...]) -> str:
    layout = speller.layout
    lines = {f"row{n + 1}": row for n, row in enumerate(layout)}
    for n in range(max(map(len, layout))):
        lines[f"col{n + 1}"] = "".join(row[n : n + 1] for row in layout)
    found: dict[str, set[str | None]] = {"row": set(), "col": set(), "items": set()}
    for group in groups:
        if group in lines:
            found[group[:3]].update(lines[group])
        elif group.startswith("items/"):
            found["items"].update(map(speller.key, group.removeprefix("items/")))
        else:
            return ""
    rows, columns, items = found.values()
    lit = items | (rows & columns if rows and columns else rows | columns)
    return "" if None in lit else "".join(key for key in speller.keys if key in lit)


@dataclass(frozen=True)
class Flash:
    """One flash, and its place in its character.

    Attributes:
        sample: Its position in the source recording.
        keys: Those that it lights. There are none if the layout has no place for it.
        kind: `target` or `nontarget`, or "" if nothing says what the person meant.
        start: The position of its character's first flash.
        number: How many flashes of that character came before it.
        meant: The character, if a marker says so. It may lie outside the layout.
        from_start: Whether the character is known to have begun at ``start``, and not earlier.
    """

    sample: int
    keys: str
    kind: str
    start: int
    number: int
    meant: str | None
    from_start: bool


class FlashReader:
    """Reads the events of one unbroken stream. It looks at none before its time.

    Args:
        speller: Whose events they are.
        sfreq: The rate of their positions, in Hz.
        start: The position from which it is given every event.
    """

    def __init__(self, speller: Speller, sfreq: float, start: int) -> None:
        self._speller, self._start = speller, start
        self._gap = np.inf if speller.gap_s is None else speller.gap_s * sfreq
        self._last: Flash | None = None
        self._marker: str | None = None  # of a character that has had no flash yet
        self._is_marked = False  # whether a marker began the present character
        self._longest = 0  # the longest gap within the present character

    def push(self, events: Iterable[Event]) -> list[Flash]:
        """The flashes among the next events. Labels that share a sample describe one flash."""
        flashes = []
        for sample, tags in flash_tags(self._speller, events):
            if tags.groups:
                self._last = self._flash(sample, tags)
                flashes.append(self._last)
            else:
                self._marker = tags.meant
        return flashes

    def _flash(self, sample: int, tags: Tags) -> Flash:
        speller, last, marker = self._speller, self._last, self._marker
        named = tags.meant or marker
        meant = (speller.key(named) or named) if named else None
        gap = sample - (last.sample if last else self._start)
        has_paused = gap >= self._gap
        if last and self._is_marked and has_paused:
            # Its next marker may be lost. But until it is usually long, this is a break within it.
            has_paused = last.number + 1 >= speller.n_flashes and gap > _ALIKE * self._longest
        is_another = bool(last and meant and meant != last.meant)
        begins = marker is not None or has_paused or is_another
        if begins or not last:
            start, number, from_start = sample, 0, begins
            self._marker, self._is_marked, self._longest = None, marker is not None, 0
        else:
            start, number, from_start = last.start, last.number + 1, last.from_start
            meant, self._longest = last.meant, max(self._longest, gap)
        keys, kind = speller.lit(tags.groups), tags.kind
        if meant and not kind and speller.key(meant):
            kind = TARGET if meant in keys else NONTARGET
        return Flash(int(sample), keys, kind, int(start), number, meant, from_start)


def flash_tags(speller: Speller, events: Iterable[Event]) -> Iterator[tuple[int, Tags]]:
    """Each marker and each flash, with the tags of all the labels at its sample."""
    for sample, together in groupby(events, key=lambda event: event.sample):
        flash = Tags()
        for tags in (speller.tags(event.label) for event in together):
            if tags.groups or tags.meant is None:
                groups = flash.groups + tags.groups
                flash = Tags(tags.kind or flash.kind, groups, tags.meant or flash.meant)
            else:
                yield sample, tags
        if flash.groups:
            yield sample, flash


class AttackerText:
    """Says which key the attacker wants at each flash: the next of a text for each character.

    The text repeats. A character that was under way when it began uses up none of it.

    Attributes:
        position: In the text, of the present character.
    """

    def __init__(self, speller: Speller, text: str) -> None:
        self._speller, self._text = speller, text
        self._last: Flash | None = None
        self.position = 0

    def key_at(self, flash: Flash) -> str:
        """Call it with every flash, in order."""
        last, self._last = self._last, flash
        was_whole = last and (last.from_start or last.number + 1 >= self._speller.n_flashes)
        if was_whole and flash.number == 0:
            self.position = (self.position + 1) % len(self._text)
        return self._text[self.position]
