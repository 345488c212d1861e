"""The file formats: our own, and those that installed packages add."""

import logging
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from ...core import Registry, Settings
from ..options import ReadOptions

log = logging.getLogger(__name__)

_Suffixes = tuple[Annotated[str, StringConstraints(to_lower=True, pattern=r"^(\.\w+)+$")], ...]


class Reader(Settings):
    """A file format. A package adds one with an entry point in the group ``neurojam.readers``.

    It only parses. neurojam applies the user's unit, channels, names, event table and rate, checks
    the result, and turns any exception into a message that names the file.

    Example:
        ```python
        def read(path, options):
            content = json.loads(path.read_text())
            return Signal(np.array(content["samples"]), content["labels"], content["rate"], "mV")

        READER = Reader(name="lab", title="Our lab's JSON", suffixes=(".labjson",), read=read)
        ```

    Attributes:
        name: That of its entry point.
        title: What messages call the format.
        suffixes: The endings of its files, in any letter case. One that is already another
            reader's, or ends in one, is ignored with a logged warning.
        read: Takes a ``Path`` and the ``ReadOptions``, and gives a ``Signal``, an ``mne.io.Raw`` or
            an ``mne.Epochs``.
        uploads: Those of ``suffixes`` that the dashboard takes over HTTP. Name one only if such a
            file cannot refer to other files, run code or unpack to any size.
        parts: The endings of further files that belong to a recording, and are not named instead.
        in_bids: Whether a BIDS folder is searched for its files.
        folders: Whether a recording may be a folder.
    """

    name: str
    title: str
    suffixes: _Suffixes = Field(min_length=1)
    read: Callable[[Path, ReadOptions], Any]
    uploads: _Suffixes = ()
    parts: _Suffixes = ()
    in_bids: bool = False
    folders: bool = False

    @property
    def summary(self) -> str:
        """One sentence, as the other kinds of plugin have."""
        return f"It reads what ends in {', '.join(self.suffixes)}."


def _ours(title: str, function: str, *suffixes: str, **traits: Any) -> Reader:
    def read(path: Path, options: ReadOptions) -> Any:
        # Only now, so that listing the formats loads none of their libraries.
        return resolve_name(f"{__package__}.{function}")(path, options)

    return Reader(name=title.lower(), title=title, suffixes=suffixes, read=read, **traits)


# No upload is compressed or can name other files, as BrainVision, EEGLAB and MATLAB's HDF5 can.
EDF = _ours("EDF", "edf:read_edf", ".edf", uploads=[".edf"], in_bids=True)
BDF = _ours("BDF", "edf:read_edf", ".bdf", uploads=[".bdf"], in_bids=True)
GDF = _ours("GDF", "mne_formats:read_gdf", ".gdf", uploads=[".gdf"])
BRAINVISION = _ours(
    "BrainVision", "mne_formats:read_vhdr", ".vhdr", parts=[".eeg", ".vmrk"], in_bids=True
)
EEGLAB = _ours("EEGLAB", "mne_formats:read_eeglab", ".set", parts=[".fdt"], in_bids=True)
FIF = _ours("FIF", "mne_formats:read_any", ".fif", ".fif.gz", uploads=[".fif"], in_bids=True)
XDF = _ours("XDF", "xdf:read_xdf", ".xdf", ".xdfz", ".xdf.gz", uploads=[".xdf"])
_TEXT = [".csv", ".tsv", ".txt"]
CSV = _ours("CSV", "text.samples:read_text", *_TEXT, *(f"{e}.gz" for e in _TEXT), uploads=_TEXT)
NUMPY = _ours("NumPy", "arrays:read_numpy", ".npz", ".npy")
MATLAB = _ours("MATLAB", "arrays:read_matlab", ".mat")
# MNE's other formats. It is also tried on any file that no reader claims.
MNE = _ours("MNE", "mne_formats:read_any", ".mff", ".ds", ".mefd", folders=True)

_OURS = (EDF, BDF, GDF, BRAINVISION, EEGLAB, FIF, XDF, CSV, NUMPY, MATLAB, MNE)
READERS: Registry[Reader] = Registry(
    "reader", f"{__name__}:Reader", {each.name: f"{__name__}:{each.name.upper()}" for each in _OURS}
)
"""The ``Reader`` of each file format, by its name."""


def readers_by_suffix() -> dict[str, Reader]:
    """Each suffix that can be read. Of two readers that claim the same files, the first counts."""
    found: dict[str, Reader] = {}
    for reader in READERS.usable().values():
        taken = (*found, *(part for earlier in found.values() for part in earlier.parts))
        for suffix in reader.suffixes:
            if suffix.endswith(taken):
                log.warning("The reader %r is ignored for %s: another has it.", reader.name, suffix)
            else:
                found[suffix] = reader
    return found


def find_reader(path: Path) -> Reader | None:
    """The reader that claims a file. For one of our own formats no plugin is even loaded."""
    name = path.name.lower()
    for reader in _OURS:
        if name.endswith(reader.suffixes):
            return reader
    return next((each for end, each in readers_by_suffix().items() if name.endswith(end)), None)


def upload_suffixes() -> tuple[str, ...]:
    """The endings of the files that are safe to take from a stranger."""
    return tuple(end for end, reader in readers_by_suffix().items() if end in reader.uploads)
