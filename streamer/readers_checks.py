"""Finding the damage that MNE's readers pass over: they shorten a cut-off file and go on."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from ..core import InputError

if TYPE_CHECKING:
    from mne.io import BaseRaw

_FIF_DAMAGE = ("Invalid tag with only", "FIF tag directory missing", "FIF raw buffer could not")
_BRAINVISION_WIDTHS = {"short": 2, "int": 4, "single": 4}


def cut_off(path: Path, evidence: str) -> InputError:
    return InputError(f"{path} is cut off: {evidence}. Copy, download or export it again.")


@dataclass(frozen=True)
class EdfHeader:
    """The fields of an EDF or BDF header that MNE does not check or does not hand on."""

    n_bytes: int
    n_records: int  # -1 when the recorder never filled it in
    record_s: float
    discontinuous: bool  # the records may have pauses between them
    labels: list[str]
    units: list[bytes]
    signal_bytes: list[int]  # of each signal in one record

    @classmethod
    def read(cls, file: BinaryIO) -> "EdfHeader":
        fixed = file.read(256)
        n_signals = int(_text(fixed[252:256]))
        signals = file.read(256 * n_signals)

        def column(offset: int, width: int) -> list[bytes]:
            starts = range(offset * n_signals, (offset + width) * n_signals, width)
            return [signals[start : start + width] for start in starts]

        sample_bytes = 3 if fixed[0] == 0xFF else 2
        return cls(
            n_bytes=int(_text(fixed[184:192])),
            n_records=int(_text(fixed[236:244])),
            record_s=float(_text(fixed[244:252])),
            discontinuous=fixed[195:197] == b"+D",
            labels=[_text(label) for label in column(0, 16)],
            units=[unit.strip() for unit in column(96, 8)],
            signal_bytes=[sample_bytes * int(_text(count)) for count in column(216, 8)],
        )

    @property
    def annotation_signals(self) -> list[int]:
        return [i for i, label in enumerate(self.labels) if label[1:] == "DF Annotations"]


def _text(field: bytes) -> str:
    return field.decode("latin-1").partition("\0")[0].strip()


def check_edf(path: Path) -> EdfHeader:
    """The header of an EDF or BDF file that holds all its records, with no pause between them."""
    with path.open("rb") as file:
        header = EdfHeader.read(file)
        record_bytes = sum(header.signal_bytes)
        n_records, rest = divmod(max(path.stat().st_size - header.n_bytes, 0), record_bytes)
        if n_records < header.n_records:
            held, promised = n_records * header.record_s, header.n_records * header.record_s
            raise cut_off(path, f"it holds {held:g} s of the {promised:g} s in its header")
        if rest and header.n_records < 1:
            raise cut_off(path, "it ends in the middle of a record")

        if header.discontinuous and header.annotation_signals and n_records:
            # Each record's annotations open with the time at which it starts.
            offset = header.n_bytes + sum(header.signal_bytes[: header.annotation_signals[0]])
            starts_s = []
            for record in (0, n_records - 1):
                file.seek(offset + record * record_bytes)
                starts_s.append(float(file.read(64).partition(b"\x14")[0]))
            paused_s = starts_s[1] - starts_s[0] - (n_records - 1) * header.record_s
            if paused_s > 1e-3:
                raise InputError(
                    f"{path} has {paused_s:g} s of pauses, which would put its events on the "
                    "wrong samples. Export each continuous stretch as a file of its own."
                )
    return header


def check_brainvision(path: Path, raw: "BaseRaw") -> None:
    """Compare the data file with the header's length, if it gives one, and with whole samples."""
    header = path.read_text("latin-1")
    promised = re.search(r"^DataPoints\s*=\s*(\d+)", header, re.MULTILINE | re.IGNORECASE)
    if promised and raw.n_times < int(promised[1]):
        raise cut_off(path, f"its data file holds {raw.n_times} of {promised[1]} samples")
    if re.search(r"^DataFormat\s*=\s*BINARY", header, re.MULTILINE | re.IGNORECASE):
        sample_bytes = _BRAINVISION_WIDTHS[raw.orig_format] * len(raw.ch_names)
        if Path(str(raw.filenames[0])).stat().st_size % sample_bytes:
            raise cut_off(path, "its data file ends in the middle of a sample")


def check_warnings(path: Path, messages: Iterable[str]) -> None:
    """Refuse a file when one of MNE's warnings means that part of it is missing."""
    for message in messages:
        if message.startswith(_FIF_DAMAGE):
            raise cut_off(path, "it ends before its last block")
        if path.suffix.lower() == ".vhdr" and message.startswith("Omitted"):
            raise cut_off(path, "it has markers beyond the end of its data file")
