"""A full disk and SIGKILL leave the old file or the new one, and a history that opens."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from neurojam.core import InputError
from neurojam.dashboard.history.database import prepare
from neurojam.dashboard.jobs.queue import Jobs

WRITER = """
import itertools, sys
from pathlib import Path
from neurojam.core.storage import write_atomically
from neurojam.core.live.messages import Decision
from neurojam.dashboard.history.recorder import Recorder
home = Path(sys.argv[1])
recorder = Recorder(home)
numbers = itertools.count(recorder.receipts(1).get(7, 0))
facts = dict(kind="window", recording=0, segment=0, cue=None, label=None, swap=0, latency_ms=1)
facts |= dict(clean="a", jammed="a", clean_probabilities=(1,), jammed_probabilities=(1,))

def store(count):
    for number in itertools.islice(numbers, count):
        with recorder.receipt(7, number + 1):
            recorder.decision(Decision(index=number, **facts), 0)
    recorder.flush()
"""

UNTIL_KILLED = """
for turn in itertools.count():
    write_atomically(home / "files/it", bytes([turn % 256]) * 2**23)
    store(50)
    print(flush=True)
"""

ON_A_SMALL_DISK = """
import json, shutil, sqlite3
write_atomically(home / "files/it", b"old")
store(10)
(home / "filler").write_bytes(bytes(shutil.disk_usage(home).free))
try:
    write_atomically(home / "files/it", bytes(10**5))
except ValueError as error:
    seen = {"error": str(error)}
store(2000)
seen |= {"trouble": recorder.trouble}
seen |= {"files": {path.name: path.read_text() for path in (home / "files").iterdir()}}
(home / "filler").unlink()
store(10)
query = "SELECT count(*), (SELECT * FROM pragma_integrity_check) FROM decisions"
history = sqlite3.connect(recorder.path).execute(query).fetchone()
print(json.dumps(seen | {"later": recorder.trouble, "history": history}))
"""


def test_sigkill_while_writing(tmp_path):
    command = [sys.executable, "-c", WRITER + UNTIL_KILLED, tmp_path]
    for delay_s in (0.002, 0.007, 0.02):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
            assert writer.stdout.readline()
            with pytest.raises(subprocess.TimeoutExpired):
                writer.wait(delay_s)
            writer.kill()
        for path in (tmp_path / "files").iterdir():
            content = path.read_bytes()
            assert content == content[:1] * 2**23
        with closing(sqlite3.connect(tmp_path / "history.sqlite")) as history:
            assert history.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            counts = "SELECT count(*), count(DISTINCT sample), (SELECT taken FROM receipts)"
            assert len(set(history.execute(f"{counts} FROM decisions").fetchone())) == 1


def test_a_full_disk(new_host, tmp_path):
    small = ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs -o size=4m none "$0"; exec "$@"']
    command = [*small, tmp_path, sys.executable, "-c", WRITER + ON_A_SMALL_DISK, tmp_path]
    seen = json.loads(subprocess.check_output(command))
    assert "No space left" in seen["error"]
    assert "not being saved" in seen["trouble"]
    assert (seen["files"], seen["later"], seen["history"]) == ({"it": "old"}, "", [2020, "ok"])


def test_a_newer_history_is_refused_by_name(tmp_path):
    with closing(sqlite3.connect(prepare(tmp_path))) as history:
        history.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="history format 99"):
        prepare(tmp_path)


def test_a_newer_job_is_left_out_by_name(tmp_path, caplog):
    for name, version in (("ours", 1), ("newer", 99)):
        (folder := tmp_path / "jobs" / name).mkdir(parents=True)
        record = {"format": version, "id": name, "kind": "patch", "created": "2026-01-01T00:00Z"}
        (folder / "job.json").write_text(json.dumps(record))
    with closing(Jobs(tmp_path)) as jobs:
        assert [job.id for job in jobs.latest()] == ["ours"]
    assert "job format 99" in caplog.text
