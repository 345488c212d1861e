"""Machines for which pylsl's wheel holds no library, and those that cannot close LSL's ports."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from importlib.util import find_spec
from pathlib import Path

import pytest

from neurojam.audit import evaluate_live
from neurojam.core import InputError, confine
from neurojam.core.live import lsl
from neurojam.core.network import TOKEN_FILE
from neurojam.streamer.export import write_recording
from waiting import until

on_linux = pytest.mark.only_on("linux", why="elsewhere pylsl has its library")


@pytest.fixture
def files(tmp_path, monkeypatch, toy_decoder, toy_recording):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(TOKEN_FILE, str(tmp_path / "token"))
    monkeypatch.setenv("NEUROJAM_HOME", str(tmp_path / "home"))
    toy_decoder.save("toy")
    write_recording(toy_recording(1, n_trials=4), tmp_path / "unseen_raw.fif")


@pytest.fixture
def bare(tmp_path, files):
    """Runs Python with pylsl as its plain wheel installs it, and with or without mne-lsl."""
    site = tmp_path / "site"
    installed = Path(find_spec("pylsl").origin).parent
    shutil.copytree(installed, site / "pylsl", ignore=shutil.ignore_patterns("liblsl*"))
    environment = {key: value for key, value in os.environ.items() if key != "PYLSL_LIB"}
    environment["PYTHONPATH"] = os.pathsep.join([str(site), *sys.path])

    def run(*arguments, mne_lsl=False, **variables):
        if not mne_lsl:
            (site / "mne_lsl.py").touch()
        command = [sys.executable, "-P", *arguments]
        return subprocess.run(command, env=environment | variables, capture_output=True, text=True)

    return run


def doctor(bare, **options):
    done = bare("-m", "neurojam.cli", "doctor", "--device=cpu", "--json", **options)
    return done.returncode, json.loads(done.stdout)["checks"]


@on_linux
def test_the_library_of_mne_lsl_carries_a_live_run(bare):
    code, checks = doctor(bare, mne_lsl=True)
    assert (code, checks["lsl"]["state"]) == (0, "ok")
    assert "mne_lsl" in checks["lsl"]["detail"]
    command = "-m neurojam.cli evaluate toy unseen_raw.fif --live --speed 50 --json"
    live = json.loads(bare(*command.split(), mne_lsl=True).stdout)["live"]
    assert (live["samples_lost"], live["same_as_offline"]) == (0, True)


@on_linux
def test_an_outlet_of_that_library_ends_its_readers_and_frees_its_port(bare):
    script = """
import sys, uuid, numpy as np, psutil
from neurojam.core.live import lsl
from neurojam.core.live.frames import EXTRAS, Layout
from neurojam.core.confine import PORTS
lsl.LINGER_S = 0.01
for _ in range(8):
    with lsl.Outlet(name := uuid.uuid4().hex, Layout(ch_names=("Cz",), sfreq=100)) as outlet:
        while not (inlet := lsl.Inlet.open(name)):
            pass
        outlet.push(np.ones((1, 1 + len(EXTRAS))), np.ones(1))
        assert len(inlet.pull(60)[0]) == 1
    try:
        sys.exit(f"It was left waiting, and got {inlet.pull(10)}")
    except lsl.StreamLost:
        del inlet
assert not [each for each in psutil.Process().net_connections("tcp") if each.laddr.port in PORTS]
"""
    done = bare("-c", script, mne_lsl=True)
    assert done.returncode == 0, done.stderr


@on_linux
def test_a_feed_that_left_its_connection_open_gives_way_to_its_successor(monkeypatch):
    monkeypatch.setattr(lsl, "QUIET_S", 0.1)
    name = uuid.uuid4().hex
    script = f"from {lsl.__name__} import MarkerOutlet; kept = MarkerOutlet({name!r}); input()"

    def is_lost():
        try:
            inlet.pull(0.1)
        except lsl.StreamLost:
            return True
        return False

    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as earlier:
        try:
            inlet = until(lambda: lsl.ForeignInlet.open(name))
            with lsl.MarkerOutlet(name):  # A namesake does not displace one that still answers.
                assert not any(is_lost() for _ in range(10))
            earlier.send_signal(signal.SIGSTOP)
            assert not any(is_lost() for _ in range(6))  # Silence alone may be a pause.
            with lsl.MarkerOutlet(name):
                until(is_lost)
        finally:
            earlier.kill()


def test_markers_are_read_while_a_successor_is_looked_for(monkeypatch):
    looking, pulled = threading.Event(), threading.Event()

    def slow_search(name):
        looking.set()
        assert pulled.wait(60)
        return []

    with lsl.MarkerOutlet(name := uuid.uuid4().hex) as outlet:
        inlet = until(lambda: lsl.ForeignInlet.open(name))
        monkeypatch.setattr(lsl, "find", slow_search)
        inlet._silence.since -= lsl.QUIET_S
        inlet.pull(0)
        assert looking.wait(60)
        outlet.push("cue", lsl.clock())
        assert inlet.pull(60)[0] == [["cue"]]
        pulled.set()


@on_linux
def test_with_no_library_the_live_commands_say_what_to_install(bare):
    code, checks = doctor(bare)
    assert [name for name, each in checks.items() if each["state"] == "failed"] == ["lsl"]
    assert code == 1 and "pip install --upgrade mne-lsl" in checks["lsl"]["detail"]
    for command in ("demo", "jam", "stream unseen_raw.fif"):
        done = bare("-m", "neurojam.cli", *command.split())
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
        assert "Cannot load liblsl" in done.stderr and "PYLSL_LIB" in done.stderr
    assert not Path("home").exists()  # Nothing was trained first.


@on_linux
def test_a_file_that_is_no_library_is_named(bare):
    done = bare("-m", "neurojam.cli", "demo", mne_lsl=True, PYLSL_LIB=str(Path("toy").absolute()))
    assert done.returncode == 2 and "toy' found but could not be loaded" in done.stderr


@on_linux
def test_only_the_live_modules_need_a_library(bare):
    script = """
import json, pkgutil, neurojam
from neurojam.core import InputError
need = []
for top in ("audit", "cli", "core", "dashboard", "decoder", "jammer", "streamer"):
    package = pkgutil.resolve_name(f"neurojam.{top}")
    for module in pkgutil.walk_packages(package.__path__, f"neurojam.{top}.", lambda name: None):
        try:
            if not module.name.endswith("__main__"):
                __import__(module.name)
        except InputError as error:
            need += [module.name] if "liblsl" in str(error) else []
print(json.dumps(need))
"""
    done = bare("-c", script)
    assert done.returncode == 0, done.stderr
    live = {"audit.live", "core.liblsl", "core.live.lsl"}
    live |= {"decoder.service", "jammer.service", "streamer.service"}
    assert {name.removeprefix("neurojam.") for name in json.loads(done.stdout)} == live


@pytest.fixture(params=["Windows", "Linux before 5.7"])
def cannot_close_ports(request, monkeypatch):
    def refuse(sock):
        raise PermissionError(1, "Operation not permitted")

    monkeypatch.setattr(confine, "_network", None)
    if request.param == "Windows":
        monkeypatch.setattr(confine, "CAN_CONFINE", False)
    else:
        monkeypatch.setattr(confine, "tie_to_loopback", refuse)


@pytest.mark.quick
@pytest.mark.usefixtures("files", "cannot_close_ports")
@pytest.mark.parametrize(
    "command",
    [
        "demo --home home",
        "stream unseen_raw.fif",
        "jam",
        "decode toy --source amplifier",
        "evaluate toy unseen_raw.fif --live",
    ],
)
def test_ports_that_cannot_be_closed_need_the_network_option(neurojam, command):
    code, _, message = neurojam(*command.split())
    assert code == 2 and "16572 to 16635 in the firewall, and then add --network." in message
    assert not Path("home").exists()


@pytest.mark.quick
@pytest.mark.usefixtures("files", "cannot_close_ports")
def test_no_outlet_is_made_without_it(neurojam, monkeypatch):
    monkeypatch.delattr(lsl.pylsl, "StreamOutlet")
    with pytest.raises(InputError, match="network=True"):
        lsl.MarkerOutlet("markers")
    with pytest.raises(InputError, match="network=True"):
        evaluate_live("toy", "unseen_raw.fif")
    code, printed, _ = neurojam("doctor", "--device=cpu", "--json")
    assert code == 1 and "add --network" in json.loads(printed)["checks"]["lsl"]["detail"]


@pytest.mark.quick
def test_lsl_takes_our_settings_under_any_users_name_and_its_logs_do_not_pile_up(tmp_path):
    (folder := tmp_path / "José").mkdir()
    program = "from neurojam.core.confine import confine_discovery; confine_discovery()"
    for _ in range(2):
        environment = os.environ | {"TMPDIR": str(folder)}
        subprocess.run([sys.executable, "-c", program], env=environment, check=True)
    assert len(list(folder.iterdir())) == (1 if sys.platform == "win32" else 0)
