"""The endpoints that watch the bench: its state over a WebSocket, as JSON and for Prometheus."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import PurePath
from typing import Annotated, Any

from fastapi import APIRouter, Path, Response, WebSocket, WebSocketDisconnect
from fastapi.responses import PlainTextResponse
from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_LATEST
from prometheus_client.registry import Collector
from pydantic_core import to_json

from ...core.eeg.quality import CAUSES
from ...core.live.fetch import FILE_ROUTE
from ...core.live.messages import Preview
from ...core.live.mqtt import MqttClient
from ..history.recorder import DecisionReceiver
from ..records import DetectorState, Health, Stats
from ..state.analysis import RecentSignal
from ..state.monitor import Monitor
from ..stats import SPAN_S
from .schemas import BINARY, problems, sends

STATE_EVERY_S = 0.25
MAX_BACKLOG = 32  # messages for one viewer; one who falls further behind misses the oldest
_A_FILE = problems({404: "No such file."}) | sends(BINARY)
_MARKED = {
    *("what", "from_sample", "gain", "decoder"),
    *("template", "template_name", "recordings", "recording_name"),
}


class LiveUpdates:
    """Sends every viewer the signal as it comes, and the whole state a few times a second.

    No message depends on an earlier one, so a viewer may miss any. ``notes`` are shown as they are.
    """

    def __init__(self, monitor: Monitor, notes: Sequence[str] = ()) -> None:
        self._monitor = monitor
        self._notes = notes
        self.recent = RecentSignal()
        self._viewers: set[asyncio.Queue[str]] = set()  # each one's backlog

    def on_preview(self, preview: Preview) -> None:
        self.recent.add(preview)
        if self._viewers:
            self._broadcast(to_json({"type": "signal", **preview.model_dump(mode="json")}).decode())

    async def send_states(self) -> None:
        while True:
            await asyncio.sleep(STATE_EVERY_S)
            if self._viewers:
                self._broadcast(self._state())

    async def serve(self, socket: WebSocket) -> None:
        await socket.accept()
        backlog = asyncio.Queue[str](MAX_BACKLOG)
        backlog.put_nowait(self._state())
        self._viewers.add(backlog)
        feeding = asyncio.create_task(self._feed(socket, backlog))
        try:
            while (await socket.receive())["type"] != "websocket.disconnect":
                pass
        finally:
            self._viewers.discard(backlog)
            feeding.cancel()

    async def _feed(self, socket: WebSocket, backlog: asyncio.Queue[str]) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):  # The page has gone.
            while True:
                await socket.send_text(await backlog.get())

    def _broadcast(self, text: str) -> None:
        """It never waits, so a slow viewer holds up nobody."""
        for backlog in self._viewers:
            if backlog.full():
                backlog.get_nowait()
            backlog.put_nowait(text)

    def _state(self) -> str:
        monitor, store = self._monitor, self._monitor.store
        source, decoder, recorder = monitor.source, monitor.decoder, monitor.recorder
        if source:
            names = {"recordings": source.recordings, "own_recordings": source.own_recordings}
            source = source.model_copy(
                update={key: _without_folders(paths) for key, paths in names.items()}
            )
        curve = {
            "now_s": monitor.curve.now_s,
            "span_s": SPAN_S,
            "points": list(monitor.curve.points),
        }
        state = {
            "type": "state",
            "health": monitor.health(),
            "source": source,
            "playback": monitor.playback(),
            "recordings": store.recordings.listed(decoder),
            "decoder": decoder and decoder.model_dump(exclude={"trained_on"}),
            "decoders": list(store.decoders.entries.values()),
            "detector": monitor.detector(),
            "notes": [*self._notes, *filter(None, [recorder and recorder.trouble])],
            "templates": monitor.templates(),
            "jammer": monitor.jammer,
            "swaps": [change.model_dump(include=_MARKED) for change in monitor.changes],
            "stats": monitor.stats(),
            "window": monitor.window,
            "trials": [{**dict(each), "counts": monitor.counts(each)} for each in monitor.trials],
            "spelling": monitor.spelling(),
            "curve": curve | {"alarms": list(monitor.curve.alarms)},
        }
        return to_json(state).decode()


def _without_folders(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(PurePath(path).name for path in paths)


def bench_routes(monitor: Monitor, feed: LiveUpdates) -> APIRouter:
    router = APIRouter(tags=["Bench"])

    @router.get("/api/health")
    async def health() -> Health:
        """Whether the bench is ready, and each service's state."""
        return monitor.health()

    @router.get("/api/stats")
    async def stats() -> Stats:
        """The measures since the last swap. Rates are shares from 0 to 1, and null without data."""
        return monitor.stats()

    @router.get("/api/detector")
    async def detector() -> DetectorState:
        """Whether the detector, which sees only the jammed stream, has raised its alarm."""
        return monitor.detector()

    @router.get(FILE_ROUTE, response_class=Response, responses=_A_FILE)
    def file(
        sha256: Annotated[str, Path(description="Of the file's content, in hexadecimal.")],
    ) -> Response:
        """The file with this SHA-256. The services fetch their files here."""
        return Response(monitor.store.file(sha256), media_type=BINARY)

    router.add_api_websocket_route("/api/live", feed.serve)
    return router


def _by_service(family: Any, name: str, meaning: str, values: dict[str, float]) -> Metric:
    metric = family(f"neurojam_{name}", meaning, labels=["service"])
    for service, value in values.items():
        metric.add_metric([service], value)
    return metric


def _figures(monitor: Monitor, receiver: DecisionReceiver, client: MqttClient) -> Iterator[Metric]:
    health, stats = monitor.health(), monitor.stats()
    states = GaugeMetricFamily(
        "neurojam_service_state", "1 for each service's state.", labels=["service", "state"]
    )
    for service, state in health.services.items():
        states.add_metric([service, state], 1)
    yield states

    bad = GaugeMetricFamily(
        "neurojam_bad_signal", "1 for the cause while the signal is bad.", labels=["cause"]
    )
    left_out = CounterMetricFamily(
        "neurojam_left_out", "Trials and windows with a bad signal.", labels=["kind", "cause"]
    )
    for cause in CAUSES:
        bad.add_metric([cause], bool(health.bad_signal and health.bad_signal.cause == cause))
        for kind in ("trial", "window"):
            left_out.add_metric([kind, cause], monitor.left_out[kind, cause])
    yield from (bad, left_out)

    delays = {service: ms / 1e3 for service, ms in health.delays_ms.items()}
    yield _by_service(GaugeMetricFamily, "delay_seconds", "From a sample's sending.", delays)
    counted = monitor.services.counted
    for name, meaning in (
        ("samples", "Sent, relayed or decoded."),
        ("samples_lost", "Sent, but not relayed or decoded."),
    ):
        values = {service: getattr(status, name) for service, status in counted.items()}
        yield _by_service(CounterMetricFamily, name, meaning, values)

    for name, meaning, count in (
        ("decisions", "That this dashboard has taken.", receiver.taken),
        ("decisions_late", "Of those, the ones that it had to ask for.", receiver.late),
        ("messages_refused", "Damaged or oversized MQTT messages.", client.refused),
        ("alarms", "Of the detector.", monitor.detector().alarms),
    ):
        yield CounterMetricFamily(f"neurojam_{name}", meaning, count)
    saving = bool(monitor.recorder and not monitor.recorder.trouble)
    for name, meaning, value in (
        ("ready", "Whether all four services are at work.", health.ready),
        ("broker_connected", "Whether the dashboard has its broker.", client.connected),
        ("history_saving", "Whether the history is being written.", saving),
        ("decisions_missing", "Made, but not arrived.", receiver.missing),
        ("fooling_rate", "Since the last swap, as in /api/stats.", stats.fooling_rate),
        ("target_rate", "Since the last swap, as in /api/stats.", stats.target_rate),
    ):
        if value is not None:
            yield GaugeMetricFamily(f"neurojam_{name}", meaning, value)


def metrics_routes(monitor: Monitor, receiver: DecisionReceiver, client: MqttClient) -> APIRouter:
    router, process = APIRouter(tags=["Bench"]), ProcessCollector(registry=None)

    class Figures(Collector):
        def collect(self) -> list[Metric]:
            return [*_figures(monitor, receiver, client), *process.collect()]

    @router.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """States, counts and delays, for Prometheus."""
        return Response(generate_latest(Figures()), media_type=CONTENT_TYPE_LATEST)

    return router
