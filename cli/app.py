"""The command table.

Each command imports its heavy libraries when it runs, so that ``--help`` is quick.
"""

import logging
import os
from functools import partial
from typing import Any

import typer

from ..core.errors import spelled
from ..core.workers import spare_collections
from .commands import attacks, audit, decoders, demo, image, recordings, serve, services, system
from .commands.example import example
from .commands.importing import import_model
from .commands.substitute import substitute
from .options import Reads, ReadsHeldOut, ReadsOrListens, ReadsTraining, as_flag

app = typer.Typer(
    help="Test what a small, fixed perturbation does to a brain-computer interface.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(cls=ReadsOrListens)(demo.demo)
app.command(cls=Reads)(recordings.inspect)
app.command(cls=system.ListsChoices)(decoders.train)
app.command(cls=system.ListsChoices)(attacks.craft)
app.command(cls=ReadsHeldOut)(attacks.evaluate)
app.command(cls=Reads)(attacks.detect)
app.command(cls=Reads)(audit.audit)
app.command()(example)
app.command()(substitute)
app.command("import", cls=ReadsTraining)(import_model)
app.command(cls=Reads)(recordings.export)
app.command()(recordings.dataset)
app.add_typer(image.image, name="image")
app.command(cls=Reads)(services.stream)
app.command()(services.jam)
app.command()(services.decode)
app.command()(serve.serve)
app.command()(services.broker)
app.command()(system.token)
app.command("list")(system.list_all)
app.command()(system.doctor)


@app.callback()
def _spell_options(ctx: typer.Context, version: system.Version = False) -> None:
    # The library's messages must not suggest a flag that the command in use lacks.
    group: Any = ctx.command
    command = group.commands[ctx.invoked_subcommand]
    family = [command, *getattr(command, "commands", {}).values()]
    flags = {flag for each in family for parameter in each.params for flag in parameter.opts}
    ctx.with_resource(spelled(partial(as_flag, flags=flags)))


def run() -> None:
    spare_collections()
    # torch's idle threads spin for milliseconds, which stalls training beside any busy program.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    if logging.lastResort:  # It prints the library's notes, unless a service keeps a log.
        logging.lastResort.setFormatter(logging.Formatter("Warning: %(message)s"))
    app(prog_name="neurojam")
