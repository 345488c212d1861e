import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from neurojam.core import InputError
from neurojam.core.errors import in_json, spelled
from neurojam.core.workers import Worker, WorkerBusy, WorkerError, WorkerLost

TASKS = """
import os, stat, time
from neurojam.core.errors import InputError, option
from neurojam.core.progress import RateNote

class Refused(InputError): ...

def refuse():
    raise Refused(f"Add {option('timing', 'mini')}.")

def hoard():
    raise MemoryError

def standard_input():
    import scipy.linalg
    return stat.S_ISFIFO(os.fstat(0).st_mode), os.read(0, 1)

def count(progress):
    for step in range(1000):
        print("chatter", flush=True)
        progress(step / 1000, RateNote.of(1 / step) if step in (3, 7) else "plain")

def linger(progress):
    progress(0, str(os.getpid()))
    time.sleep(100)
"""
SCRIPT = """
from neurojam.core.workers import Worker
Worker().call("worker_tasks:linger", progress=lambda done, pid: print(pid, flush=True))
"""


@pytest.fixture
def worker(tmp_path, monkeypatch):
    (tmp_path / "worker_tasks.py").write_text(TASKS)
    monkeypatch.syspath_prepend(tmp_path)
    with closing(Worker(low_priority=True, max_calls=2)) as worker:
        yield worker


def test_calls_share_one_process_of_low_priority_which_ends_on_closing(worker):
    process = psutil.Process(worker.call(os.getpid))
    assert worker.call("builtins:int", "ff", base=16) == 255
    assert worker.call(os.getpid) == process.pid != os.getpid()
    if sys.platform == "win32":
        assert process.nice() == psutil.BELOW_NORMAL_PRIORITY_CLASS
    else:
        assert process.nice() == min(psutil.Process().nice() + 10, 19)
    worker.close()
    assert not process.is_running()
    with pytest.raises(WorkerLost):
        worker.call(os.getpid)


def test_errors_arrive_in_the_callers_spelling_and_import_nothing(worker):
    pid = worker.call(os.getpid)
    with pytest.raises(InputError, match=r"^Add timing='mini'\.$"):
        worker.call("worker_tasks:refuse")
    with spelled(in_json), pytest.raises(InputError, match='"timing": "mini"'):
        worker.call("worker_tasks:refuse")
    with pytest.raises(WorkerError, match=r"fault in neurojam.*ZeroDivisionError"):
        worker.call(divmod, 1, 0)
    with pytest.raises(WorkerError, match="cannot pickle"):
        worker.call("threading:Lock")
    assert "worker_tasks" not in sys.modules
    assert worker.call(os.getpid) == pid


def test_plain_notes_are_thinned_out_and_those_with_a_value_all_arrive(worker):
    notes = []
    worker.call("worker_tasks:count", progress=lambda done, note: notes.append(note))
    assert [note.rate for note in notes if note != "plain"] == [1 / 3, 1 / 7]
    assert 0 < notes.count("plain") < 500


def test_what_is_printed_while_the_process_starts_is_no_answer(worker, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('hello', end='', flush=True)")
    assert worker.call(abs, -3) == 3


def test_no_thread_waits_on_standard_input_which_would_hang_scipy_on_windows(worker):
    assert worker.call("worker_tasks:standard_input") == (False, b"")


@pytest.mark.only_on("linux", "darwin", why="Windows has no Ctrl-Z")
def test_a_worker_is_in_the_group_that_ctrl_z_stops_and_never_hears_ctrl_c(worker):
    assert worker.call("os:getpgrp") == os.getpgrp()
    pid = worker.call("os:getpid")
    os.kill(pid, signal.SIGINT)
    assert worker.call("os:getpid") == pid
    assert signal.SIGINT not in signal.pthread_sigmask(signal.SIG_BLOCK, [])


def test_a_process_that_dies_is_replaced(worker, capfd):
    first = worker.call(os.getpid)
    with pytest.raises(WorkerLost, match="lack of memory"):
        worker.call("worker_tasks:hoard")
    assert not psutil.pid_exists(first) and capfd.readouterr().err == ""
    with pytest.raises(WorkerLost, match="status 9"):
        worker.call(os._exit, 9)
    idle = worker.call(os.getpid)
    psutil.Process(idle).kill()
    worker._process.wait()
    assert worker.call(os.getpid) != idle


def test_raising_from_progress_cancels_the_call(worker):
    def cancel(done, pid):
        raise InputError(pid)

    with pytest.raises(InputError) as raised:
        worker.call("worker_tasks:linger", progress=cancel)
    assert not psutil.pid_exists(int(str(raised.value)))
    assert worker.call(abs, -3) == 3


def test_waiting_calls_are_bounded_and_closing_ends_them_all(worker):
    running = threading.Event()
    with ThreadPoolExecutor(3) as threads:
        first = threads.submit(
            worker.call, "worker_tasks:linger", progress=lambda *_: running.set()
        )
        running.wait()
        others = [threads.submit(worker.call, os.getpid) for _ in range(2)]
        while not any(each.done() for each in others):
            time.sleep(0.01)
        worker.close()
    assert isinstance(first.exception(), WorkerLost)
    assert {type(each.exception()) for each in others} == {WorkerBusy, WorkerLost}


def test_a_script_needs_no_guard_and_its_worker_does_not_outlive_sigkill(tmp_path):
    (tmp_path / "worker_tasks.py").write_text(TASKS)
    (tmp_path / "script.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE
    ) as script:
        pid = int(script.stdout.readline())
        script.kill()
    deadline = time.monotonic() + 50  # Its call would take 100 s.
    with suppress(psutil.NoSuchProcess):
        while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
