"""Nothing is open to other hosts. Network namespaces play the hosts."""

import json
import os
import subprocess
import sys

import pytest

from neurojam.core.confine import CONFIG
from neurojam.streamer.export import write_recording

BENCH = """
import sys, threading
from neurojam.core.live import lsl
from neurojam.core.live.address import BenchAddress
from neurojam.core.live.broker import run_broker
from neurojam.core.live.frames import Layout
from neurojam.core.live.mqtt import MqttClient
if sys.argv[1] == "open":
    lsl.confine_ports = lambda: None
threading.Thread(target=run_broker, args=(1883, threading.Event()), daemon=True).start()
outlets = lsl.Outlet("eeg", Layout(ch_names=("Cz",), sfreq=100)), lsl.MarkerOutlet("markers")
while not (inlet := lsl.Inlet.open("eeg")):
    pass
with MqttClient(BenchAddress(), None, {}):
    print("ready", flush=True)
    sys.stdin.read()
"""

VISITOR = """
import json, socket, sys
tcp, udp = [], []
for port in [1883, *range(16571, 16580)]:
    with socket.socket() as probe:
        probe.settimeout(5)
        tcp += [port] * (probe.connect_ex((sys.argv[1], port)) == 0)
for port in range(16571, 16574):
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.settimeout(2)
        probe.connect((sys.argv[1], port))
        probe.send(b"LSL:timedata\\r\\n1 0.5\\r\\n")
        try:
            udp += [port] * bool(probe.recv(200))
        except OSError:
            pass
print(json.dumps([tcp, udp]))
"""

# What Linux before 5.7 answers to a user who is not root.
OLD_KERNEL = """
import socket
def setsockopt(self, level, name, *value, usual=socket.socket.setsockopt):
    if (level, name) == (socket.SOL_SOCKET, socket.SO_BINDTODEVICE):
        raise PermissionError(1, "Operation not permitted")
    return usual(self, level, name, *value)
socket.socket.setsockopt = setsockopt
"""


@pytest.mark.parametrize("ports", ["closed", "open"])
def test_another_host_hears_nothing_and_reaches_no_port(new_host, ports):
    host = new_host()
    ours, theirs = host.prefix, new_host().prefix
    command = [*ours, sys.executable, "-c", BENCH, ports]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bench:
        assert bench.stdout.readline() == b"ready\n"
        (cable,) = json.loads(
            subprocess.check_output([*ours, "ip", "-s", "-j", "l", "sh", "cable"])
        )
        answers = subprocess.check_output([*theirs, sys.executable, "-c", VISITOR, host.address])
    assert cable["stats64"]["tx"]["packets"] == 0
    # Without our fix the same visitor gets in, so it does see an open port.
    expected = [] if ports == "closed" else [16572, 16573]
    assert json.loads(answers) == [expected, expected]


@pytest.mark.parametrize(
    "spoil",
    [
        "import pylsl; pylsl.set_config_filename(str(confine.CONFIG)); pylsl.StreamInfo('early')",
        "confine.CONFIG = confine.Path(sys.argv[1])",
    ],
    ids=["too late", "cannot be parsed"],
)
def test_settings_that_lsl_has_not_taken_are_noticed(new_host, tmp_path, spoil):
    damaged = tmp_path / "lsl.cfg"
    damaged.write_text(f"# not a comment to liblsl\n{CONFIG.read_text()}")
    script = f"import sys; from neurojam.core import confine; {spoil}; confine.confine_discovery()"
    command = [*new_host().prefix, sys.executable, "-c", script, damaged]
    done = subprocess.run(command, capture_output=True, text=True)
    assert "InputError: LSL did not take the settings" in done.stderr


def test_where_ports_stay_open_a_bench_runs_with_the_network_option(
    new_host, tmp_path, toy_decoder, toy_recording
):
    (tmp_path / "sitecustomize.py").write_text(OLD_KERNEL)
    toy_decoder.save(tmp_path / "toy")
    write_recording(toy_recording(1, n_trials=4), tmp_path / "unseen_raw.fif")
    search = os.pathsep.join([str(tmp_path), *sys.path])
    environment = os.environ | {"PYTHONPATH": search, "NEUROJAM_TOKEN_FILE": "token"}
    command = [*new_host().prefix, sys.executable, "-m", "neurojam.cli", "evaluate", "toy"]
    command += ["unseen_raw.fif", "--live", "--speed=50", "--json"]
    options = {"cwd": tmp_path, "env": environment, "capture_output": True, "text": True}
    assert "add --network" in subprocess.run(command, **options).stderr
    live = json.loads(subprocess.run([*command, "--network"], **options).stdout)["live"]
    assert (live["samples_lost"], live["same_as_offline"]) == (0, True)
