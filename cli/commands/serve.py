"""``neurojam serve``: the page and the HTTP API of a bench."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from ... import dashboard
from ...core.live.address import DEFAULT_BROKER, DEFAULT_RUN, LOOPBACK, BenchAddress
from ...core.live.service import start_logging, stop_signal
from ...decoder import DEFENCES
from .. import options

log = logging.getLogger(__name__)

RECORD_RANGE: dict[str, Any] = {"min": 1, "max": 3600, "metavar": "SECONDS"}


def repeatable(metavar: str, help: str, *flags: str, **checks: Any) -> Any:
    return Option([], *flags, metavar=metavar, help=f"{help} Repeatable.", **checks)


REPORTS = repeatable(
    "DIR",
    "An audit's --out, or a folder of them, for the history page.",
    exists=True,
    file_okay=False,
)
IMAGE_MODELS = repeatable(
    "MODEL", "An image classifier's file, folder or hub name.", "--image-model"
)
IMAGE_DATA = Option(
    None, metavar="DATA", help="Images to train patches on. [default: crops of two sample photos]"
)


def serve(
    decoder: options.DecoderFile,
    other_decoders: list[Path] = repeatable("FILE", "Another decoder to offer.", "--decoder"),
    harden: Annotated[
        str | None,
        options.one_of(DEFENCES, "Also offer a twin with this defence. Needs --craft-on."),
    ] = None,
    recording: list[str] = repeatable("RECORDING", "A recording to offer for replay."),
    template: list[Path] = repeatable("FILE", "A template to offer, by its file's name."),
    note: list[str] = repeatable("TEXT", "A warning to show on the page."),
    craft_on: list[str] = repeatable("RECORDING", "Training data of DECODER, for the page's jobs."),
    spare: list[str] = repeatable("RECORDING", "Other data to craft on, which is never tested."),
    test_on: list[str] = repeatable("RECORDING", "Held-out data, for the breaking point."),
    record: int | None = Option(
        None,
        **RECORD_RANGE,
        help="How much of `jam --source`'s stream a job may record.",
    ),
    first_templates: Path | None = Option(
        None,
        metavar="DIR",
        file_okay=False,
        help="Craft a template for each class, and keep it here.",
    ),
    trust_code: options.TrustCode = False,
    reports: list[Path] = REPORTS,
    image_models: list[str] = IMAGE_MODELS,
    image_data: Path | None = IMAGE_DATA,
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
        spare=spare,
        test_on=test_on,
        feed=dashboard.Feed(bench, record) if record else None,
        trust_code=trust_code,
        first_templates=first_templates,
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
