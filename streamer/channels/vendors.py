"""What the files and streams of each maker hold, beyond what common names say."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.eeg.names import Role


class Layout(NamedTuple):
    """The roles of columns with no names: the first, the last, and ``other`` between them."""

    widths: Sequence[int]
    first: Sequence[Role]
    last: Sequence[Role] = ()
    sfreq: float = 0  # Hz; the device's usual rate


class Vendor(NamedTuple):
    """A profile. Its patterns ignore case, and one for a channel must match the whole name."""

    name: str = ""
    sign: str = ""  # found in the title, or in the names with one to a line; "" for any source
    roles: Mapping[str, Role] = {}
    layouts: Sequence[Layout] = ()
    eeg_name: str = ""  # for EEG with no name, numbered from 0
    sfreq: float = 0  # Hz; the usual rate
    unit: str = ""  # of whole numbers
    spare: str = ""  # inputs for any sensor, which are EEG only if nothing else is
    filled_in: str = ""  # a validity channel that is 0 where the samples are real
    marker_index: str = ""  # a channel that is negative where a marker's interval ends
    status_words: bool = False  # whether a trigger holds the amplifier's state above its 16 lines
    joiner: str = ""  # between the labels of one moment
    title_names: str = ""  # its group lists the columns, with spaces between them
    seconds: str = ""  # a column or an array of onsets in seconds, although it does not say so


def _counted(n_channels: int) -> list[Role]:
    eeg: Role = "eeg"
    return ["counter", *[eeg] * n_channels]


_UNICORN = _counted(8)[1:]
_STAMPED: list[Role] = ["clock", "trigger"]

# Of those with a sign, the first that shows it counts.
VENDORS = (
    Vendor(
        "Emotiv",
        sign=r"^(eeg\.)?interpolated?$|^marker_?valueint$|^marker_id$|labels: ?counter ",
        roles={
            r"(eeg\.)?interpolated?": "validity",
            r"markers?|marker_?valueint|(eeg\.)?(marker_?hardware|hardware_?marker)": "trigger",
            r"(eeg\.)?(raw_?cq|sync|fw.*|q\d)|or_.*": "other",
        },
        filled_in=r"(eeg\.)?interpolated?",
        marker_index="marker_?index",
        title_names=r"labels:([^,]+)",
        seconds="latency",
    ),
    Vendor(
        "Brain Products",
        sign=r"^(devicetrigger|stetriggerin)$",
        roles={"devicetrigger|stetriggerin": "trigger", "stetriggerout|stesync": "other"},
    ),
    Vendor(
        "OpenViBE",
        sign=r"^event id$|^stims$",
        roles={"event id": "trigger"},
        joiner=":",
        seconds="stims",
    ),
    Vendor(
        "OpenBCI",
        sign="openbci",
        # The GUI writes 3 accelerations and up to 2 times, and from version 5 BrainFlow's columns.
        layouts=(
            Layout([5, 8], _counted(4)),
            Layout([9, 10, 15, 16], _counted(4), ["clock"]),
            Layout([*range(9, 15), 24, 25], _counted(8)),
            Layout([*range(17, 23), 32, 33], _counted(16)),
        ),
        eeg_name="EXG Channel {}",
    ),
    Vendor("Muse", sign=r"^(raw_)?tp9\n(raw_)?af7\n(raw_)?af8\n(raw_)?tp10$", sfreq=256),
    Vendor("BCI Competition", sign=r"^nfo\.clab$", unit="0.1 uV"),
    Vendor(
        "BioSemi",
        sign=r"^(bdf|status|trig1)$",
        roles={r"(sync|aib|ana)\d+(_box\d)?": "other"},
        spare=r"exg?[1-8](_box\d)?",
        status_words=True,
    ),
    Vendor(
        "BrainFlow",  # for OpenBCI's Ganglion, Cyton and Daisy
        layouts=(
            Layout([15], _counted(4), _STAMPED, 200),
            Layout([24], _counted(8), _STAMPED, 250),
            Layout([32], _counted(16), _STAMPED, 125),
        ),
        eeg_name="EXG Channel {}",
    ),
    Vendor(
        "BrainFlow",  # for Muse, BrainBit and Unicorn
        layouts=(
            Layout([7, 8], _counted(4), _STAMPED),
            Layout([19], _UNICORN, ["counter", "validity", *_STAMPED], 250),
        ),
    ),
    Vendor("Unicorn", layouts=[Layout([17], _UNICORN, ["counter", "validity"], 250)]),
)


def find_vendor(names: Sequence[str], title: str = "") -> Vendor:
    """The one whose sign a source shows, or an empty profile."""
    text = "\n".join([title, *names])
    shown = (each for each in VENDORS if each.sign and re.search(each.sign, text, re.I | re.M))
    return next(shown, Vendor())
