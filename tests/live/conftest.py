"""A bench on real LSL and a real broker, whose services run on threads of the test."""

import socket
import subprocess
import sys
import threading
import uuid
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import psutil
import pytest

from neurojam.core import Event, Recording, Template
from neurojam.core.confine import PORTS, confine_discovery
from neurojam.core.live import messages
from neurojam.core.live.address import BenchAddress, free_port
from neurojam.core.live.fetch import FILE_ROUTE
from neurojam.core.live.lsl import Inlet, find
from neurojam.core.live.mqtt import MqttClient
from neurojam.core.storage import file_hash
from neurojam.jammer.service import RelayService
from neurojam.streamer import simulate
from neurojam.streamer.service.replay import Playlist, ReplayService
from waiting import until

HEARD = [kind for kind in messages.Message.__subclasses__() if kind is not messages.Swap]


@pytest.fixture(autouse=True)
def _lsl_stays_here():
    confine_discovery()


def _is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
        return True


@pytest.fixture(autouse=True)
def _lsl_has_ports():
    """A closed stream's port stays taken for a minute, and quick tests would use them all up."""
    until(lambda: sum(map(_is_free, PORTS)) >= len(PORTS) // 2)


class BrokerProcess:
    def __init__(self, port, command):
        self.port, self.command = port, command
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stderr=subprocess.DEVNULL)
        until(self._taken)

    def _taken(self):
        listening = psutil.Process(self.process.pid).net_connections("tcp")
        return any(item.laddr.port == self.port for item in listening)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture(scope="session")
def broker(request, tmp_path_factory):
    """The embedded broker, or Mosquitto where a test asks for it by parameter."""
    port = free_port()
    command = [sys.executable, "-m", "neurojam.cli", "broker", f"--port={port}"]
    if getattr(request, "param", None) == "mosquitto":
        config = tmp_path_factory.mktemp("mosquitto") / "mosquitto.conf"
        config.write_text(
            f"listener {port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n"
        )
        command = [request.getfixturevalue("mosquitto"), "-c", str(config)]
    running = BrokerProcess(port, command)
    yield running
    running.kill()


@pytest.fixture
def bench(broker):
    return BenchAddress(f"127.0.0.1:{broker.port}", uuid.uuid4().hex[:8])


class Rig:
    """Plays the dashboard's part: serves files, asks for swaps and hears every message."""

    def __init__(self, bench, stack):
        self.bench, self._stack = bench, stack
        self.heard = defaultdict(list)
        self.files = files = {}

        class Files(BaseHTTPRequestHandler):
            def do_GET(self):
                self.send_response(200 if self.path in files else 404)
                self.end_headers()
                self.wfile.write(files.get(self.path, b""))

            def log_message(self, *arguments):
                pass

        server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Files))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        stack.callback(server.shutdown)
        self.url = f"http://127.0.0.1:{server.server_port}"
        handlers = {kind: self.heard[kind].append for kind in HEARD}
        self.link = stack.enter_context(MqttClient(bench, None, handlers))
        self._threads = stack.enter_context(ThreadPoolExecutor(8))

    def start(self, make):
        """Run the service that ``make(stop)`` builds. Returns its future, which has ``stop``."""
        stop = threading.Event()
        future = self._threads.submit(make(stop).run)
        future.add_done_callback(lambda done: print("A service ended:", repr(done.exception())))
        future.stop = lambda: (stop.set(), future.result(60))
        self._stack.callback(stop.set)
        return future

    def stream(self, recordings, start=0, **options):
        playlist, options["dashboard"] = Playlist(recordings, start), self.url
        return self.start(lambda stop: ReplayService(self.bench, playlist, stop, **options))

    def jam(self):
        return self.start(lambda stop: RelayService(self.bench, self.url, stop))

    def decode(self, decoder):
        from neurojam.decoder.service.service import DecoderService

        self.link.send(messages.WantedDecoder(sha256=self.offer(decoder.to_bytes())))
        return self.start(lambda stop: DecoderService(self.bench, self.url, stop, device="cpu"))

    def offer(self, content):
        self.files[FILE_ROUTE.format(sha256=file_hash(content))] = content
        return file_hash(content)

    def status(self, service):
        mine = [status for status in self.heard[messages.Status] if status.service == service]
        return mine[-1] if mine else messages.Status(service=service, state="starting")

    def wait_state(self, service, state):
        until(lambda: self.status(service).state == state)
        return self.status(service)

    def ask(self, swap):
        self.link.send(swap)
        return until(
            lambda: (
                [item for item in self.heard[messages.SwapConfirmed] if item.swap.id == swap.id]
                + [item for item in self.heard[messages.SwapRefused] if item.id == swap.id]
            )
        )[0]

    def swap(self, template, gain=1.0):
        sha256 = template and self.offer(template.to_bytes())
        return self.ask(messages.Swap(sha256=sha256, gain=gain))

    def pause(self, paused=True):
        self.link.send(messages.Playback(paused=paused))
        return self.wait_state("streamer", "paused" if paused else "running")

    def order(self, **changes):
        """The streamer's refusal of a ``Playback``, or None."""
        self.link.send(order := messages.Playback(**changes))
        answers = self.heard[messages.PlaybackAnswer]
        return until(lambda: [item for item in answers if item.id == order.id])[0].refusal

    def decisions(self):
        return [item for batch in self.heard[messages.Decisions] for item in batch.decisions]

    def open(self, role, after=None):
        """With ``after``, its successor. liblsl can crash if an outlet closes as a reader joins."""
        if after:
            name = self.bench.stream(role)
            until(lambda: (found := find(name)) and all(each.uid() != after.uid for each in found))
        return until(lambda: Inlet.open(self.bench.stream(role)))

    @staticmethod
    def read(inlet, n_times):
        """At least ``n_times`` rows and their timestamps."""
        parts = []

        def enough():
            while sum(len(stamps) for _, stamps in parts) < n_times:
                parts.append(inlet.pull(0.1))
                if not len(parts[-1][1]):
                    return False
            return True

        until(enough)
        return tuple(np.concatenate(column) for column in zip(*parts, strict=True))


@pytest.fixture
def rig(bench):
    with ExitStack() as stack:
        yield Rig(bench, stack)


@pytest.fixture
def recording():
    """Ten seconds of three channels, with events at both ends and two on one sample."""
    data = np.random.default_rng(0).normal(0, 20, (3, 1000)).astype(np.float32)
    events = [(0, "a"), (300, "b"), (300, "a"), (640, "<b> & 'c'"), (999, "b")]
    return Recording("noise", data, 100.0, ("C3", "Cz", "C4"), tuple(Event(*e) for e in events))


@pytest.fixture(scope="session")
def template_for():
    def make(recording, timing="free", *, xi=0.5, seed=0):
        n_channels = len(recording.ch_names)
        shape = (2, 20) if timing == "mini" else (n_channels, 170)
        return Template(
            np.random.default_rng(seed).uniform(-xi, xi, shape).astype(np.float32),
            np.full(n_channels, 10, np.float32),
            recording.ch_names,
            recording.sfreq,
            xi,
            timing,
            "stream",
            "noise",
            None,
            cue_labels=tuple(recording.event_counts()),
            block=64,
        )

    return make


@pytest.fixture(scope="session")
def decoder():
    from neurojam.decoder import train

    return train([simulate("mi", n_trials=24)], paradigm="mi", max_steps=30)


@pytest.fixture(scope="session")
def imagery():
    """Two short runs that the decoder has not seen."""
    return [simulate("mi", run=run, n_trials=8) for run in (2, 3)]
