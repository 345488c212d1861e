"""The dashboard service: the web application, wired to the broker."""

import asyncio
import socket
import threading
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import uvicorn

from ..core import InputError
from ..core.live import messages
from ..core.live.address import BenchAddress, listening_address, port_error
from ..core.live.mqtt import MqttClient
from ..core.storage import read_file, slug, stored_kind
from .api.live import LiveUpdates, metrics_routes
from .app import create_app
from .history.recorder import DecisionReceiver, Recorder
from .jobs.background import BackgroundTasks
from .state.control import Control
from .state.monitor import Monitor
from .state.store import Store

MAX_CONNECTIONS = 256


def serve(
    bench: BenchAddress,
    decoder: Path,
    stop: threading.Event,
    *,
    port: int,
    home: Path,
    other_decoders: Sequence[Path] = (),
    templates: Sequence[Path] = (),
    recordings: Sequence[str] = (),
    reports: Sequence[Path] = (),
    notes: Sequence[str] = (),
    tasks: BackgroundTasks | None = None,
) -> None:
    """Serve the pages and the HTTP API, and hand the other services their files.

    Args:
        bench: The broker and the run to join.
        decoder: The file that the decoder service runs first.
        stop: Setting it ends the service.
        port: Of the pages and the API.
        home: Where uploads, jobs and the history are kept.
        other_decoders: More files to offer.
        templates: Files to offer beside the uploaded ones.
        recordings: Sources to offer for replay beside the uploaded ones.
        reports: The outputs of audits, or folders of them, to open from the History page.
        notes: Warnings to show on the live page.
        tasks: What jobs may use. It is closed at the end.
    """
    store = Store(_read_decoders([decoder, *other_decoders]), home, templates, recordings)
    try:
        listener = socket.create_server((listening_address(bench.network), port))
    except (OSError, OverflowError) as error:
        raise port_error(port, error) from error
    with (
        listener,
        closing(tasks or BackgroundTasks(home)) as tasks,
        asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner,
    ):
        tasks.restore(store)
        with closing(Recorder(home)) as recorder:
            monitor = Monitor(store, recorder=recorder)
            feed, folders = LiveUpdates(monitor, notes), [home / "reports", *reports]
            runner.run(_run(bench, monitor, feed, tasks, folders, listener, stop))


def _read_decoders(paths: Sequence[Path]) -> dict[str, bytes]:
    contents: dict[str, bytes] = {}
    for path in paths:
        if (name := slug(path.stem, "decoder")) in contents:
            raise InputError(f"Two decoders would both be {name!r}. Rename {path}.")
        contents[name] = read_file(path, "decoder")
        if stored_kind(path) != "decoder":
            raise InputError(f"{path} is not a decoder. Make one with `neurojam train`.")
    return contents


async def _run(
    bench: BenchAddress,
    monitor: Monitor,
    feed: LiveUpdates,
    tasks: BackgroundTasks,
    reports: Sequence[Path],
    listener: socket.socket,
    stop: threading.Event,
) -> None:
    assert monitor.recorder
    client = MqttClient(bench, "dashboard", {}, stop)
    control = Control(monitor, client.send)
    receiver = DecisionReceiver(monitor.recorder, monitor.on_decisions, client.send)

    def on_status(status: messages.Status) -> None:
        monitor.on_status(status)
        receiver.on_status(status)

    def on_confirmed(confirmed: messages.SwapConfirmed) -> None:
        control.on_confirmed(confirmed)
        client.send(messages.SwapRecalled(confirmed=confirmed))

    client.handlers |= {
        messages.Status: on_status,
        messages.ReplaySource: control.on_source,
        messages.Decisions: receiver.on_decisions,
        messages.LateDecisions: receiver.on_decisions,
        messages.BadWindows: monitor.on_bad_windows,
        messages.Detection: monitor.on_detection,
        messages.DecoderInfo: control.on_decoder,
        messages.DecoderRefused: control.on_decoder_refused,
        messages.SwapConfirmed: on_confirmed,
        messages.SwapRefused: control.on_answer,
        messages.Wanted: monitor.on_wanted,
        messages.PlaybackAnswer: control.on_answer,
        messages.Preview: feed.on_preview,
    }
    token = bench.network.token if bench.network else None
    app = create_app(monitor, control, feed, tasks, reports, token)
    app.include_router(metrics_routes(monitor, receiver, client))
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        limit_concurrency=MAX_CONNECTIONS,
        ws_max_size=1024,  # The page sends nothing.
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    serving.add_done_callback(lambda _: stop.set())
    repeating = [
        asyncio.create_task(each) for each in (feed.send_states(), _say_if_cut_off(client, monitor))
    ]
    try:
        async with client:
            control.name_decoder()
            made_from = None
            while not stop.is_set():
                # A streamer must reuse no index, even if only the dashboard is left to say so.
                used = monitor.source.first_index + 1 if monitor.source else 0
                client.report(state="running", next_index=used)
                if made_from != monitor.made_from():
                    made_from = monitor.made_from()
                    client.send(made_from)
                if monitor.health().ready:
                    tasks.on_ready(monitor.store)
                await asyncio.sleep(0.1)
    finally:
        for task in repeating:
            task.cancel()
        server.should_exit = True
        await serving


async def _say_if_cut_off(client: MqttClient, monitor: Monitor) -> None:
    """The dashboard hears even its own status through the broker."""
    waiting = messages.Status(service="dashboard", state="waiting", detail="for the broker")
    while True:
        if not client.connected:
            monitor.on_status(waiting)
        await asyncio.sleep(0.1)
