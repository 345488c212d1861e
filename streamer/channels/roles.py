"""What a channel's name, type and values say of its role."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.eeg.names import UNIX_S, Role, canonical

Values = Callable[[int], np.ndarray]  # one channel's stored numbers, shape (n_times,), by its row

_HOUSEKEEPING: dict[str, Role] = {
    r"((lsl|unix|elapsed)\W?_?)?(time\W?_?(stamps?)?|times|date\W?_?time)(:.*hz|_m?s)?": "clock",
    r"t|sec(ond)?s": "clock",
    r"(dig\W*d?)?(trig(ger)?s?|trg|status|stim?|markers?|events?)[\W_]*\d*": "trigger",
    r"marker_?value": "trigger",
    r"(eeg\.)?((samples?|packet|package)[\W_]?(counter|index|num(ber)?)?|counter)": "counter",
    r"(is_)?valid(ity|ation([\W_]?indicator)?)?": "validity",
}
_LABELS = (
    r"(?!markertype|channel$)((event|marker|trigger|stim(ulus)?|class|trial)[\W_]?)?"
    r"(labels?|class|annotations?|stimulus|cues?|codes?|types?|channel|target|condition)"
    r"|event[\W_]?id|elements"
)
_OTHER = (
    r"-|id|.*(e[ckom]g|time|date|duration|rate|index|count|aux|battery|quality|marker).*"
    r"|(resp|gsr|eda|temp(?!oral)|erg|plet|ppg|s[ap]o2|acc|gyr|misc|epoch|packet|unnamed).*"
    r"|(phot[io]|sync|impedance|saturation|ibi$|bursts$|suppr$|[xyz]_dir$).*"
    r"|(analog|digital|other|not used|mag|hsi|cq|eq|pow|pm|mot|optics|sample)((\b|_|\d).*)?"
    r"|pol[ _](\$|dc\d|0v|bn\d?$|av$|e$|pg\d|x\d|[lr]oc|(et)?co2|pulse).*"  # Nihon Kohden's
)
_SITE = r"[a-z]{1,4}(z|\d{1,3}h?)"
_ELECTRODE = rf"{_SITE}([-:_]{_SITE})?|(eeg|exg|ch|chan|channel|electrode)[\W_]*(ch\w*?[\W_]*)?\d+"
NAMELESS = r"((var|v|x|col)?\d+)?"  # as pandas, MATLAB and R fill in
_EEG_KINDS = ("eeg", "exg", "signal", "csd")
_MAX_CODES = 64


class Stated(NamedTuple):
    """What a source says of one channel. ``role`` is set only where that leaves no doubt."""

    name: str
    kind: str = ""  # its type
    unit: str = ""  # of its stored numbers
    stored: float = 1.0  # the stored number for a value of 1, if a library has scaled it
    role: Role | None = None
    reason: str = ""


def matches(pattern: str, name: str) -> bool:
    return bool(pattern and re.fullmatch(pattern, name, re.I))


def role_of(name: str, kind: str = "") -> Role | None:
    """What a channel holds, if its name or its type tells.

    Args:
        name: As the source spells it.
        kind: Its type, such as ``eog``, if the source has one.
    """
    for text in (name, kind):
        for pattern, role in _HOUSEKEEPING.items():
            if matches(pattern, text):
                return role
    if kind.casefold() not in ("", "unknown", *_EEG_KINDS):
        return "other"
    if matches(_LABELS, name):
        return "trigger"
    if matches(_OTHER, name) or matches(_OTHER, re.sub("(?i)^(eeg|pol)[ ._]", "", name)):
        return "other"
    is_electrode = matches(_ELECTRODE, canonical(name)) and not matches(NAMELESS, name)
    return "eeg" if is_electrode or kind.casefold() in _EEG_KINDS else None


def role_by_values(values: np.ndarray) -> Role:
    """Counters count, triggers rest, and times only rise. What never changes may be flat EEG."""
    known = values[np.isfinite(values)].astype(float)
    steps = np.diff(known)
    whole = not (known % 1).any()
    if 2 * len(known) < len(values):
        return "trigger" if whole and len(known) else "other"
    if not steps.any():
        return "eeg"
    if whole and np.mean(np.isin(steps[steps != 0], (1, 2))) > 0.8 and known.max() < UNIX_S:
        return "counter"
    if whole and np.mean(steps == 0) > 0.7 and len(np.unique(known)) <= _MAX_CODES:
        return "trigger"
    return "clock" if np.mean(steps < 0) < 0.001 and len(steps) > 16 else "eeg"


def fits(role: Role, values: np.ndarray) -> bool:
    """Whether a column can be what a layout says. Its EEG would be in microvolts, not counts."""
    whole = not (values % 1 > 0).any()
    if role == "clock":
        return not np.isfinite(values).any() or np.nanmedian(values) > UNIX_S
    if role == "counter":
        return whole and bool(np.mean(np.diff(values) < 0) < 0.1)
    if role == "eeg":
        return not (whole and np.ptp(values))
    return role != "validity" or bool(np.isin(values, (0, 1)).all())


def is_signal(codes: np.ndarray) -> bool:
    """Whether a trigger is an analogue input: it seldom stands still, or flickers about a level."""
    steps = abs(np.diff(codes.astype(float)))
    moves = steps > 0
    if not 0.05 * len(moves) < moves.sum() <= 0.5 * len(moves):
        return 2 * int(moves.sum()) > len(moves)
    flickers = (moves[1:] & moves[:-1]).sum() > 0.2 * moves.sum()
    return bool(flickers and np.median(steps[moves]) < 0.02 * abs(np.nanmedian(codes)))
