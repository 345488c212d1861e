"""``neurojam demo``, from recordings or from nothing to a live page, and ``serve``, that page."""

import logging
import os
import signal
import socket
import sys
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from ... import audit, dashboard
from ...core.eeg.names import parse_events
from ...core.live.address import DEFAULT_BROKER, DEFAULT_RUN, LOOPBACK, BenchAddress, free_port
from ...core.live.service import start_logging, stop_signal
from ...decoder import DEFENCES, MODELS, PARADIGMS
from ...streamer import Source
from .. import options
from ..output import err, out, progress_bar, warn

log = logging.getLogger(__name__)

PRETRAINED = ("microsoft/resnet-18", "microsoft/resnet-50", "google/vit-base-patch16-224")
_RECORDINGS = options.source_argument(
    "[RECORDING]...",
    "EEG files of one person. The last is held out and replayed; of a single one, its last third. "
    "With none, a simulated subject.",
)


def _repeatable(metavar: str, help: str, *flags: str, **checks: Any) -> Any:
    return Option([], *flags, metavar=metavar, help=f"{help} Repeatable.", **checks)


_REPORTS = _repeatable(
    "DIR",
    "An audit's --out, or a folder of them, for the history page.",
    exists=True,
    file_okay=False,
)
_IMAGE_MODELS = _repeatable(
    "MODEL", "An image classifier's file, folder or hub name.", "--image-model"
)
_IMAGE_DATA = Option(
    None, metavar="DATA", help="Images to train patches on. [default: crops of two sample photos]"
)


def demo(
    sources: Annotated[list[Source] | None, _RECORDINGS] = None,
    events: options.Events = None,
    paradigm: options.Paradigm = None,
    window: options.Window = None,
    layout: options.Layout = None,
    frequencies: options.Frequencies = None,
    model: options.Model = MODELS.default,
    defence: Annotated[
        str,
        options.one_of(DEFENCES, "Of the hardened decoder, trained once the page is up.", "none"),
    ] = DEFENCES.default,
    reports: list[Path] = _REPORTS,
    image_models: list[str] = _IMAGE_MODELS,
    image_data: Path | None = _IMAGE_DATA,
    port: options.Port = options.DEFAULT_PORT,
    speed: options.Speed = 1.0,
    no_browser: bool = Option(False, "--no-browser", help="Do not open the page."),
    home: options.Home = options.DEFAULT_HOME,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    network: options.UseNetwork = False,
    only: Literal["dashboard", "streamer"] | None = Option(
        None, help="Run just this service of the demo, as a container does."
    ),
) -> None:
    """Train a decoder, craft templates, and attack a replay of held-out EEG on a live page."""
    from ...audit.launcher import become, launch, replay_arguments
    from ...streamer.service import check_speed

    # A shell starts background jobs with SIGINT ignored, and `kill -INT` should stop those too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if only != "streamer":
        free_port(port)
    shared = options.choose_network(network, serves=only != "streamer")
    opened = ["--network"] if shared else []
    key = f"/?token={shared.token}" if shared else ""
    check_speed(speed)
    classes = None if events is None else parse_events(events)
    home = home.expanduser().absolute()
    offered = [*image_models, *PRETRAINED]
    dashboard.ImageCatalogue(home, offered, image_data)  # Refuses a bad one before any training.
    chosen = sources or [Source(f"simulated:{paradigm or PARADIGMS.default}")]
    training, held_out = audit.hold_out(options.read_recordings(chosen))
    replayed = [str(chosen[-1])]
    if only == "streamer":
        become(["stream", *opened, *replay_arguments(replayed, held_out.start, speed, True)])

    if held_out.simulated:
        err.print("The EEG is simulated. Name recordings to use real EEG.")
    # The simulated subject states its paradigm, so both ways of naming it share what was kept.
    wanted = audit.TrainingOptions(
        paradigm=paradigm if sources else None,
        events=classes,
        window=window,
        layout=layout,
        frequencies=frequencies,
        model=model,
        seed=seed,
    )
    assets = audit.prepare_demo(training, held_out, wanted, home, device, progress_bar)
    err.print(
        f"{'Reusing' if assets.reused else 'Kept'} the decoder and templates in {assets.folder}"
    )
    warn(*assets.warnings)

    serving = opened + [f"--template={path}" for path in assets.templates]
    serving += [f"--note={message}" for message in assets.warnings]
    serving += [f"--craft-on={source}" for source in chosen[:-1] or chosen]
    crop = (held_out.start / held_out.sfreq, held_out.stop / held_out.sfreq)
    serving.append(f"--test-on={Source(chosen[-1].path, chosen[-1].options.replace(crop=crop))}")
    if defence in assets.defences:
        serving.append(f"--harden={defence}")
    serving += [f"--reports={folder}" for folder in reports]
    serving += [f"--image-model={name}" for name in offered] + [f"--device={device}"]
    serving += [f"--image-data={image_data}"] if image_data else []
    span = f"{held_out.start / held_out.sfreq:.0f} to {held_out.stop / held_out.sfreq:.0f} s"
    err.print(f"Replaying {held_out.name}, {span}, which was neither trained nor crafted on.")
    if only == "dashboard":
        out.print(f"The page will be at http://{LOOPBACK}:{port}{key}")
        become(["serve", f"--port={port}", f"--home={home}", *serving, "--", str(assets.decoder)])
    with (
        suppress(KeyboardInterrupt),
        launch(
            assets.decoder,
            replayed,
            home=home,
            serve_options=serving,
            port=port,
            start=held_out.start,
            speed=speed,
            loop=True,
            device=device,
        ) as pipeline,
    ):
        out.print(f"The bench is live at {pipeline.url} (Ctrl-C stops it)", style="bold")
        if shared:
            out.print(f"Other hosts reach it at http://{socket.gethostname()}:{port}{key}")
        if not no_browser:
            _open(pipeline.url)
        pipeline.wait()


def _open(url: str) -> None:
    # With no desktop, Python would start a text browser in this terminal.
    if sys.platform != "linux" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"}:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def serve(
    decoder: options.DecoderFile,
    other_decoders: list[Path] = _repeatable("FILE", "Another decoder to offer.", "--decoder"),
    harden: Annotated[
        str | None,
        options.one_of(DEFENCES, "Also offer a twin with this defence. Needs --craft-on."),
    ] = None,
    recording: list[str] = _repeatable("RECORDING", "A recording to offer for replay."),
    template: list[Path] = _repeatable("FILE", "A template to offer, by its file's name."),
    note: list[str] = _repeatable("TEXT", "A warning to show on the page."),
    craft_on: list[str] = _repeatable(
        "RECORDING", "Training data of DECODER, for the page's jobs."
    ),
    test_on: list[str] = _repeatable("RECORDING", "Held-out data, for the breaking point."),
    reports: list[Path] = _REPORTS,
    image_models: list[str] = _IMAGE_MODELS,
    image_data: Path | None = _IMAGE_DATA,
    device: options.Device = "auto",
    port: options.Port = options.DEFAULT_PORT,
    home: options.Home = options.DEFAULT_HOME,
    broker: options.Broker = DEFAULT_BROKER,
    run: options.Run = DEFAULT_RUN,
    network: options.UseNetwork = False,
) -> None:
    """Serve the page and the HTTP API, and hand the other services their files."""
    bench = BenchAddress(broker, run, options.choose_network(network, serves=True))
    home = home.expanduser()
    tasks = dashboard.BackgroundTasks(
        home,
        craft_on=craft_on,
        test_on=test_on,
        harden=harden,
        image_models=image_models,
        image_data=image_data,
        device=device,
    )
    start_logging("dashboard", run)
    log.info("Starting the dashboard at http://%s:%d", LOOPBACK, port)
    dashboard.serve(
        bench,
        decoder,
        stop_signal(),
        port=port,
        home=home,
        other_decoders=other_decoders,
        templates=template,
        recordings=recording,
        reports=reports,
        notes=note,
        tasks=tasks,
    )
