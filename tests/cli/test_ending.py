"""How a command ends when memory, its terminal or its user's patience runs out."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch

from neurojam.core import InputError
from neurojam.core.workers import WorkerLost
from waiting import until

has_signals = pytest.mark.only_on("linux", "darwin", why="Windows cannot send one process a signal")
has_limits = pytest.mark.only_on("linux", why="only Linux enforces a limit of memory")

# The console script, with one more command. It holds a decoder in a temporary folder, and runs
# the text that it is given.
PROGRAM = """
import ctypes, os, signal, sys, threading, time
from neurojam.cli import main
from neurojam.cli.app import app
from neurojam.core.live.service import stop_signal
from neurojam.core.scratch import scratch_folder

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits none.

def wait():
    print("ready", flush=True)
    while True:
        time.sleep(0.05)

@app.command()
def work(text: str):
    with scratch_folder() as folder:
        (folder / "decoder.safetensors").write_bytes(b"secret")
        exec(text, globals())

main()
"""
# The console script, and Ctrl-C when it first asks for a module.
PRESSING = """
import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
wanted = sys.argv.pop(1)

class Keyboard:
    def find_spec(self, name, *_):
        if name == wanted:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt as error:
                raise ImportError("as a compiled module reports it") from None

sys.meta_path.insert(0, Keyboard())
from neurojam.cli import main
main()
"""


@pytest.fixture
def start(tmp_path):
    """Starts Python with a temporary folder of its own, which must be empty afterwards."""
    (folder := tmp_path / "temporary").mkdir()

    @contextmanager
    def start(*arguments, before=(), environment=None, **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        environment = os.environ | {"TMPDIR": str(folder)} | (environment or {})
        command = [*before, sys.executable, *arguments]
        with subprocess.Popen(command, env=environment, cwd=tmp_path, **streams) as process:
            try:
                yield process
            finally:
                process.kill()
        assert not list(folder.iterdir())

    start.folder = folder
    return start


def outcome(process):
    _, said = process.communicate(timeout=120)
    return process.returncode, said.decode().splitlines()


@pytest.mark.parametrize("module", ["neurojam.core", "typer", "numpy", "torch"])
def test_ctrl_c_during_an_import(start, module):
    with start("-c", PRESSING, module, "train", "simulated:mi", "--out=new") as process:
        assert outcome(process) == (130, ["Stopped by Ctrl-C."])


def test_the_console_script_imports_nothing_before_it_listens(start):
    text = "import sys; old = {*sys.modules}; import neurojam.cli; print(*{*sys.modules} - old)"
    with start("-c", text) as process:
        assert {*process.stdout.read().split()} - {b"neurojam"} == {b"neurojam.cli"}


@pytest.mark.parametrize(
    "text",
    [
        "signal.raise_signal(2)",
        "try: signal.raise_signal(2)\nexcept BaseException: raise RuntimeError('in disguise')",
        "try: signal.raise_signal(2)\nexcept BaseException: pass",
        "try: signal.raise_signal(2)\nexcept BaseException: signal.raise_signal(2); wait()",
        "class Late:\n def __del__(self): signal.raise_signal(2)\nLate(); wait()",
    ],
    ids=["plain", "disguised", "swallowed", "twice", "in a finalizer"],
)
def test_ctrl_c_is_neither_a_fault_nor_a_success(start, text):
    with start("-c", PROGRAM, "work", text) as process:
        assert outcome(process) == (130, ["Stopped by Ctrl-C."])


@has_signals
def test_a_schedulers_sigterm_stops_a_command_that_nohup_keeps_from_sighup(start):
    nohup = ["sh", "-c", 'trap "" HUP && exec "$@"', "sh"]  # macOS's own needs a console.
    with start("-c", PROGRAM, "work", "wait()", before=nohup) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGHUP)
        process.terminate()
        assert outcome(process) == (143, ["Stopped by SIGTERM."])


def test_a_killed_command_leaves_no_decoder(start):
    with start("-c", PROGRAM, "work", "wait()") as process:
        process.stdout.readline()
        assert list(start.folder.glob("*/decoder.safetensors"))
        process.kill()
        until(lambda: not list(start.folder.iterdir()), timeout=60)


@has_signals
@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("wait()", 129),
        ("s = stop_signal(); print('ready', flush=True)\nwhile not s.wait(0.05): print(1)", 0),
    ],
    ids=["command", "service"],
)
def test_a_closed_terminal(start, text, status):
    ours, theirs = os.openpty()
    takes_it = (
        "import fcntl, signal, termios; fcntl.ioctl(1, termios.TIOCSCTTY, 0)\n"
        "signal.signal(signal.SIGHUP, signal.SIG_DFL)\n"
    )
    streams = {"stdout": theirs, "stderr": theirs, "start_new_session": True}
    with start("-c", takes_it + PROGRAM, "work", text, **streams) as process:
        os.close(theirs)
        with open(ours, "rb") as terminal:  # noqa: PTH123
            assert terminal.readline().strip() == b"ready"
        assert process.wait(120) == status


def test_a_reader_that_leaves_is_no_failed_gate(start):
    text = "from neurojam.cli.output import out\nwhile True: out.print('row')"
    with start("-c", PROGRAM, "work", text) as process:
        process.stdout.close()
        assert (process.wait(120), process.stderr.read()) == (141, b"")


def test_work_goes_on_without_its_messages_and_prints_any_character(start):
    text = (
        "from neurojam.cli.output import err, out; sys.stdin.read()\n"
        "err.print('10%'); out.print('5 \\xb5V \\u2192 done')"
    )
    options = {"environment": {"PYTHONIOENCODING": "cp1252"}, "stdin": subprocess.PIPE}
    with start("-c", PROGRAM, "work", text, **options) as process:
        process.stderr.close()
        process.stdin.close()
        assert (process.stdout.read().strip(), process.wait(120)) == (b"5 \xb5V \\u2192 done", 0)


@pytest.mark.only_on("linux", why="it needs /dev/full")
def test_output_that_cannot_be_written_is_no_success(start):
    with (
        Path("/dev/full").open("wb") as full,
        start("-c", PROGRAM, "work", "print(1)", stdout=full) as process,
    ):
        assert outcome(process) == (2, ["Error: Cannot write the output: No space left on device."])


@has_limits
def test_a_log_goes_on_once_its_disk_has_room_again(start, tmp_path):
    text = (
        "from resource import *; most = getrlimit(RLIMIT_FSIZE)[1]\n"
        "setrlimit(RLIMIT_FSIZE, (0, most)); print('full', file=sys.stderr)\n"
        "setrlimit(RLIMIT_FSIZE, (most, most)); print('room', file=sys.stderr)"
    )
    with (tmp_path / "log").open("w") as log, start("-c", PROGRAM, "work", text, stderr=log) as run:
        assert run.wait(120) == 0
    assert (tmp_path / "log").read_text().endswith("room\n")


def limited(mebibytes, kind="v"):
    return ["sh", "-c", f'ulimit -{kind} {mebibytes << 10} && exec "$@"', "sh"]


@has_limits
@pytest.mark.parametrize("mebibytes", [50, 300])
def test_a_limit_of_memory_that_the_libraries_do_not_fit_in(start, mebibytes):
    words = ["-m", "neurojam.cli", "train", "simulated:mi", "--out=new"]
    with start(*words, before=limited(mebibytes)) as process:
        status, [line] = outcome(process)
    assert status == 2
    assert "lack of memory" in line and f"limit of {mebibytes} MiB" in line


@has_limits
@pytest.mark.parametrize(
    ("text", "status"), [("ctypes.CDLL(None).exit(1)", 2), ("sys.exit(1)", 1), ("pass", 0)]
)
def test_a_library_that_gives_up_under_a_limit_is_no_failed_gate(start, text, status):
    with start("-c", PROGRAM, "work", text, before=limited(2**16)) as process:
        assert outcome(process) == (status, [])
        until(lambda: not list(start.folder.iterdir()), timeout=60)


@has_limits
def test_scipy_is_not_loaded_where_its_blas_would_hang(start):
    text = (
        "import mmap, psutil, scipy; used = psutil.Process().memory_info().vms\n"
        "held = mmap.mmap(-1, (16384 - 48 << 20) - used, prot=0); import scipy.linalg"
    )
    with start("-c", PROGRAM, "work", text, before=limited(16384)) as process:
        status, [line] = outcome(process)
    assert status == 2 and "lack of memory" in line


@has_limits
def test_address_space_does_not_count_against_a_limit_of_data(start):
    text = "import mmap; held = mmap.mmap(-1, 2**33, mmap.MAP_PRIVATE, prot=0); 1 / 0"
    with start("-c", PROGRAM, "work", text, before=limited(2048, "d")) as process:
        assert outcome(process)[0] == 4


def test_a_thread_that_runs_out_of_memory_ends_the_command(start):
    text = "def hoard(): raise MemoryError\nthreading.Thread(target=hoard).start(); wait()"
    with start("-c", PROGRAM, "work", text) as process:
        status, [line] = outcome(process)
    assert status == 2 and "lack of memory" in line


def raising(error, cause=None):
    def fail():
        raise error from cause

    return fail


@pytest.mark.parametrize(
    "fail",
    [
        lambda: bytearray(2**60),
        lambda: np.empty(2**57),
        lambda: torch.empty(2**57),
        raising(RuntimeError("can't start new thread")),
        raising(OSError("[WinError 1455] Error loading torch_cpu.dll")),
        raising(InputError("It is damaged. Make it again."), MemoryError()),
        raising(WorkerLost("Stopped for lack of memory (std::bad_alloc).")),
    ],
)
def test_a_lack_of_memory_is_one_line(neurojam, monkeypatch, fail):
    monkeypatch.setattr("neurojam.cli.app.run", fail)
    status, printed, said = neurojam("list")
    assert (status, printed, said.count("\n")) == (2, "", 1)
    assert said.startswith("Error: ") and said.count("lack of memory") == 1


def test_other_errors_are_not_taken_for_it(neurojam, monkeypatch):
    monkeypatch.setattr("neurojam.cli.app.run", raising(InputError("No bad_alloc.edf here.")))
    assert neurojam("list") == (2, "", "Error: No bad_alloc.edf here.\n")
    monkeypatch.setattr("neurojam.cli.app.run", raising(own := RuntimeError("shapes differ"), own))
    status, _, said = neurojam("list")
    assert status == 4 and "Traceback" in said and "fault in neurojam" in said


def test_a_lack_of_memory_does_not_weaken_an_attack():
    from neurojam.decoder.external.classifier import failing

    with pytest.raises(MemoryError), failing("it has no gradient"):
        torch.empty(2**57)
