"""The history's file and its tables. Later releases must be able to open it."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ...core import InputError

FILE_NAME = "history.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"njam")
_BUSY_S = 10.0  # benches may share a home

# A decision counts for the swap with its `swap_id` and `stint`, whichever of the two came first.
_TABLES = f"""
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    started TEXT NOT NULL,  -- ISO 8601, UTC
    updated TEXT NOT NULL,
    version TEXT NOT NULL  -- of neurojam
);
CREATE TABLE IF NOT EXISTS swaps (
    id INTEGER PRIMARY KEY,
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    swap_id INTEGER NOT NULL,  -- the jammer's
    stint INTEGER NOT NULL,  -- the session, which goes up with each change of decoder or recording
    from_sample INTEGER NOT NULL,
    facts TEXT NOT NULL,  -- JSON: what was in force from there on
    UNIQUE (run, swap_id, stint)
);
CREATE TABLE IF NOT EXISTS decisions (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    swap_id INTEGER,  -- null if it counts for no swap
    stint INTEGER,
    kind TEXT NOT NULL,
    sample INTEGER NOT NULL,  -- the index of its last sample
    recording INTEGER NOT NULL,
    segment INTEGER NOT NULL,
    cue INTEGER,
    label TEXT,
    clean TEXT NOT NULL,
    jammed TEXT NOT NULL,
    clean_probabilities TEXT NOT NULL,  -- JSON
    jammed_probabilities TEXT NOT NULL,
    latency_ms REAL NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS each_decision_once
    ON decisions (run, sample, kind, ifnull(cue, -1), ifnull(label, ''));
CREATE TABLE IF NOT EXISTS bad_windows (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    swap_id INTEGER NOT NULL,
    stint INTEGER NOT NULL,
    sample INTEGER NOT NULL,  -- the index of its last sample
    recording INTEGER NOT NULL,
    cue INTEGER,  -- null for a sliding window
    cause TEXT NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS each_bad_window_once
    ON bad_windows (run, sample, ifnull(cue, -1));
CREATE TABLE IF NOT EXISTS characters (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    swap_id INTEGER,  -- null if it counts for no swap
    stint INTEGER NOT NULL,
    sample INTEGER NOT NULL,  -- the index of its first decision
    facts TEXT NOT NULL,  -- JSON: what a speller wrote on each stream, and what was meant
    PRIMARY KEY (run, sample)
);
CREATE TABLE IF NOT EXISTS alarms (
    run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
    sample INTEGER NOT NULL,
    kind TEXT NOT NULL,
    PRIMARY KEY (run, sample)
);
CREATE TABLE IF NOT EXISTS receipts (
    id INTEGER PRIMARY KEY,
    sender INTEGER NOT NULL UNIQUE,  -- a process of the decoder service
    taken INTEGER NOT NULL  -- how many of its decisions have been stored, in whichever run
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
PRAGMA journal_mode = WAL;
"""


def connect(path: Path) -> sqlite3.Connection:
    """A connection for one user at a time, on any thread."""
    connection = sqlite3.connect(path, timeout=_BUSY_S, check_same_thread=False)
    connection.row_factory = sqlite3.Row
    connection.execute("PRAGMA foreign_keys = ON")
    return connection


def prepare(home: Path) -> Path:
    """The path of the history in ``home``, made if need be. Any other file is left as it is."""
    path = home / FILE_NAME
    way_out = "Move it away, or choose another --home."
    try:
        home.mkdir(parents=True, exist_ok=True)
        with closing(connect(path)) as connection:
            owner, version, n_tables = connection.execute(
                "SELECT *, (SELECT count(*) FROM sqlite_master) "
                "FROM pragma_application_id, pragma_user_version"
            ).fetchone()
            if n_tables and owner != _APPLICATION_ID:
                raise InputError(f"{path} is not a neurojam history. {way_out}")
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{path} has history format {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade neurojam, or choose another --home."
                )
            connection.executescript(_TABLES)  # An earlier release's file gains those it lacks.
    except (OSError, sqlite3.Error) as error:
        raise InputError(f"Cannot open the history {path}: {error}. {way_out}") from error
    return path
