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
    Preview,
    Source,
    Status,
    SwapConfirmed,
    SwapRefused,
    WantedDecoder,
)
from ..core.mqtt import Link
from .app import create_app
from .control import Control
from .live import Feed
from .monitor import Monitor
from .store import Store
from .workshop import Workshop


def serve(
    bench: Bench,
    decoder: Path,
    stop: threading.Event,
    *,
    port: int,
    home: Path,
    templates: Sequence[Path] = (),
    notes: Sequence[str] = (),
    workshop: Workshop | None = None,
) -> None:
    """Serve until ``stop`` is set. ``templates`` are offered beside the uploads in ``home``.

    ``workshop`` holds what background jobs may use, and is closed at the end.
    """
    content = read_file(decoder, "decoder")
    if stored_kind(decoder) != "decoder":  # Its weights are for the decoder service to judge.
        raise InputError(f"{decoder} is not a decoder. Make one with `neurojam train`.")
    monitor = Monitor(Store(content, home, templates))
    try:
        listener = socket.create_server((LOOPBACK, port))
    except (OSError, OverflowError) as error:
        raise port_error(port, error) from error
    with (
        listener,
        asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner,
        closing(workshop or Workshop(home)) as workshop,
    ):
        runner.run(_run(bench, monitor, Feed(monitor, notes), workshop, listener, stop))


async def _run(
    bench: Bench,
    monitor: Monitor,
    feed: Feed,
    workshop: Workshop,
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
            DecoderInfo: monitor.on_decoder,
            Decisions: monitor.on_decisions,
            SwapConfirmed: control.on_confirmed,
            SwapRefused: control.on_refused,
            Preview: feed.on_preview,
        },
    )
    config = uvicorn.Config(
        create_app(monitor, control, feed, workshop),
        log_level="warning",
        ws_max_size=1024,  # The page sends nothing.
        ws_per_message_deflate=False,
        timeout_graceful_shutdown=1,
    )
    async with link:
        link.send(WantedDecoder(sha256=monitor.store.decoder_sha256))
        link.report(state="running")
        server = uvicorn.Server(config)
        serving = asyncio.create_task(server.serve([listener]))
        while not (stop.is_set() or serving.done()):
            await asyncio.wait([serving], timeout=0.1)
        server.should_exit = True
        await serving
