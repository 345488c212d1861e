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
    status_word: str = ""  # a trigger, or a title, that means the amplifier's state above 16 lines
    minor: str = ""  # a trigger whose labels carry its name wherever there is another
    joiner: str = ""  # between the labels of one moment
    title_names: str = ""  # its group lists the columns, with spaces between them
    title_count: str = ""  # its group is the number of EEG channels, which chooses the layout
    n_unnamed: int = 0  # the most columns at the end of a table that its header may not name
    seconds: str = ""  # a column or an array of onsets in seconds, although it does not say so


_INTERPOLATED = r"(eeg\.)?interpolated?"
_EEG: list[Role] = ["eeg"]
_OTHER: list[Role] = ["other"]
_STAMPED: list[Role] = ["clock", "trigger"]
_UNICORN: list[Role] = [*_EEG * 8, *_OTHER * 7, "counter", "validity"]

# Of those with a sign, the first that shows it counts.
VENDORS = (
    Vendor(
        "Emotiv",
        sign=r"^(eeg\.)?interpolated?$|^raw_cq$|^marker_?valueint$|^marker_id$|labels: ?counter ",
        roles={
            _INTERPOLATED: "validity",
            r"markers?|marker_?valueint|(eeg\.)?(marker_?hardware|hardware_?marker)": "trigger",
            r"(eeg\.)?(raw_?cq|fw.*|q\d|highbitflex)|or_.*": "other",
        },
        filled_in=_INTERPOLATED,
        marker_index="marker_?index",
        title_names=r"labels:([^,]+)",
        seconds="latency",
    ),
    Vendor(
        "Brain Products",
        sign=r"^(devicetrigger|stetriggerin)$",
        roles={"devicetrigger|stetriggerin": "trigger", "stetriggerout|stesync": "other"},
        minor="devicetrigger|markers",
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
            Layout([5, 8], ["counter", *_EEG * 4]),
            Layout([9, 10, 15, 16], ["counter", *_EEG * 4], ["clock"]),
            Layout([*range(9, 15), 24, 25], ["counter", *_EEG * 8]),
            Layout([*range(17, 23), 32, 33], ["counter", *_EEG * 16]),
        ),
        eeg_name="EXG Channel {}",
        title_count=r"number of channels\s*=\s*(\d+)",
        n_unnamed=3,
    ),
    Vendor("Muse", sign=r"^(raw_)?tp9\n(raw_)?af7\n(raw_)?af8\n(raw_)?tp10$", sfreq=256),
    Vendor("BCI Competition", sign=r"^nfo\.clab$", unit="0.1 uV"),
    Vendor(
        "BioSemi",
        sign=r"^(bdf|status|trig1)$",
        roles={r"(aib|ana)\d+(_box\d)?": "other"},
        spare=r"exg?\d+(_box\d)?",
        status_word="bdf|trig1",
    ),
    Vendor(
        "BrainFlow",  # for OpenBCI's Ganglion, Cyton and Daisy
        layouts=(
            Layout([15], ["counter", *_EEG * 4], _STAMPED, 200),
            Layout([24], ["counter", *_EEG * 8], _STAMPED, 250),
            Layout([32], ["counter", *_EEG * 16], _STAMPED, 125),
        ),
        eeg_name="EXG Channel {}",
    ),
    Vendor("BrainFlow", layouts=[Layout([7, 8], ["counter", *_EEG * 4], _STAMPED)]),  # for Muse
    Vendor(
        "Unicorn",  # as BrainFlow saves it, and as its own programs do
        layouts=(
            Layout([19], _UNICORN, _STAMPED, 250),
            Layout([18, 19], _UNICORN, ["trigger"]),
            Layout([17], _UNICORN),
        ),
    ),
)


def find_vendor(names: Sequence[str], title: str = "") -> Vendor:
    """The one whose sign a source shows, or an empty profile."""
    text = "\n".join([title, *names])
    shown = (each for each in VENDORS if each.sign and re.search(each.sign, text, re.I | re.M))
    return next(shown, Vendor())
