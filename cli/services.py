"""The commands that run one part of the live bench each."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..core.bench import DEFAULT_BROKER, DEFAULT_DASHBOARD, DEFAULT_RUN, Bench
from ..core.processes import stop_signal
from .options import Device, Recordings, read_recordings
from .reading import reads

Broker = Annotated[str, typer.Option(metavar="HOST:PORT", help="The MQTT broker.")]
Run = Annotated[str, typer.Option(metavar="ID", help="The id that one bench's services share.")]
Dashboard = Annotated[str, typer.Option(metavar="URL", help="Where files are fetched from.")]


def _log_states() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%X")
    logging.getLogger("neurojam").setLevel(logging.INFO)
    logging.getLogger("mqtt").setLevel(logging.CRITICAL)  # The link reports a lost broker itself.


@reads()
def stream(
    recordings: Recordings,
    speed: Annotated[float, typer.Option(help="How many times faster than real time.")] = 1.0,
    loop: Annotated[bool, typer.Option("--loop", help="Start again at the end.")] = False,
    start: Annotated[
        int, typer.Option(metavar="SAMPLE", help="Where to begin in the first recording.")
    ] = 0,
    hold: Annotated[
        bool, typer.Option("--hold", help="Stay paused until the jammer has confirmed a swap.")
    ] = False,
    wait_for: Annotated[
        Literal["decoder", "jammer", "any"],
        typer.Option(help="The last service that must get every sample, or any LSL reader."),
    ] = "decoder",
    broker: Broker = DEFAULT_BROKER,
    run: Run = DEFAULT_RUN,
) -> None:
    """Replay recordings as an LSL stream."""
    from ..streamer.replay import READERS, Replay, check_speed, playlist

    bench = Bench(broker, run)
    check_speed(speed)
    chosen = playlist(read_recordings(recordings), start)
    _log_states()
    readers = READERS[wait_for]
    Replay(bench, chosen, stop_signal(), speed=speed, loop=loop, hold=hold, readers=readers).run()


def jam(
    dashboard: Dashboard = DEFAULT_DASHBOARD,
    broker: Broker = DEFAULT_BROKER,
    run: Run = DEFAULT_RUN,
) -> None:
    """Publish the replayed stream again, with a template added."""
    from ..jammer.relay import Relay

    _log_states()
    Relay(Bench(broker, run), dashboard, stop_signal()).run()


def decode(
    decoder: Annotated[
        Path | None,
        typer.Argument(metavar="[DECODER]", help="A file made by `train`; else the dashboard's."),
    ] = None,
    device: Device = "auto",
    dashboard: Dashboard = DEFAULT_DASHBOARD,
    broker: Broker = DEFAULT_BROKER,
    run: Run = DEFAULT_RUN,
) -> None:
    """Decode the clean and the jammed stream side by side."""
    bench = Bench(broker, run)
    from ..decoder.service import DecoderService

    _log_states()
    DecoderService(bench, dashboard, stop_signal(), file=decoder, device=device).run()


def broker(
    port: Annotated[int, typer.Option(min=1, max=65535, help="On the loopback address.")] = 1883,
) -> None:
    """Run an MQTT broker for the services, if there is no Mosquitto."""
    from ..core.broker import run_broker

    run_broker(port, stop_signal())
