"""Giving each channel of a file or a stream its role and its unit."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...core import InputError, find_name, listing, option
from ...core.eeg.names import MARKED_BAD, Channel, Role, match_channels, stated_microvolts
from ..options import ReadOptions
from .roles import NAMELESS, Stated, Values, fits, is_signal, matches, role_by_values, role_of
from .vendors import VENDORS, Layout, find_vendor

_LARGE = 80  # Smaller whole numbers may well be microvolts, as PhysioNet's are.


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
        self.all, self.values, self.source = list(stated), values, source
        self.notes: list[str] = []
        self.assumed: list[str] = []
        if by_column := len(options.names) == len(stated) and (is_table or not options.channels):
            self.all = [s._replace(name=n) for s, n in zip(stated, options.names, strict=True)]
        names = [each.name for each in self.all]
        self.vendor = find_vendor(names, title)
        numbered = names == [f"Ch{row + 1}" for row in range(len(names))]
        nameless = not by_column and (numbered or all(matches(NAMELESS, name) for name in names))
        if nameless:
            self._follow_layout()
        self._read_names(nameless)
        self._read_values(told=by_column)
        self._fill_names()
        self._choose_markers(options.markers, others)
        self._set_aside(options)
        if nameless and not (self.assumed or options.names or options.channels):
            self._note_nameless(always=is_table)
        self.eeg = self._choose_eeg(options.channels, () if by_column else options.names)
        self.scales = self._scales(options.unit, unit, is_table)  # microvolts for a value of 1

    def rows(self, role: Role | None) -> list[int]:
        return [row for row, each in enumerate(self.all) if each.role == role]

    def names(self, rows: Sequence[int]) -> list[str]:
        return [self.all[row].name for row in rows]

    def listed(self) -> tuple[Channel, ...]:
        return tuple(Channel(s.name, s.role or "other", s.unit, s.reason) for s in self.all)

    def _set(self, rows: Sequence[int], role: Role, reason: str) -> None:
        for row in rows:
            self.all[row] = self.all[row]._replace(role=role, reason=reason)

    def _follow_layout(self) -> None:
        width = len(self.all)

        def places(layout: Layout) -> list[tuple[int, Role]]:
            return [*enumerate(layout.first), *enumerate(layout.last, width - len(layout.last))]

        for vendor in [self.vendor] if self.vendor.layouts else [v for v in VENDORS if not v.sign]:
            for layout in (each for each in vendor.layouts if width in each.widths):
                if all(fits(role, self.values(row)) for row, role in places(layout)):
                    self.vendor = vendor._replace(sfreq=layout.sfreq)
                    for row, role in places(layout):
                        self._set([row], role, f"{vendor.name}'s layout")
                    self.assumed.append(f"Its columns have no names, and fit {vendor.name}'s.")
                    return
        if self.vendor.layouts:
            raise InputError(
                f"{self.source} has {width} columns, which fit no {self.vendor.name} layout. Give "
                f"{option('names')}. If its decimal mark is a comma, replace that by a point."
            )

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

    def _read_values(self, *, told: bool) -> None:
        """A role that names have given to one channel is not given to another by its values."""
        taken = {each.role for each in self.all} - ({"eeg"} if told else set())
        if self.assumed:  # A layout leaves open only where the clock is.
            taken |= {"eeg", "trigger"}
        doubted = []
        for row in self.rows(None):
            role = role_by_values(self.values(row))
            self._set([row], "other" if role in taken else role, "its values")
            if self.all[row].role == "other" and self.all[row].name and not self.assumed:
                doubted.append(self.all[row].name)
        self._doubted = doubted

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
        for row in self.rows("trigger"):
            if is_signal(self.lines(self.values(row))):
                if typed:
                    way_out = f"Choose other {option('markers')}."
                    raise InputError(f"{names[row]} holds a signal, and no codes. {way_out}")
                self._set([row], "other", "it holds a signal, and no codes")

    def lines(self, values: np.ndarray) -> np.ndarray:
        """A trigger without the amplifier's state, which BioSemi keeps above its 16 lines."""
        if not self.vendor.status_words or values.dtype == object:
            return values
        words = np.nan_to_num(values).astype(np.int64)
        return words & 0xFFFF if abs(words).max() > 0xFFFF or (words < -255).all() else values

    def _set_aside(self, options: ReadOptions) -> None:
        """Spare inputs, and what is in no voltage beside channels that are."""
        eeg = self.rows("eeg")
        spare = [row for row in eeg if matches(self.vendor.spare, self.all[row].name)]
        if len(spare) < len(eeg):
            self._set(spare, "other", f"{self.vendor.name}'s layout")
        unfit = [r for r in eeg if self.all[r].unit and not stated_microvolts(self.all[r].unit)]
        if any(stated_microvolts(self.all[row].unit) for row in eeg):
            self._set(unfit, "other", "its unit")
            self._doubted += self.names(unfit)
        bad = [each.name for each in self.all if each.reason == MARKED_BAD]
        doubted = [name for name in self._doubted if name not in self.markers]
        for names, cause in ((bad, "Marked as bad, and left out"), (doubted, "Not taken for EEG")):
            if names and not options.channels:
                self.notes.append(f"{cause}: {listing(names)}. {option('channels')} reads any.")

    def _note_nameless(self, *, always: bool) -> None:
        places = [row + 1 for row in self.rows("eeg")]
        if always or len(places) < len(self.all):
            taken = f"Of {len(self.all)}, these were taken for EEG: {listing(places)}."
            self.notes.append(f"It names no channels. {taken} See {option('names')}.")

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
                f"or name the EEG with {option('channels')}."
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

    def _scales(self, chosen: float | None, common: str, is_table: bool) -> list[float]:
        for row in self.eeg:
            self.all[row] = self.all[row]._replace(unit=self.all[row].unit or common)
        units = {self.all[row].unit for row in self.eeg if stated_microvolts(self.all[row].unit)}
        bare = [row for row in self.eeg if self.all[row].unit not in units and not chosen]
        unit, self.unitless = f"{chosen!r} uV", []
        if bare and len(units) == 1 and not any(self.all[row].unit for row in bare):
            (unit,), names = units, listing(self.names(bare))
            self.notes.append(f"It gives {names} no unit, so that of the rest, {unit}, is taken.")
        elif bare:
            first = np.array([self.values(row)[:1000] for row in bare], float)
            whole = np.nan_to_num(first).any() and not (first % 1 > 0).any()
            unit, self.unitless = self.vendor.unit if whole and self.vendor.unit else "uV", bare
            self.assumed.append(f"It states no unit of voltage, so its numbers are read as {unit}.")
            if whole and not self.vendor.unit:
                self._doubt_counts(refuse=is_table and bool(np.nanmedian(abs(first)) > _LARGE))
        for row in self.eeg if chosen else bare:
            self.all[row] = self.all[row]._replace(unit=unit)
        return [(stated_microvolts(self.all[r].unit) or 1) * self.all[r].stored for r in self.eeg]

    def _doubt_counts(self, *, refuse: bool) -> None:
        doubt = (
            "holds whole numbers with no unit, which may be an amplifier's counts. Give the "
            f"microvolts in one count with {option('unit')}, or {option('unit', 'uV')}."
        )
        if refuse:
            raise InputError(f"{self.source} {doubt}")
        self.notes.append(f"It {doubt}")
