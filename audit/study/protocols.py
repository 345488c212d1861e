"""The ways to split a study's recordings, and which session each recording belongs to."""

import re
from itertools import groupby
from pathlib import PurePath

from ...core import InputError, listing

# Each as the key `protocol` spells it, and as a report does.
PROTOCOLS = {
    "within": "within-subject",
    "run": "cross-run",
    "session": "cross-session",
    "cross": "cross-subject",
}
_SESSION = re.compile(r"(?<![a-z])ses(?:-([a-z\d]+)|s(?:ion)?[-_ ]?(\d+))", re.IGNORECASE)
_HOW_TO_NAME = 'Name the sessions, as in: S1 = { day1 = ["a.edf", "b.edf"], day2 = "c.edf" }'


def session_in(path: str) -> str | None:
    """The last session that a path names: BIDS's ``ses-a``, or ``session-2`` as MOABB's do."""
    found = _SESSION.findall(PurePath(path).as_posix())
    if not found:
        return None
    name = "".join(found[-1]).casefold()
    return str(int(name)) if name.isdecimal() else name


def check_sessions(sessions: dict[str, str | None]) -> None:
    """Each recording, by its name, must have a session, and a session's must be neighbours."""
    if unknown := [name for name, session in sessions.items() if session is None]:
        raise InputError(
            f"The session of {listing(unknown, 3)} is not known, since no `ses-NAME` or "
            f"`session-NUMBER` is in the path. {_HOW_TO_NAME}"
        )
    order = [session for session, _ in groupby(sessions.values())]
    if len(set(order)) < len(order):
        raise InputError(
            f"The recordings' sessions come in the order {listing(map(str, order))}. List the "
            "recordings in time order."
        )
