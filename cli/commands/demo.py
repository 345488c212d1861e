"""``neurojam demo``: a live page, from nothing, from recordings, a decoder or an amplifier."""

import os
import re
import socket
import sys
import threading
import webbrowser
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Context, Option

from ... import audit, dashboard
from ...core import InputError
from ...core.confine import check_confinable
from ...core.live.address import LOOPBACK, free_port
from ...decoder import DEFENCES, MODELS, PARADIGMS
from ...streamer import ReadOptions, Source
from .. import options
from ..output import err, out, progress_bar
from ..stopping import heed_ctrl_c, until_ctrl_c
from .demo_plans import NO_DEFENCE, Demo
from .serve import IMAGE_DATA, IMAGE_MODELS, RECORD_RANGE, REPORTS
from .services import MARKER_WAIT_MS, Feed, MarkerWait

PRETRAINED = ("microsoft/resnet-18", "microsoft/resnet-50", "google/vit-base-patch16-224")
RECORD_S = 120
_RECORDINGS = options.source_argument(
    "[RECORDING]...",
    "EEG files of one person. The last is held out and replayed; of a single one, its last third. "
    "With --decoder, all that it was not made from. With none, a simulated subject.",
)
_DEFENCE = options.one_of(
    DEFENCES,
    f"Of the hardened decoder, trained once the page is up. [default: {DEFENCES.default}]",
    NO_DEFENCE,
)
_TRAINING = ("events", "paradigm", "window", "layout", "frequencies", "model", "seed")


def demo(
    ctx: Context,
    sources: Annotated[list[Source] | None, _RECORDINGS] = None,
    decoder: Path | None = Option(
        None, metavar="FILE", help="Your own, from `train` or `import`. Nothing is trained first."
    ),
    trust_code: options.TrustCode = False,
    feed: Feed = None,
    marker_wait: MarkerWait = MARKER_WAIT_MS,
    record: int = Option(
        RECORD_S, **RECORD_RANGE, help="How much of --source a job records, if it lacks data."
    ),
    events: options.Events = None,
    paradigm: options.Paradigm = None,
    window: options.Window = None,
    layout: options.Layout = None,
    frequencies: options.Frequencies = None,
    model: options.Model = MODELS.default,
    defence: Annotated[str | None, _DEFENCE] = None,
    reports: list[Path] = REPORTS,
    image_models: list[str] = IMAGE_MODELS,
    image_data: Path | None = IMAGE_DATA,
    port: options.Port = options.DEFAULT_PORT,
    speed: options.Speed = 1.0,
    no_browser: bool = Option(False, "--no-browser", help="Do not open the page."),
    home: options.Home = options.DEFAULT_HOME,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    network: options.UseNetwork = False,
    peers: options.Peers = None,
    only: Literal["dashboard", "streamer"] | None = Option(
        None, help="Run just this service of the demo, as a container does."
    ),
) -> None:
    """Attack a decoder on a live page, on a replay of held-out EEG or on your amplifier.

    It trains the decoder, unless --decoder names one. With --source, the options --markers,
    --unit, --names and --channels describe that stream, and a recording takes its own after its
    path, as in run.csv::unit=mV.
    """
    from ...audit.launcher import become, launch, replay_arguments
    from ...streamer.service import check_speed  # It loads liblsl, so before any training.

    heed_ctrl_c()
    _check_choices(ctx)
    check_confinable(network=network)
    if only != "streamer":
        free_port(port)
    shared = options.choose_network(network, peers if feed else None, serves=only != "streamer")
    opened = ["--network"] if shared else []
    key = f"/?token={shared.token}" if shared else ""
    check_speed(speed)
    home = home.expanduser().absolute()
    offered = [*image_models, *PRETRAINED]
    dashboard.ImageCatalogue(home, offered, image_data)  # Refuses a bad one before any training.
    # The simulated subject states its paradigm, so both ways of naming it share what was kept.
    wanted = audit.TrainingOptions(
        paradigm=paradigm if sources else None,
        events=events,
        window=window,
        layout=layout,
        frequencies=frequencies,
        model=model,
        seed=seed,
    )
    simulated = [] if feed else [Source(f"simulated:{paradigm or PARADIGMS.default}")]
    asked = Demo(sources or simulated, feed, defence, home, device)
    if only == "streamer":
        become(["stream", *opened, *replay_arguments(asked.replayed(decoder), 0, speed, True)])

    plan = asked.own(decoder, trust_code) if decoder else asked.train(wanted)
    serving = [*opened, *plan.serving, f"--device={device}"]
    serving += [f"--reports={folder}" for folder in reports]
    serving += [f"--image-model={name}" for name in offered]
    serving += [f"--image-data={image_data}"] if image_data else []
    serving += [f"--record={record}"] if feed else []
    if only == "dashboard":
        out.print(f"The page will be at http://{LOOPBACK}:{port}{key}")
        become(["serve", f"--port={port}", f"--home={home}", *serving, "--", str(plan.decoder)])
    with until_ctrl_c(), ExitStack() as stack:
        with progress_bar("Starting the services") as progress:
            bench = launch(
                plan.decoder,
                plan.replayed,
                home=home,
                serve_options=serving,
                port=port,
                speed=speed,
                loop=True,
                device=device,
                trust_code=plan.runs_code,
                feed=_feed_options(ctx, plan.decoder) if feed else (),
                network=network,
                progress=progress,
                on_log=_Log(has_feed=bool(feed)),
            )
            pipeline = stack.enter_context(bench)
        state = "up" if feed else "live"
        out.print(f"The bench is {state} at {pipeline.url} (Ctrl-C stops it)", style="bold")
        if shared:
            out.print(f"Other hosts reach it at http://{socket.gethostname()}:{port}{key}")
        if not no_browser:
            _open(pipeline.url)
        pipeline.wait()


def _check_choices(ctx: Context) -> None:
    """Refuse options that contradict each other, and so could only be ignored."""
    decoder, feed, sources = (ctx.params[name] for name in ("decoder", "feed", "sources"))
    if decoder:
        why = "says how to train a decoder, and --decoder names one that is trained. Leave one out."
        options.refuse_typed(ctx, _TRAINING, why)
    else:
        options.refuse_typed(ctx, ["trust_code"], "is for the file of --decoder. Name that too.")
    if feed:
        options.refuse_typed(ctx, ["speed", "only"], "is for a replay, and --source has none.")
        ReadOptions.of(**ctx.meta["stream"])
    else:
        why = "is for another program's stream. Name it with --source."
        options.refuse_typed(ctx, ["marker_wait", "record", "peers"], why)
    if feed and not (decoder or sources):
        raise InputError("--source needs a decoder. Add --decoder, or recordings to train one on.")
    if decoder and not (feed or sources):
        raise InputError("--decoder needs EEG. Name recordings to replay, or add --source.")


def _feed_options(ctx: Context, decoder: Path) -> list[str]:
    """Those of ``jam``. Its streams stay on this machine, unless the feed is on another."""
    typed = ctx.params
    values = {"source": typed["feed"], "marker-wait": typed["marker_wait"], "cues-of": decoder}
    values |= ctx.meta["stream"]
    found = [f"--{name}={value}" for name, value in values.items() if value is not None]
    if typed["peers"]:
        found += ["--network", f"--peers={typed['peers']}"]
    return [*found, "--patient"]


class _Log:
    """Prints what the services log of their jobs, and of a feed."""

    def __init__(self, has_feed: bool) -> None:
        self._has_feed = has_feed
        self._state = ""

    def __call__(self, entry: dict[str, Any]) -> None:
        event, message = entry.get("event"), str(entry.get("message"))
        if event == "job":
            err.print(message)
        elif event == "state" and self._has_feed and message.startswith("streamer:"):
            state = re.sub(r"\d+", "", message)  # A count that goes up is no news.
            if state != self._state:
                self._state = state
                err.print(message)


def _open(url: str) -> None:
    # With no desktop, Python would start a text browser in this terminal.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
