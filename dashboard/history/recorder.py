"""Writing one run to the history. The event loop only queues, and a thread does the writing."""

import json
import logging
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...core import InputError
from ...core.live.messages import (
    BadWindow,
    Decision,
    Decisions,
    Detection,
    LateDecisions,
    Message,
    Missed,
    Status,
)
from ..claims import Claims
from ..records import Change, Character
from .database import connect, prepare

FLUSH_S = 1.0
ASK_AGAIN_S = 1.0
MAX_SENDERS = 1024
MAX_WAITING = 200_000  # rows, while the disk refuses them

_SWAP = (
    "INSERT INTO swaps (run, swap_id, stint, from_sample, facts) VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT (run, swap_id, stint) DO UPDATE SET facts = excluded.facts"
)
_RENAME = (
    "UPDATE swaps SET facts = json_set(facts, '$.template_name', ?3) "
    "WHERE run = ?1 AND json_extract(facts, '$.template') = ?2"
)
_DECISION = f"INSERT OR IGNORE INTO decisions VALUES ({', '.join('?' * 14)})"
_BAD_WINDOW = "INSERT OR IGNORE INTO bad_windows VALUES (?, ?, ?, ?, ?, ?, ?)"
_CHARACTER = "INSERT OR REPLACE INTO characters VALUES (?, ?, ?, ?, ?)"
_RECEIPT = "INSERT OR REPLACE INTO receipts (sender, taken) VALUES (?2, ?3)"
_ALARM = "INSERT OR IGNORE INTO alarms VALUES (?, ?, ?)"

log = logging.getLogger(__name__)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class Recorder:
    """Begins a run. ``trouble`` says, for the user, why the history is not being written."""

    def __init__(self, home: Path) -> None:
        self.path = prepare(home)
        self.trouble = ""
        self._claims = Claims(home)
        self._connection = connect(self.path)
        try:
            with self._connection as database:
                values = (_now(), _now(), version("neurojam"))
                added = database.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?)", values)
                self.run = int(added.lastrowid or 0)
                self._claims.add(f"run {self.run}")  # before any other dashboard can see it
        except sqlite3.Error as error:
            raise InputError(f"Cannot write {self.path}: {error}. Check the disk.") from error
        self._waiting: deque[tuple[str, tuple[Any, ...]]] = deque()
        self._turn, self._closing = threading.Lock(), threading.Event()
        self._whole = threading.Lock()  # held while rows are queued that belong together
        self._thread = threading.Thread(target=self._keep_up, name="history", daemon=True)
        self._thread.start()

    def is_live(self, run: int) -> bool:
        """Whether this dashboard, or another with the same home, is still writing a run."""
        return run == self.run or self._claims.is_others(f"run {run}")

    def swap(self, swap_id: int, session: int, change: Change) -> None:
        self._queue(_SWAP, swap_id, session, change.from_sample, change.model_dump_json())

    def rename(self, template: str, name: str) -> None:
        self._queue(_RENAME, template, name)

    def decision(self, decision: Decision, session: int | None) -> None:
        self._queue(
            _DECISION,
            decision.swap,
            session,
            decision.kind,
            decision.index,
            decision.recording,
            decision.segment,
            decision.cue,
            decision.label,
            decision.clean,
            decision.jammed,
            json.dumps([round(share, 6) for share in decision.clean_probabilities]),
            json.dumps([round(share, 6) for share in decision.jammed_probabilities]),
            round(decision.latency_ms, 3),
        )

    def bad_window(self, bad: BadWindow, session: int) -> None:
        self._queue(_BAD_WINDOW, bad.swap, session, bad.index, bad.recording, bad.cue, bad.cause)

    def character(self, character: Character, session: int) -> None:
        """It replaces any with the same ``sample``."""
        facts = character.model_dump_json()
        self._queue(_CHARACTER, character.swap, session, character.sample, facts)

    def alarm(self, detection: Detection) -> None:
        self._queue(_ALARM, detection.index, detection.alarm)

    @contextmanager
    def receipt(self, sender: int, taken: int) -> Iterator[None]:
        """Store the decisions of the block and their sender's count together, or neither."""
        with self._whole:
            yield
            self._queue(_RECEIPT, sender, taken)

    def receipts(self, limit: int) -> dict[int, int]:
        """The count of each of the latest senders."""
        with self._turn:
            latest = "SELECT sender, taken FROM receipts ORDER BY id DESC LIMIT ?"
            return dict(map(tuple, self._connection.execute(latest, [limit])))

    def _queue(self, statement: str, *values: Any) -> None:
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append((statement, (self.run, *values)))

    def flush(self) -> None:
        """Write all that is queued, in one transaction. After a failure it stays queued."""
        with self._turn:
            with self._whole:
                rows = list(self._waiting.copy())
            if not rows:
                return
            try:
                with self._connection as database:
                    for statement, values in rows:
                        database.execute(statement, values)
                    database.execute("UPDATE runs SET updated = ? WHERE id = ?", (_now(), self.run))
            except sqlite3.Error as error:
                if not self.trouble:
                    log.warning("Cannot write %s: %s", self.path, error)
                self.trouble = f"This run is not being saved ({error}). Check the disk."
                return
            self.trouble = ""
            for _ in rows:
                self._waiting.popleft()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()
        self.flush()
        self._connection.close()
        self._claims.close()

    def _keep_up(self) -> None:
        while not self._closing.wait(FLUSH_S):
            self.flush()


class DecisionReceiver:
    """Hands each decision to ``take`` once and in order, and asks for those that did not come.

    The history notes how far it has come in the same transaction as the decisions, so this holds
    over a restart of the dashboard too.
    """

    def __init__(
        self,
        recorder: Recorder,
        take: Callable[[Decisions], None],
        send: Callable[[Message], None],
    ) -> None:
        self.taken = self.late = self._gone = 0
        self._recorder, self._take, self._send = recorder, take, send
        self._next = recorder.receipts(MAX_SENDERS)  # the number that is due from each sender
        self._made: dict[int, int] = {}  # how many each is known to have published
        self._asked_at = 0.0

    @property
    def missing(self) -> int:
        """Decisions that were made and have not arrived, be it yet or for good."""
        return self._gone + sum(self._owed(sender) for sender in self._made)

    def on_status(self, status: Status) -> None:
        if status.sender is not None and status.state in ("running", "waiting"):
            self._heard(status.sender, status.decisions)

    def on_decisions(self, message: Decisions) -> None:
        if (sender := message.sender) is None:
            self._take(message)
            return
        due, stop = self._next.get(sender, 0), message.first + len(message.decisions)
        late = isinstance(message, LateDecisions)
        if stop > due and (late or message.first <= due):
            if (gone := message.first - due) > 0:
                self._gone += gone
                log.warning("%d decisions are gone for good.", gone, extra={"event": "gone"})
            fresh = message.decisions[max(due - message.first, 0) :]
            self._next[sender] = stop
            self._asked_at = 0.0
            self.taken += len(fresh)
            self.late += len(fresh) if late else 0
            with self._recorder.receipt(sender, stop):
                self._take(message.model_copy(update={"decisions": fresh}))
        self._heard(sender, stop)

    def _owed(self, sender: int) -> int:
        return max(self._made[sender] - self._next.get(sender, 0), 0)

    def _heard(self, sender: int, made: int) -> None:
        self._made[sender] = max(self._made.pop(sender, 0), made)
        if self._owed(sender) and time.monotonic() > self._asked_at + ASK_AGAIN_S:
            self._asked_at = time.monotonic()
            self._send(Missed(sender=sender, first=self._next.get(sender, 0)))
        if len(self._made) > MAX_SENDERS:
            oldest = next(iter(self._made))
            del self._made[oldest]
            self._next.pop(oldest, None)
