"""Starting the embedded broker and the services: all four, or those that a feed needs."""

import secrets
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from pathlib import Path

from ...core import InputError, Progress, listing, silent
from ...core.confine import check_confinable, why_ports_stay_open
from ...core.live.address import LOOPBACK, BenchAddress, free_port, listens
from ...core.live.messages import SERVICES, Service, Status
from ...core.live.mqtt import MqttClient
from ...core.network import read_token
from ...core.waiting import WAKE_S
from .supervisor import Listener, Supervisor

START_S = 120.0
_READY = ("running", "paused", "finished")


class Pipeline:
    """A bench that ``launch`` has started."""

    def __init__(self, address: BenchAddress, port: int, supervisor: Supervisor) -> None:
        self.address = address
        self.url = f"http://{LOOPBACK}:{port}"
        self.supervisor = supervisor
        self.statuses: dict[Service, Status] = {}  # the last from each
        self.restarting = False
        self.may_finish: Sequence[str] = ()

    def wait(self, until: Callable[[], bool] = lambda: False, *, timeout: float = 0) -> None:
        """Block until something is true, by default for ever. Raises if a process ends.

        A service that ends over bad input raises its ``InputError`` here. While ``restarting``,
        one that ends or freezes is started again instead.
        """
        deadline = time.monotonic() + timeout
        while not until():
            self.supervisor.check(may_finish=self.may_finish, restart=self.restarting)
            if timeout and time.monotonic() > deadline:
                raise TimeoutError(f"Gave up waiting after {timeout:g} s ({self.describe()}).")
            time.sleep(0.02)

    def describe(self) -> str:
        statuses = self.statuses.copy()
        return "; ".join(f"{name}: {status.describe()}" for name, status in statuses.items())

    def _note(self, status: Status) -> None:
        self.statuses[status.service] = status

    def _reached(self, states: Sequence[str], progress: Progress) -> bool:
        """Whether every service is in one of these states."""
        ready = {name for name, each in self.statuses.copy().items() if each.state in states}
        missing = [name for name in SERVICES if name not in ready]
        progress(len(ready) / len(SERVICES), f"waiting for {listing(missing)}" if missing else "")
        return not missing


def replay_arguments(sources: Sequence[str], start: int, speed: float, loop: bool) -> list[str]:
    """Those of ``neurojam stream``. They must come last."""
    looping = ["--loop"] if loop else []
    return [f"--start={start}", f"--speed={speed}", *looping, "--", *sources]


@contextmanager
def launch(
    decoder: Path,
    sources: Sequence[str],
    *,
    home: Path,
    serve_options: Sequence[str] = (),
    port: int = 0,
    start: int = 0,
    speed: float = 1.0,
    loop: bool = False,
    hold: bool = False,
    device: str = "auto",
    trust_code: bool = False,
    feed: Sequence[str] = (),
    network: bool = False,
    progress: Progress = silent,
    on_log: Listener | None = None,
) -> Iterator[Pipeline]:
    """Run a bench with a run id of its own. The block is entered when every service is ready.

    ``sources`` are replayed in turn, the first from position ``start``. With ``hold`` the streamer
    stays ``paused`` before its first sample until the jammer has confirmed a swap, any swap.
    With ``trust_code`` the decoder service reads the file itself, and runs the code in it.
    A ``feed`` takes the place of ``sources``: the options of ``neurojam jam`` that name another
    program's stream. The block is then entered even while the services wait for that.
    A ``loop`` or a ``feed`` has no end, so ``Pipeline.wait`` restarts its services. A single pass
    is a measurement, which a restart would spoil. Logs go to ``home/logs``, and to ``on_log``.
    The streams stay on this machine. Where they cannot, it takes ``network`` to start them.
    ``port`` is the dashboard's, and 0 picks a free one. The dashboard is started as::

        neurojam serve --broker=HOST:PORT --run=ID --port=N --home=DIR [OPTIONS] -- DECODER

    It must send ``WantedDecoder``, serve that file and every template at ``FILE_ROUTE``, and
    report ``running`` through its ``MqttClient``. Leaving the block ends every process, and so do
    Ctrl-C, SIGTERM (as ``SystemExit``) and even SIGKILL.
    """
    check_confinable(network=network)
    opened = []
    if why_ports_stay_open():
        read_token(create=True)  # A service with --network asks for it.
        opened = ["--network"]
    port = broker_port = free_port(port)
    while broker_port == port:
        broker_port = free_port()
    address = BenchAddress(f"{LOOPBACK}:{broker_port}", secrets.token_hex(4))
    with ExitStack() as stack:
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
            stack.callback(signal.signal, signal.SIGTERM, signal.SIG_DFL)
        supervisor = stack.enter_context(Supervisor(Path(home, "logs") / f"{port}.jsonl", on_log))
        pipeline = Pipeline(address, port, supervisor)
        pipeline.may_finish = [] if loop else ["streamer"]
        supervisor.start("broker", ["broker", f"--port={broker_port}"])
        pipeline.wait(lambda: listens(broker_port), timeout=START_S)
        stack.enter_context(MqttClient(address, None, {Status: pipeline._note}))

        shared = [f"--broker={address.broker}", f"--run={address.run}"]
        fetching = [*shared, f"--dashboard={pipeline.url}"]
        serving = [*shared, f"--port={port}", f"--home={home}", *serve_options]
        replaying = [*fetching, "--hold"] if hold else fetching
        own_file = ["--trust-code", "--", str(decoder)] if trust_code else []
        supervisor.start("decoder", ["decode", *fetching, f"--device={device}", *own_file])
        supervisor.start("dashboard", ["serve", *serving, "--", str(decoder)])
        if not feed:  # Otherwise the jammer's process plays the streamer's part too.
            replay = replay_arguments(sources, start, speed, loop)
            supervisor.start("streamer", ["stream", *opened, *replaying, *replay])
        supervisor.start("jammer", ["jam", *opened, *fetching, *feed])
        states = (*_READY, "waiting") if feed else _READY
        pipeline.wait(
            lambda: pipeline._reached(states, progress) and listens(port), timeout=START_S
        )
        pipeline.restarting = loop or bool(feed)
        yield pipeline


def run_with_helpers(
    address: BenchAddress,
    services: Sequence[Callable[[], None]],
    stop: threading.Event,
    *,
    jammer: Mapping[str, object] | None = None,
) -> None:
    """Run services on threads of this process, beside the processes that they lack.

    A helper that dies or freezes is started again, unless it has refused its input.

    Args:
        address: Of their bench. If its broker should be on this machine and is not, one is started.
        services: Each runs until ``stop`` is set. When one ends all do, and its error is raised.
        stop: Ends them.
        jammer: Options of ``neurojam jam``, to start one unless the bench has its own.
    """
    with Supervisor() as supervisor, ThreadPoolExecutor(len(services)) as threads:
        if address.host in (LOOPBACK, "localhost") and not listens(address.port):
            supervisor.start("broker", ["broker", f"--port={address.port}"])
            while not listens(address.port) and not stop.wait(0.05):
                supervisor.check()
        if jammer and not _has_jammer(address, jammer):
            options = [f"--{key}={value}" for key, value in jammer.items() if value is not None]
            if address.network:
                options += ["--network", f"--peers={','.join(address.network.peers)}"]
            supervisor.start("jammer", ["jam", *options])
        running = [threads.submit(copy_context().run, service) for service in services]
        try:
            while not (ended := wait(running, WAKE_S, FIRST_COMPLETED).done) and not stop.is_set():
                for child in supervisor.children.values():
                    if child.error:
                        raise child.error
                supervisor.check(restart=True)
        finally:
            stop.set()
    for service in (*ended, *running):
        service.result()


def _has_jammer(address: BenchAddress, wanted: Mapping[str, object]) -> bool:
    """Whether the bench has one already. One that is not as ``wanted`` is an error."""
    from ...core.live.lsl import Inlet

    inlet = Inlet.open(address.stream("raw"))
    if inlet and (inlet.layout.feed != wanted["source"] or wanted["template"]):
        raise InputError(
            f"The run {address.run} has a jammer already, on {inlet.layout.feed or 'a replay'}. "
            "Leave --source and --template out to decode that, or choose another --run."
        )
    return inlet is not None
