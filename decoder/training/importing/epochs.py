"""What ``mne.Epochs`` record of how they were made.

They keep the edges of the narrowest filter so far, but not its kind, and nothing of a notch or a
reference. Their baseline is the one that was asked for, whatever was cropped or filtered since. A
file rounds their first time to their own rate.
"""

import os
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ....core import InputError, listing
from ....core.eeg.names import match_channels
from ....core.eeg.tags import read_tags
from ....streamer import role_of
from ...classifier import explained

_SUFFIXES = (".fif", ".fif.gz")


def are_epochs(given: object) -> bool:
    """Whether what stands in a description's place is Epochs, or the path of their file."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given).lower().endswith(_SUFFIXES)
    return hasattr(given, "drop_log")


@dataclass(frozen=True, eq=False)
class TrainingEpochs:
    """The trials that a model was trained on.

    Attributes:
        data: Shape (n_epochs, n_channels, n_times), times 1e6: microvolts if MNE's were volts.
        ch_names: A name for each channel of ``data``.
        eeg: Those that hold EEG.
        bads: Those that are marked as bad.
        sfreq: Their own rate, in Hz.
        raw_sfreq: That of the Raw that they were cut from.
        tmin: The time of their first sample, in seconds from the cue.
        band: In Hz, with 0 for no edge.
        baseline: In seconds from the cue, or empty.
        names: Each epoch's class. A speller's flash is `target` or `nontarget`.
        codes: The class of each event code, from the lowest up.
    """

    data: NDArray[np.float32]
    ch_names: tuple[str, ...]
    eeg: tuple[str, ...]
    bads: tuple[str, ...]
    sfreq: float
    raw_sfreq: float
    tmin: float
    band: tuple[float, float]
    baseline: tuple[float, ...]
    names: tuple[str, ...]
    codes: dict[int, str]

    @classmethod
    def of(cls, given: Any) -> Self:
        """From ``mne.Epochs``, or from the path of their file."""
        import mne

        with mne.use_log_level("error"):
            epochs = given if isinstance(given, mne.BaseEpochs) else _read(Path(given))
            data = epochs.get_data(copy=False) if len(epochs.events) else ()  # It drops bad ones.
        if not len(data):
            raise InputError("All of the Epochs were dropped. Give those that trained the model.")
        if np.iscomplexobj(data) or not np.isfinite(data).all():
            raise InputError(
                "The Epochs hold values that are complex or missing. Give them as they were cut."
            )
        info, raw_sfreq = epochs.info, _tidy(np.ravel(epochs._raw_sfreq)[0])  # A file has a list.
        is_eeg = [
            role_of(name, kind) == "eeg"
            for name, kind in zip(info.ch_names, info.get_channel_types(), strict=True)
        ]
        low, high = _tidy(info["highpass"] or 0), _tidy(info["lowpass"] or 0)
        named = {code: str(name) for name, code in epochs.event_id.items()}
        codes = {int(code): _class(named[code]) for code in np.unique(epochs.events[:, 2])}
        return cls(
            data=np.multiply(data, 1e6, dtype=np.float32),
            ch_names=tuple(info.ch_names),
            eeg=tuple(compress(info.ch_names, is_eeg)),
            bads=tuple(info["bads"]),
            sfreq=_tidy(info["sfreq"]),
            raw_sfreq=raw_sfreq,
            tmin=float(epochs.tmin),
            band=(low, high if 2 * high < raw_sfreq * (1 - 1e-5) else 0.0),
            baseline=tuple(map(_tidy, epochs.baseline or ())),
            names=tuple(codes[code] for code in epochs.events[:, 2]),
            codes=codes,
        )

    @property
    def n_times(self) -> int:
        return self.data.shape[2]

    def pick(self, ch_names: tuple[str, ...]) -> Self:
        """With only these channels, in this order and with this spelling."""
        if ch_names == self.ch_names:
            return self
        rows = match_channels(ch_names, self.ch_names, needed_by="`channels`", source="the Epochs")
        bads = tuple(compress(ch_names, (self.ch_names[row] in self.bads for row in rows)))
        return replace(self, data=self.data[:, rows], ch_names=ch_names, eeg=ch_names, bads=bads)

    def channel_choices(self) -> list[tuple[str, ...]]:
        """What ``get_data()`` gives of their EEG, and what ``get_data(picks="eeg")`` does."""
        good = tuple(name for name in self.eeg if name not in self.bads)
        if not good:
            raise InputError(
                f"The Epochs hold no good EEG: their channels are {listing(self.ch_names)}. Name "
                "the model's with the key `channels`."
            )
        return list(dict.fromkeys([self.eeg, good]))


def _read(path: Path) -> Any:
    import mne

    if not path.is_file():
        raise InputError(f"There are no Epochs at {path}. Check the path.")
    way_out = "Save them with epochs.save(), and name them before the recordings."
    with explained(f"Cannot read {path} as Epochs", way_out):
        return mne.read_epochs(path)


def _tidy(value: float) -> float:
    """Without what a file's single precision has added, on which a filter's length can hang."""
    return float(str(np.float32(value)))


def _class(name: str) -> str:
    tags = read_tags(name)
    return tags.kind if tags.kind and tags.groups else name
