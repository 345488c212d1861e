"""Giving each channel of a file or a stream its role and its unit."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...core import InputError, find_name, listing, option
from ...core.eeg.names import (
    MARKED_BAD,
    Channel,
    Role,
    match_channels,
    spell_unit,
    stated_microvolts,
)
from ..options import ReadOptions
from .roles import NAMELESS, Stated, Values, fits, is_signal, matches, role_by_values, role_of
from .vendors import VENDORS, find_vendor

_LARGE = 80  # Smaller whole numbers may well be microvolts, as PhysioNet's are.
_MOST_STRANGERS = 32  # More unknown names are a cap's own, and each would be read twice.
_NO_UNIT = "(n/?a|none|unknown)?"
_UPPER_LINES = 0xFF00


class Channels:
    """A source's channels with their roles, and the user's choices among them.

    Args:
        stated: What the source says of each.
        values: Of all of a file, or of a stream's start. It is asked only where names leave doubt.
        options: The user's.
        source: What messages call it.
        title: Any text that may show its maker.
        unit: The unit that it states for all of its EEG.
        is_table: Whether it is a table or an array, where large whole numbers need a unit.
        others: What else ``options.markers`` may name, such as streams.
    """

    def __init__(
        self,
        stated: Sequence[Stated],
        values: Values,
        options: ReadOptions,
        source: object,
        *,
        title: str = "",
        unit: str = "",
        is_table: bool = False,
        others: Sequence[str] = (),
    ) -> None:
        self.all, self.values, self.source, self._title = list(stated), values, source, title
        self.is_table = is_table
        self.notes: list[str] = []
        self.assumed: list[str] = []
        self._doubted: list[int] = []  # rows that were set aside, and that the user is told of
        by_column = len(options.names) == len(stated) and (is_table or not options.channels)
        names = list(options.names) if by_column else [each.name for each in stated]
        for row, each in enumerate(stated):
            own_unit = "" if matches(_NO_UNIT, each.unit) else each.unit
            self.all[row] = each._replace(name=names[row], unit=own_unit)
        self.vendor = find_vendor(names, title)
        numbered = names == [f"Ch{row + 1}" for row in range(len(names))]
        nameless = not by_column and (numbered or all(matches(NAMELESS, name) for name in names))

        has_layout = nameless and self._follow_layout()
        self._read_names(nameless)
        # A role that a name gives to one channel is not given to another by its values.
        taken = {each.role for each in self.all} - {"eeg" if by_column else None}
        self._read_values(taken | ({"eeg", "trigger"} if has_layout else set()))
        if not (nameless or by_column or options.channels):
            self._doubt_strangers()
        self._fill_names()
        self._choose_markers(options.markers, others)
        self._set_aside()
        if not options.channels:
            self._note(nameless and not (options.names or self.vendor.eeg_name))
        self.eeg = self._choose_eeg(options.channels, () if by_column else options.names)
        self.unitless = self._settle_units(options.unit, unit)

    @property
    def scales(self) -> list[float]:
        """For each EEG channel, the microvolts in a value of 1."""
        chosen = (self.all[row] for row in self.eeg)
        return [(stated_microvolts(each.unit) or 1) * each.stored for each in chosen]

    def rows(self, role: Role | None) -> list[int]:
        return [row for row, each in enumerate(self.all) if each.role == role]

    def names(self, rows: Sequence[int]) -> list[str]:
        return [self.all[row].name for row in rows]

    def listed(self) -> tuple[Channel, ...]:
        return tuple(Channel(s.name, s.role or "other", s.unit, s.reason) for s in self.all)

    def _set(self, rows: Sequence[int], role: Role, reason: str) -> None:
        for row in rows:
            self.all[row] = self.all[row]._replace(role=role, reason=reason)

    def _follow_layout(self) -> bool:
        width = len(self.all)
        for vendor in [self.vendor] if self.vendor.layouts else [v for v in VENDORS if not v.sign]:
            count = vendor.title_count and re.search(vendor.title_count, self._title, re.I)
            for widths, first, last, sfreq in vendor.layouts:
                is_meant = first.count("eeg") == int(count[1]) < width if count else width in widths
                places = [*enumerate(first), *enumerate(last, width - len(last))]
                if is_meant and all(fits(role, self.values(row)) for row, role in places):
                    self.vendor = vendor._replace(sfreq=sfreq)
                    for row, role in places:
                        self._set([row], role, f"{vendor.name}'s layout")
                    self.assumed.append(f"Its columns have no names, and fit {vendor.name}'s.")
                    return True
        if self.vendor.layouts:
            raise InputError(
                f"{self.source} has {width} columns, which fit no {self.vendor.name} layout. Give "
                f"{option('names')}. If its decimal mark is a comma, replace that by a point."
            )
        return False

    def _read_names(self, nameless: bool) -> None:
        for row in self.rows(None):
            name, kind, unit = self.all[row][:3]
            own = [role for pattern, role in self.vendor.roles.items() if matches(pattern, name)]
            if own:
                self._set([row], own[0], f"{self.vendor.name}'s layout")
            elif role := role_of("" if nameless else name, kind):
                self._set([row], role, "its name" if role == role_of(name) else f"its type, {kind}")
            elif stated_microvolts(unit):
                self._set([row], "eeg", "its unit")

    def _read_values(self, taken: set[Role | None]) -> None:
        for row in self.rows(None):
            role = role_by_values(self.values(row))
            if role == "clock" and not (self.is_table or fits(role, self.values(row))):
                role = "eeg"  # A stream has a clock of its own, and an electrode may be settling.
            self._set([row], "other" if role in taken else role, "its values")
            if self.all[row].role == "other" and not matches(NAMELESS, self.all[row].name):
                self._doubted.append(row)

    def _doubt_strangers(self) -> None:
        """Among electrodes, another name may claim EEG's type or unit and be housekeeping."""
        eeg = self.rows("eeg")
        unsure = [row for row in eeg if not self.all[row].reason.startswith("BIDS")]
        strangers = [row for row in unsure if not role_of(self.all[row].name)]
        if len(strangers) in (0, len(eeg)) or len(strangers) > _MOST_STRANGERS:
            return
        for row in strangers:
            role = role_by_values(values := self.values(row))
            if role != "eeg" or not np.ptp(values):
                is_only_trigger = role == "trigger" and not self.rows("trigger")
                self._set([row], "trigger" if is_only_trigger else "other", "its values")
                self._doubted.append(row)
        if kept := self.names([row for row in strangers if self.all[row].role == "eeg"]):
            way_out = f"{option('channels')} chooses."
            self.notes.append(f"Taken for EEG by type or unit alone: {listing(kept)}. {way_out}")

    def _fill_names(self) -> None:
        eeg = self.rows("eeg")
        for row, each in enumerate(self.all):
            name = f"column {row + 1}"
            if each.role == "eeg":
                name = self.vendor.eeg_name.format(eeg.index(row)) or f"Ch{eeg.index(row) + 1}"
            self.all[row] = each._replace(name=each.name or name)

    def _choose_markers(self, typed: Sequence[str], others: Sequence[str]) -> None:
        names = self.names(range(len(self.all)))
        known = dict.fromkeys([*names, *others])
        self.markers = [find_name("source of markers", name, known) for name in typed]
        if twins := [name for name in self.markers if names.count(name) > 1]:
            raise InputError(
                f"{self.source} has several columns called {twins[0]}. Use {option('names')}."
            )
        if typed:
            self._set(self.rows("trigger"), "other", "other markers were chosen")
            self._set([names.index(n) for n in self.markers if n in names], "trigger", "chosen")
        self.unwired: dict[int, int] = {}  # for each status word, its upper 8 lines at rest
        for row in self.rows("trigger"):
            values, sign = self.values(row), self.vendor.status_word
            words = np.nan_to_num(values).astype(np.int64)
            is_high = (abs(words) > 0xFFFF) | (words & _UPPER_LINES == _UPPER_LINES)
            if sign and (matches(sign, names[row]) or matches(sign, self._title) or is_high.all()):
                self.unwired[row] = int(np.bincount(words & _UPPER_LINES).argmax())
            if is_signal(self.codes(row, values)):
                cause = f"{names[row]} holds a signal, and no codes"
                if typed:
                    raise InputError(f"{cause}. Choose other {option('markers')}.")
                self._set([row], "other", "it holds a signal, and no codes")
                self.notes.append(f"{cause}, so it gives no events.")

    def codes(self, row: int, values: np.ndarray) -> np.ndarray:
        """A trigger's values, less any state of the amplifier and any lines that are not wired."""
        if row not in self.unwired or values.dtype == object:
            return values
        lines = np.nan_to_num(values).astype(np.int64) & 0xFFFF
        return np.where(lines & _UPPER_LINES == self.unwired[row], lines & 0xFF, lines)

    def _set_aside(self) -> None:
        """Spare inputs, and what is in no voltage beside channels that are."""
        eeg = self.rows("eeg")
        spare = [row for row in eeg if matches(self.vendor.spare, self.all[row].name)]
        if len(spare) < len(eeg):
            self._set(spare, "other", f"{self.vendor.name}'s layout")
        if any(stated_microvolts(self.all[row].unit) for row in eeg):
            unfit = [r for r in eeg if self.all[r].unit and not stated_microvolts(self.all[r].unit)]
            self._set(unfit, "other", "its unit")
            self._doubted += unfit

    def _note(self, nameless: bool) -> None:
        bad = [each.name for each in self.all if each.reason == MARKED_BAD]
        doubted = [name for name in self.names(self._doubted) if name not in self.markers]
        places = [row + 1 for row in self.rows("eeg")]
        if nameless and (self.is_table or len(places) < len(self.all)):
            taken = f"Of {len(self.all)}, these were taken for EEG: {listing(places)}."
            self.notes.append(f"It names no channels. {taken} See {option('names')}.")
        for names, cause in ((bad, "Marked as bad, and left out"), (doubted, "Not taken for EEG")):
            if names:
                self.notes.append(f"{cause}: {listing(names)}. {option('channels')} reads any.")

    def _choose_eeg(self, wanted: Sequence[str], given: Sequence[str]) -> dict[int, str]:
        """The rows to read, each with the name that the user or else the source gives it."""
        names, source, rows = self.names(range(len(self.all))), self.source, self.rows("eeg")
        if wanted:
            self._set(rows, "other", "other channels were chosen")
            sides = {"needed_by": option("channels"), "source": str(source)}
            rows = match_channels(wanted, names, **sides).tolist()
            self._set(rows, "eeg", "chosen")
        if not rows or set(given) == {"-"}:
            raise InputError(
                f"{source} holds no EEG: its channels are {listing(names)}. Choose another file, "
                f"or name the EEG with {option('channels')}. {' '.join(self.notes)}".strip()
            )
        own = self.names(rows)
        if given and len(given) != len(own):
            raise InputError(
                f"{option('names')} gives {len(given)} names, and {source} has {len(own)} EEG "
                f"channels: {listing(own)}. Give one for each, or - to drop some."
            )
        kept = {row: name for row, name in zip(rows, given or own, strict=True) if name != "-"}
        self._set([row for row in rows if row not in kept], "other", "dropped")
        if twins := [name for name, count in Counter(kept.values()).items() if count > 1]:
            raise InputError(
                f"{source} has several channels called {listing(twins)}. Use {option('names')}."
            )
        return kept

    def _settle_units(self, chosen: float | None, common: str) -> list[int]:
        """Give each EEG channel a unit of voltage. The result is the rows where it is assumed."""
        given = spell_unit(chosen) if chosen else ""
        units = {row: given or self.all[row].unit or common for row in self.eeg}
        known = {unit for unit in units.values() if stated_microvolts(unit)}
        bare = [row for row, unit in units.items() if unit not in known]
        if bare and len(known) == 1 and not any(units[row] for row in bare):
            unit, names = known.pop(), listing(self.names(bare))
            self.notes.append(f"It gives {names} no unit, so that of the rest, {unit}, is taken.")
            units, bare = dict.fromkeys(units, unit), []
        elif bare:
            unit = self._assume_unit(np.array([self.values(r)[:1000] for r in bare]))
            units |= dict.fromkeys(bare, unit)
        for row, unit in units.items():
            self.all[row] = self.all[row]._replace(unit=unit)
        return bare

    def _assume_unit(self, start: np.ndarray) -> str:
        whole = np.nan_to_num(start).any() and not (start % 1 > 0).any()
        if whole and not self.vendor.unit:
            doubt = (
                "holds whole numbers with no unit, which may be an amplifier's counts. Give the "
                f"microvolts in one count with {option('unit')}, or {option('unit', 'uV')}."
            )
            if self.is_table and np.nanmedian(abs(start)) > _LARGE:
                raise InputError(f"{self.source} {doubt}")
            self.notes.append(f"It {doubt}")
        unit = self.vendor.unit if whole and self.vendor.unit else "uV"
        self.assumed.append(f"It states no unit of voltage, so its numbers are read as {unit}.")
        return unit
