"""Where recordings are: a path with its reading options, and the files of a BIDS folder."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from ...core import InputError, find_name, listing
from ...core.eeg.names import MARKED_BAD, Role, microvolts
from ..channels.roles import Stated, role_of
from ..options import ReadOptions
from ..simulation.protocols import PREFIX
from .registry import readers_by_suffix

_OPTION = re.compile(r"::\s*([\w-]+)\s*=")
_BIDS_ROLES: dict[str, Role] = {"EEG": "eeg", "TRIG": "trigger"}
_BIDS_LEVELS = ("", "eeg/", "ses-*/eeg/", "sub-*/eeg/", "sub-*/ses-*/eeg/")


@dataclass(frozen=True)
class Source:
    """A recording's place, and how to read it. ``str`` gives the text that ``parse`` takes.

    Attributes:
        path: A file, a BIDS folder or ``simulated:PARADIGM[:SUBJECT[:RUN]]``, as it was typed.
        options: How to read it.
    """

    path: str
    options: ReadOptions = field(default_factory=ReadOptions)

    @classmethod
    def parse(cls, typed: "str | os.PathLike[str] | Source") -> "Source":
        """From a text such as ``run.csv::unit=mV::sfreq=250``. Of two equal keys the last counts.

        Args:
            typed: A path, with or without options after it. A ``Source`` is returned as it is.
        """
        if isinstance(typed, Source):
            return typed
        path, *parts = _OPTION.split(os.fspath(typed))
        known = ReadOptions.model_fields
        keys = [find_name("reading option", key.replace("-", "_"), known) for key in parts[::2]]
        return cls(path, ReadOptions.of(**dict(zip(keys, parts[1::2], strict=True))))

    def __str__(self) -> str:
        text = self.path
        for key, value in self.options.model_dump(exclude_unset=True).items():
            text += f"::{key}={','.join(map(str, value)) if isinstance(value, tuple) else value}"
        return text

    @property
    def simulated(self) -> bool:
        """Whether it names a run of the simulated subject."""
        return self.path.startswith(PREFIX)

    def with_defaults(self, defaults: ReadOptions) -> "Source":
        """With further options.

        Args:
            defaults: Each applies unless this source has its own.
        """
        return Source(self.path, defaults.replace(**self.options.model_dump(exclude_unset=True)))

    def expand(self) -> list["Source"]:
        """The recordings in a BIDS folder of one subject, in order. Any other source is itself."""
        folder = Path(self.path)
        if not folder.is_dir():
            return [self]
        suffixes = [end for end, reader in readers_by_suffix().items() if reader.in_bids]
        named = [path for level in _BIDS_LEVELS for path in folder.glob(f"{level}sub-*_eeg.*")]
        found = [path for path in named if path.suffix.lower() in suffixes]
        found.sort(key=lambda path: list(map(natural_key, path.parts)))
        subjects = sorted({path.name.partition("_")[0] for path in found})
        if len(subjects) > 1:
            raise InputError(
                f"{self.path} holds {len(subjects)} subjects: {listing(subjects)}. Name the folder "
                f"of one, such as {folder / subjects[0]}."
            )
        return [Source(str(path), self.options) for path in found] or [self]


def natural_key(name: str) -> list[str]:
    """Sorts ``run2`` before ``run10``.

    Args:
        name: The text to sort by.
    """
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _entities(path: Path) -> set[str]:
    """Such as ``sub-01`` and ``task-rest``."""
    return set(path.name.split("_")[:-1])


def sidecar(recording: Path, kind: str) -> Path | None:
    """The nearest BIDS table that applies to a recording. One in a folder above may serve many.

    mne-bids would miss one beside a file outside a whole data set, and may give another run's.
    """
    if not re.fullmatch(r"sub-.+_eeg", recording.stem):
        return None
    for folder in recording.absolute().parents[:4]:
        found = [*folder.glob(f"{kind}.tsv"), *folder.glob(f"*_{kind}.tsv")]
        tables = [path for path in found if _entities(path) <= _entities(recording)]
        if tables:
            return max(tables, key=lambda path: len(_entities(path)))
        if (folder / "dataset_description.json").exists():
            break
    return None


def with_channel_table(stated: list[Stated], source: object) -> list[Stated]:
    """The type, the status and the unit in a file's ``channels.tsv`` go before its own."""
    if not isinstance(source, Path) or (path := sidecar(source, "channels")) is None:
        return stated
    lines = path.read_text("utf-8-sig", errors="replace").splitlines()
    header, *cells = [[cell.strip() for cell in line.split("\t")] for line in lines or [""]]
    rows = [dict(zip(map(str.casefold, header), each, strict=False)) for each in cells]
    by_name = {row.get("name"): row for row in rows}
    # Some converters call every channel EEG, and say V because MNE holds volts.
    is_typed = any(row.get("type", "EEG").upper() != "EEG" for row in rows)

    def told(each: Stated, row: dict[str, str]) -> Stated:
        kind, unit = row.get("type", "N/A").upper(), row.get("units", "")
        may_be_eeg = is_typed and role_of(each.name) in ("eeg", "other", None)
        if kind not in ("", "N/A") and (kind != "EEG" or may_be_eeg):
            each = each._replace(role=_BIDS_ROLES.get(kind, "other"), reason=f"BIDS's type, {kind}")
        if row.get("status", "").casefold() == "bad" and kind in ("EEG", "N/A"):
            each = each._replace(role="other", reason=MARKED_BAD)
        is_sure = not each.unit or (unit != "V" and source.suffix != ".fif")
        return each._replace(unit=unit) if microvolts(unit) and is_sure else each

    return [told(each, by_name.get(each.name, {})) for each in stated]


def event_sidecar(recording: Path) -> Path | None:
    """Its ``events.tsv``, unless that has no row, or nothing but an onset and a duration."""
    path = sidecar(recording, "events")
    lines = path.read_bytes().strip().splitlines() if path else []
    return path if len(lines) > 1 and not re.search(rb"onset\sduration\s*$", lines[0]) else None
