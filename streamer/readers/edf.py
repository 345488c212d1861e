"""EDF and BDF. MNE shortens a cut-off file and goes on, and takes an unknown unit for volts."""

from functools import cache
from pathlib import Path

import numpy as np

from ...core import InputError, listing, option
from ..channels.assigning import Channels
from ..channels.roles import Stated
from ..options import ReadOptions
from .base import Signal, cut_off
from .mne_formats import from_raw, open_raw
from .sources import with_channel_table

# The units that MNE converts, and the stored numbers in one of its volts.
_CONVERTED = {b"uV": 1e6, b"\xb5V": 1e6, b"\x83\xcaV": 1e6, b"mV": 1e3}
_MICRO = (b"\xce\xbc", b"\xc2\xb5", b"\x83\xca")  # in UTF-8, twice, and in Shift JIS


def _text(field: bytes) -> str:
    for micro in _MICRO:
        field = field.replace(micro, b"u")
    return field.decode("latin-1").partition("\0")[0].strip()


class _File:
    """The header of a file that holds all its records, with no pause between them."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            fixed = file.read(256)
            self._n_signals = int(_text(fixed[252:256]))
            self._described = file.read(256 * self._n_signals)
        self._path, self._header_bytes = path, int(_text(fixed[184:192]))
        suffix, self._width = (".bdf", 3) if fixed[0] == 0xFF else (".edf", 2)
        if suffix != path.suffix.lower():
            raise InputError(f"{path} is in another format than its name says. End it in {suffix}.")
        self.lengths = [int(_text(field)) for field in self.fields(216)]  # samples in a record
        labels = map(_text, self.fields(0, 16))
        is_text = [label[1:] == "DF Annotations" for label in labels]
        self.signals = [number for number, skipped in enumerate(is_text) if not skipped]

        n_promised = int(_text(fixed[236:244]))  # -1 when the recorder never filled it in
        record_s, n_bytes = float(_text(fixed[244:252])), path.stat().st_size - self._header_bytes
        self._n_records, rest = divmod(max(n_bytes, 0), self._width * sum(self.lengths))
        if self._n_records < n_promised:
            held, promised = self._n_records * record_s, n_promised * record_s
            raise cut_off(path, f"it holds {held:g} s of the {promised:g} s in its header")
        if rest and n_promised < 1:
            raise cut_off(path, "it ends in the middle of a record")
        if fixed[195:197] == b"+D" and any(is_text) and self._n_records:
            # It may have pauses. Each record's annotations open with the time at which it starts.
            starts = [float(each.partition(b"\x14")[0]) for each in self._read(is_text.index(True))]
            if (paused_s := starts[-1] - starts[0] - (len(starts) - 1) * record_s) > 1e-3:
                raise InputError(
                    f"{path} has {paused_s:g} s of pauses, which would put its events on the wrong "
                    "samples. Export each continuous segment as a file of its own."
                )

    def fields(self, offset: int, width: int = 8) -> list[bytes]:
        starts = range(offset * self._n_signals, (offset + width) * self._n_signals, width)
        return [self._described[start : start + width].strip() for start in starts]

    def _read(self, signal: int) -> list[bytes]:
        """Its bytes in each record."""
        first, step, parts = sum(self.lengths[:signal]), sum(self.lengths), []
        with self._path.open("rb", buffering=0) as file:
            for record in range(self._n_records):
                file.seek(self._header_bytes + self._width * (first + record * step))
                parts.append(file.read(self._width * self.lengths[signal]))
        return parts

    def codes(self, signal: int) -> np.ndarray:
        """Its values if they are whole numbers, or else the integers that it stores."""
        parts = np.frombuffer(b"".join(self._read(signal)), np.uint8).reshape(-1, self._width)
        spare = 4 - self._width
        digital = np.pad(parts, [(0, 0), (spare, 0)]).view("<i4").ravel() >> 8 * spare
        limits = (_text(self.fields(offset)[signal]) for offset in (104, 112, 120, 128))
        low, high, lowest, highest = (float(each.replace(",", ".")) for each in limits)
        step = (high - low) / ((highest - lowest) or 1)
        levels, index = np.unique(digital, return_inverse=True)
        values = low + (levels - lowest) * step
        whole = np.rint(values)
        fit = (abs(values - whole) <= 1.01 * abs(step)).all() and np.diff(whole).all()
        return whole[index] if fit else digital


def read_edf(path: Path, options: ReadOptions) -> Signal:
    file, settings = _File(path), {"stim_channel": None, "encoding": "utf8"}
    try:
        raw = open_raw(path, **settings)
    except Exception as error:  # MNE raises a bare one for annotations that are not UTF-8.
        if not isinstance(error.__cause__, UnicodeDecodeError):
            raise
        raw = open_raw(path, **(settings := settings | {"encoding": "latin1"}))
    units = [file.fields(96)[signal] for signal in file.signals]
    stated = [
        Stated(name, "", _text(unit), _CONVERTED.get(unit, 1.0))
        for name, unit in zip(raw.ch_names, units, strict=True)
    ]
    codes = cache(lambda row: file.codes(file.signals[row]))
    title = path.suffix[1:]
    channels = Channels(with_channel_table(stated, path), codes, options, path, title=title)
    if channels.unitless:
        raise InputError(
            f"{path} gives {listing(channels.names(channels.unitless))} no unit of voltage, so the "
            f"size is unknown. Give it, as in {option('unit', 'uV')}."
        )

    # MNE brings all to the rate of the fastest channel, which may be no EEG.
    lengths = dict(zip(raw.ch_names, (file.lengths[n] for n in file.signals), strict=True))
    own = [each.name for each in stated]
    length = max(lengths[own[row]] for row in channels.eeg)
    if faster := [name for name in lengths if lengths[name] > length]:
        raw = open_raw(path, exclude=faster, exclude_after_unique=True, **settings)

    def at_our_rate(row: int) -> np.ndarray:
        """A slower channel holds its values, and a faster one keeps its pulses."""
        starts = np.arange(raw.n_times) * lengths[own[row]] // length
        return np.maximum.reduceat(codes(row), starts)

    channels.values = at_our_rate
    return from_raw(raw, channels, [raw.ch_names.index(own[row]) for row in channels.eeg])
