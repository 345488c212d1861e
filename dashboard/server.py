"""The dashboard service: the web application, wired to the broker and listening on loopback."""

import asyncio
import socket
import threading
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import uvicorn

from ..core import InputError
from ..core.bench import LOOPBACK, Bench, port_error
from ..core.files import read_file, stored_kind
from ..core.messages import (
    Decisions,
    DecoderInfo,
    DecoderRefused,
    Detection,
    PlaybackAnswer,
    Preview,
    Source,
    Status,
    SwapConfirmed,
    SwapRefused,
)
from ..core.mqtt import Link
from .app import create_app
from .control import Control
from .history.recorder import Recorder
from .live import Feed
from .monitor import Monitor
from .names import slug
from .store import Store
from .workshop import Workshop


def serve(
    bench: Bench,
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
    workshop: Workshop | None = None,
) -> None:
    """Serve until ``stop`` is set. The given files are offered beside the uploads in ``home``.

    ``workshop`` holds what background jobs may use, and is closed at the end.
    """
    store = Store(_read_decoders([decoder, *other_decoders]), home, templates, recordings)
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise port_error(port, error) from error
    with listener, closing(workshop or Workshop(home)) as workshop:
        workshop.offer_hardened(store.decoders)
        with (
            closing(Recorder(home)) as recorder,
            asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner,
        ):
            monitor = Monitor(store, recorder=recorder)
            feed, folders = Feed(monitor, notes), [home / "reports", *reports]
            runner.run(_run(bench, monitor, feed, workshop, folders, listener, stop))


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
    bench: Bench,
    monitor: Monitor,
    feed: Feed,
    workshop: Workshop,
    reports: Sequence[Path],
    listener: socket.socket,
    stop: threading.Event,
) -> None:
    control = Control(monitor, lambda message: link.send(message))
    link: Link = Link(
        bench,
        "dashboard",
        {
            Status: monitor.on_status,
            Source: monitor.on_source,
            Decisions: monitor.on_decisions,
            Detection: monitor.on_detection,
            DecoderInfo: control.on_decoder,
            DecoderRefused: control.on_decoder_refused,
            SwapConfirmed: control.on_confirmed,
            SwapRefused: control.on_answer,
            PlaybackAnswer: control.on_answer,
            Preview: feed.on_preview,
        },
    )
    config = uvicorn.Config(
        create_app(monitor, control, feed, workshop, reports),
        log_level="warning",
        ws_max_size=1024,  # The page sends nothing.
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
    )
    async with link:
        control.name_decoder()
        link.report(state="running")
        server, made_from = uvicorn.Server(config), None
        serving = asyncio.create_task(server.serve([listener]))
        while not (stop.is_set() or serving.done()):
            if made_from != (made_from := monitor.made_from()):
                link.send(made_from)
            if monitor.health().ready:
                workshop.on_ready()
            await asyncio.wait([serving], timeout=0.1)
        server.should_exit = True
        await serving
