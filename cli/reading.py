"""The options of every command that reads recordings.

``reads`` adds them to a command and folds them into its sources (``run.csv::unit=mV``). The
command sees only those texts, and so do the services that it starts.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer

from ..core import InputError
from ..streamer import Dataset, load_dataset
from ..streamer.readers import expand_folder, with_options
from .options import OptionalRecordings, spell_events
from .output import progress_bar

Command = Callable[..., None]
Part = Literal["training", "held_out", "all"]

DATASET_HELP = "physionet, bci-iv-2a, epfl-p300 or any of MOABB's imagery and P300 sets."
_OPTIONS = {
    "unit": ("UNIT", "What the file's numbers are: V, mV, uV, nV, or microvolts a step."),
    "sfreq": ("HZ", "The rate of a file that states none."),
    "resample": ("HZ", "Change the rate. A decoder does so unasked."),
    "channels": ("A,B", "Read only these channels."),
    "names": ("A,B", "Name each column, or each EEG channel. - drops one."),
    "stream": ("NAME", "The XDF stream or the array that holds the EEG."),
    "markers": ("A,B", "The columns, XDF streams or array that hold the events."),
}
_TABLE_HELP = "Events as CSV or TSV: once for each recording, or with {stem} for its path."
_PART_HELP = {"training": " Its training runs.", "held_out": " Its held-out runs.", "all": ""}


def fetch_dataset(name: str) -> Dataset:
    with progress_bar(f"Getting {name}") as progress:
        return load_dataset(name, progress=progress)


def reads(part: Part = "all") -> Callable[[Command], Command]:
    """For a command with an argument ``sources``, ``recordings`` or ``recording``.

    ``part`` is what ``--dataset`` stands for. An option whose name the command has is left out.
    """

    def decorate(command: Command) -> Command:
        own = dict(inspect.signature(command).parameters)
        key = next(name for name in ("sources", "recordings", "recording") if name in own)
        required, single = own[key].default is inspect.Parameter.empty, key == "recording"
        added = {
            name: _option(name, str, *described)
            for name, described in _OPTIONS.items()
            if name not in own
        }
        added["event_table"] = _option("event_table", list[str], "FILE", _TABLE_HELP)
        if not single:
            described = DATASET_HELP + _PART_HELP[part]
            added["dataset"] = _option("dataset", str, "NAME[:SUBJECT]", described)
            if required:
                own[key] = own[key].replace(annotation=OptionalRecordings, default=None)

        @functools.wraps(command)
        def wrapper(context: typer.Context, **values: Any) -> None:
            chosen = {name: values.pop(name) for name in added}
            typed = [values[key]] if single and values[key] else list(values[key] or ())
            if name := chosen.pop("dataset", None):
                if typed:
                    raise InputError("Name recordings or --dataset, not both.")
                typed = _use_dataset(name, part, values, context)
            if required and not typed:
                raise InputError("Name at least one recording, or a data set with --dataset.")
            if not typed and (given := [name for name, value in chosen.items() if value]):
                raise InputError(
                    f"--{given[0].replace('_', '-')} says how to read a recording, and none is "
                    "named here. In a study, put it after the path, as in run.csv::unit=mV."
                )
            sources = _sources(typed, chosen, expand=not single)
            if sources:
                values[key] = sources[0] if single else sources
            command(**values)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [inspect.Parameter("context", keyword, annotation=typer.Context)]
        parameters += [each.replace(kind=keyword) for each in (own | added).values()]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


def _option(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )


def _use_dataset(
    name: str, part: Part, values: dict[str, Any], context: typer.Context
) -> list[str]:
    """The data set's files. It also gives the events and the paradigm, unless the user has."""
    dataset = fetch_dataset(name)
    for key, value in (("events", spell_events(dataset.events)), ("paradigm", dataset.paradigm)):
        source = context.get_parameter_source(key) if key in values else None
        if source and source.name == "DEFAULT":
            values[key] = value
    if part != "all" and not dataset.training:
        raise InputError(
            f"{name} is a single recording, so none can be held out. Choose more runs, or use "
            "`demo` or `audit`, which split one in time."
        )
    files = [*dataset.training, *dataset.held_out] if part == "all" else getattr(dataset, part)
    return list(map(str, files))


def _sources(typed: list[str], chosen: dict[str, Any], *, expand: bool) -> list[str]:
    tables = chosen.pop("event_table") or [None]
    if len(tables) == 1 and (tables[0] is None or "{stem}" in tables[0]):
        tables *= len(typed)
    if len(tables) != len(typed):
        raise InputError(
            f"There are {len(typed)} recording(s) and {len(tables)} event table(s). Give "
            "--event-table once for each, or as a pattern such as '{stem}_events.csv'."
        )
    sources = [
        with_options(source, **chosen, event_table=table)
        for source, table in zip(typed, tables, strict=True)
    ]
    return [each for source in sources for each in expand_folder(source)] if expand else sources
