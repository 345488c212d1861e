"""Arguments and options that several commands share, and how messages spell them."""

import shlex
from collections.abc import Container, Mapping, Sequence
from copy import copy
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Context, Option, Typer
from typer.core import TyperCommand
from typer.main import get_command

from .. import decoder, streamer
from ..core import InputError, Recording, Registry, Settings, Template, find_name, option
from ..core.confine import open_to
from ..core.device import device_name
from ..core.eeg.event_text import spell_events
from ..core.eeg.template import with_text
from ..core.live.address import BenchAddress
from ..core.network import NETWORK, PEERS, NetworkAccess, read_token
from ..decoder import MODELS, PARADIGMS
from ..streamer import ReadOptions, Source, read_recording
from .output import progress_bar, warn

# The flags that are not their Python keyword with dashes.
_FLAGS = {"n_channels": "--mini-channels", "n_samples": "--samples", "max_queries": "--queries"}
# Where to give an option that the messages of other commands mention too.
_COMMANDS = {"window": "train", "method": "craft", "inject": "craft", "trust_code": "decode"}
_COMMANDS |= {"timing": "craft", "layout": "train", "frequencies": "train", "cues_of": "jam"}
SEED_RANGE: dict[str, Any] = {"min": 0, "max": 2**32 - 1}
S = TypeVar("S", bound=Settings)


def setting(model: type[Settings], name: str, *flags: str, metavar: str | None = None) -> Any:
    """The option for a field of ``model``, with the field's default and help."""
    field = model.model_fields[name]
    return Option(
        field.default, *flags, metavar=metavar, help=field.description, case_sensitive=False
    )


def settings_of(ctx: Context, model: type[S], **parsed: object) -> S:
    """A ``model`` from the command's parameters that have its fields' names, or ``parsed`` ones."""
    typed = {name: value for name, value in ctx.params.items() if name in model.model_fields}
    return model(**typed | parsed)


def one_of(registry: Registry[Any], help: str, *others: str) -> Any:
    """An option that takes a registered name in any letter case, or one of the ``others``."""

    def find(name: str | None) -> str | None:
        return name and find_name(registry.kind, name, [*registry, *others])

    return Option(metavar="|".join([*registry, *others]), callback=find, help=help)


def source_argument(metavar: str, help: str) -> Any:
    """A recording stays text while the line is parsed. ``Reads`` then makes it a ``Source``."""
    return Argument(metavar=metavar, parser=str, help=help)


SOURCES_HELP = "EEG files, a BIDS folder, or simulated:PARADIGM, such as simulated:speller."
Recordings = Annotated[list[Source], source_argument("RECORDING...", SOURCES_HELP)]
OptionalRecordings = Annotated[list[Source] | None, source_argument("RECORDING...", SOURCES_HELP)]
DecoderFile = Annotated[Path, Argument(metavar="DECODER", help="A file from `train` or `import`.")]
TemplateFile = Annotated[Path | None, Option("--template", help="Add this file, made by `craft`.")]
Spell = Annotated[
    str | None, Option(metavar="TEXT", help="What a speller's template writes. [default: each key]")
]
Out = Annotated[Path, Option("--out", help="The file to write.")]
Events = Annotated[
    str | None,
    Option(
        help="The cues to decode, as LABEL=class or LABEL, with commas between. A label that has "
        "a comma may stand in double quotes. "
        "[default: the source's own, or every label if all look like classes]"
    ),
]
Paradigm = Annotated[
    str | None,
    one_of(PARADIGMS, "The kind of task. [default: the source's own, or mi if the cues fit it]"),
]
Window = Annotated[
    str | None,
    Option(metavar="START,END", help="A trial, in seconds from its cue. [default: the paradigm's]"),
]
Layout = Annotated[
    str | None,
    Option(metavar="ROWS", help="A speller's rows of keys, with spaces between. [default: 6 x 6]"),
]
Frequencies = Annotated[
    str | None,
    Option(metavar="CLASS=HZ,...", help="For SSVEP, if the classes' names do not tell."),
]
Model = Annotated[str, one_of(MODELS, "What to train.")]
Set = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="One of the settings below.")
]
Speed = Annotated[float, Option(help="How many times faster than real time to replay.")]
Seed = Annotated[int, Option(**SEED_RANGE, help="Makes the result repeatable.")]
Device = Annotated[str, Option(callback=device_name, help="auto, cpu, cuda or cuda:N.")]
TrustCode = Annotated[
    bool, Option("--trust-code", help="Run the Python code or the pickle of your own model.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace any file in the way, and keep no copy of it.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object and nothing else.")]


def parse_settings(typed: Sequence[str] | None, **named: object) -> dict[str, object]:
    """Each ``NAME=VALUE`` of ``--set``, and those of the ``named`` options that were given."""
    settings = {name: value for name, value in named.items() if value is not None}
    for item in typed or ():
        name, equals, value = (part.strip() for part in item.partition("="))
        if not equals:
            raise InputError(f"Cannot read {item!r} in --set. Write NAME=VALUE.")
        if (name := name.lower().replace("-", "_")) in settings:
            raise InputError(f"The setting {name} is given twice. Keep one.")
        settings[name] = value
    return settings


def read_recordings(sources: Sequence[str | Source]) -> list[Recording]:
    """Read each, and warn of what its reader set aside or assumed."""
    recordings = [read_recording(source) for source in sources]
    for recording in recordings:
        warn(*(f"{recording.name}: {note}" for note in recording.notes))
    return recordings


def read_decoder(path: Path, device: str, trust_code: bool) -> "decoder.Decoder":
    """A file that is missing, or is no decoder, is refused before torch loads."""
    decoder.DecoderSpec.load(path)
    return decoder.Decoder.load(path, device, trust_code=trust_code)


def read_template(path: Path | None, spell: str | None) -> Template | None:
    """The file of ``--template``, set to the text of ``--spell``."""
    return with_text(Template.load(path) if path else None, spell)


def as_flag(name: str, value: object, flags: Container[str] | None = None) -> str:
    """An option as the command line takes it, such as ``--timing mini``.

    One that is not among ``flags``, those of the command in use, is spelled as it can be given.
    """
    flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
    if isinstance(value, Mapping):
        value = spell_events(value)
    elif isinstance(value, list | tuple):
        value = ",".join(map(str, value))
    typed = flag if value is None or value is True else f"{flag} {shlex.quote(str(value))}"
    if flags is None or flag in flags:
        return typed
    if name in _COMMANDS:
        return f"`{_COMMANDS[name]} {typed}`"
    if name in ReadOptions.model_fields:
        return f"PATH::{name}={value or '...'}"
    return name if value is None else f"{name}={shlex.quote(str(value))}"


DEFAULT_PORT = 8000
DEFAULT_HOME = Path("~/.neurojam")

Port = Annotated[int, Option(min=1, max=65535, help="The port to serve on.")]
Home = Annotated[
    Path,
    Option(metavar="DIR", envvar="NEUROJAM_HOME", file_okay=False, help="Where files are kept."),
]
Broker = Annotated[str, Option(metavar="HOST:PORT", envvar="NEUROJAM_BROKER", help="MQTT broker.")]
Run = Annotated[
    str, Option(metavar="ID", envvar="NEUROJAM_RUN", help="The id that a bench's services share.")
]
Dashboard = Annotated[
    str, Option(metavar="URL", envvar="NEUROJAM_DASHBOARD", help="Where files are fetched from.")
]
UseNetwork = Annotated[
    bool, Option("--network", envvar=NETWORK, help="Talk to other hosts, with the bench's token.")
]
OtherHosts = Annotated[bool, Option("--network", envvar=NETWORK, help="Allow another host.")]
Peers = Annotated[
    str | None, Option(metavar="HOST,HOST", envvar=PEERS, help="With --network: where LSL looks.")
]


def choose_network(
    wanted: bool, peers: str | None = None, *, serves: bool = False
) -> NetworkAccess | None:
    """One that ``serves`` makes the token if there is none."""
    if not wanted:
        if peers:
            raise InputError("--peers names other hosts, so it needs --network.")
        return None
    hosts = tuple(filter(None, map(str.strip, (peers or "").split(","))))
    return NetworkAccess(read_token(create=serves), hosts)


def lsl_bench(broker: str, run: str, network: bool, peers: str | None) -> BenchAddress:
    """The bench of a service that uses LSL, which is from now on held to the same hosts."""
    bench = BenchAddress(broker, run, choose_network(network, peers))
    open_to(bench.network)
    return bench


DATASET_HELP = "physionet, bci-iv-2a, epfl-p300 or any of MOABB's imagery, P300 and SSVEP sets."
_UNIT_HELP = "What the file's numbers are: V, mV, uV, nV, or microvolts a step."
_TABLE_HELP = "Events as CSV or TSV: once for each recording, or with {stem} for its path."

_reading = Typer(add_completion=False, rich_markup_mode=None)


def _text(metavar: str, text: str) -> Any:
    return Option(None, metavar=metavar, help=text)


@_reading.command()
def _reading_options(
    unit: str = Option(None, "--unit", metavar="UNIT", help=_UNIT_HELP),
    sfreq: str = _text("HZ", "The rate of a file that states none."),
    resample: str = _text("HZ", "Change the rate. A decoder does so unasked."),
    channels: str = _text("A,B", "Read only these channels."),
    names: str = _text("A,B", "Name each column, or each EEG channel. - drops one."),
    stream: str = _text("NAME", "The XDF stream or the array that holds the EEG."),
    markers: str = _text("A,B", "The columns, XDF streams or array that hold the events."),
    event_table: Annotated[list[str] | None, Option(metavar="FILE", help=_TABLE_HELP)] = None,
    dataset: str = _text("NAME[:SUBJECT]", DATASET_HELP),
) -> None:
    """Never run. ``Reads`` borrows its options."""


_READING_OPTIONS = get_command(_reading).params


def fetch_dataset(name: str) -> "streamer.Dataset":
    with progress_bar(f"Getting {name}") as progress:
        return streamer.load_dataset(name, progress=progress)


class Reads(TyperCommand):
    """Adds the reading options to a command with the argument ``sources``, or ``source``.

    It is given each recording as a ``Source``, which holds those options, and never sees the
    options themselves.
    """

    part = ""  # of a data set, that --dataset stands for; else all of it

    def __init__(self, *arguments: Any, **settings: Any) -> None:
        super().__init__(*arguments, **settings)
        argument = next(each for each in self.params if each.name in ("source", "sources"))
        self._required = argument.required
        *reading, dataset = map(copy, _READING_OPTIONS)
        self.params += reading
        if argument.name == "sources":
            argument.required = False  # A data set may stand for them.
            self.params.append(dataset)
        if self.part:
            dataset.help += f" Its {self.part.replace('_', '-')} runs."  # type: ignore[attr-defined]

    def invoke(self, ctx: Any) -> Any:
        values = ctx.params
        chosen = {name: values.pop(name, None) for name in ReadOptions.model_fields}
        typed = [values["source"]] if values.get("source") else list(values.get("sources") or ())
        if name := values.pop("dataset", None):
            if typed:
                raise InputError("Name recordings or --dataset, not both.")
            typed = self._use_dataset(name, ctx)
        if self._required and not typed:
            raise InputError("Name at least one recording, or a data set with --dataset.")
        if not typed:
            refuse_reading(chosen)
        sources = _sources(typed, chosen)
        if "sources" in values:
            values["sources"] = [each for source in sources for each in source.expand()]
        elif sources:
            values["source"] = sources[0]
        return super().invoke(ctx)

    def _use_dataset(self, name: str, ctx: Any) -> list[str]:
        """The data set's files. It also gives the task, unless the user has."""
        dataset = fetch_dataset(name)
        task = {"events": spell_events(dataset.events), "paradigm": dataset.paradigm}
        if dataset.window:
            task["window"] = "{:g},{:g}".format(*dataset.window)
        for key, own in task.items():
            if key in ctx.params and ctx.params[key] is None:
                ctx.params[key] = own
        if self.part and not dataset.training:
            raise InputError(
                f"{name} is a single recording, so none can be held out. Choose more runs, or use "
                "`demo` or `audit`, which split one in time."
            )
        files = getattr(dataset, self.part) if self.part else dataset.training + dataset.held_out
        return list(map(str, files))


class ReadsTraining(Reads):
    part = "training"


class ReadsHeldOut(Reads):
    part = "held_out"


class ReadsOrListens(Reads):
    """With ``--source``, four reading options describe that stream, and go to ``ctx.meta``."""

    def invoke(self, ctx: Any) -> Any:
        if ctx.params["feed"]:
            described = ("markers", "unit", "names", "channels")
            ctx.meta["stream"] = {name: ctx.params.pop(name) for name in described}
        return super().invoke(ctx)


def refuse_typed(ctx: Context, names: Container[str], why: str) -> None:
    """Refuse those parameters that would do nothing, if they were typed."""
    for parameter in ctx.command.params:
        source = ctx.get_parameter_source(parameter.name or "")
        if parameter.name in names and source and source.name == "COMMANDLINE":
            raise InputError(f"{parameter.opts[0]} {why}")


def refuse_reading(chosen: dict[str, Any]) -> None:
    """Where no recording is named, the reading options would do nothing."""
    if given := [name for name, value in chosen.items() if value]:
        raise InputError(
            f"{option(given[0])} says how to read a recording, and none is named here. In a "
            "study, put it after the path, as in run.csv::unit=mV."
        )


def _sources(typed: list[str], chosen: dict[str, Any]) -> list[Source]:
    tables: list[Any] = list(chosen.pop("event_table") or [None])
    if len(tables) == 1 and (tables[0] is None or "{stem}" in tables[0]):
        tables = [tables[0] for _ in typed]
    if len(tables) != len(typed):
        raise InputError(
            f"There are {len(typed)} recording(s) and {len(tables)} event table(s). Give "
            "--event-table once for each, or as a pattern such as '{stem}_events.csv'."
        )
    return [
        Source.parse(source).with_defaults(ReadOptions.of(**chosen, event_table=table))
        for source, table in zip(typed, tables, strict=True)
    ]
