"""MkDocs hooks. They replace each ``<!-- generated: NAME -->`` with what the code says."""

import inspect
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import typer
from mkdocs.plugins import event_priority

from neurojam.audit import REGISTRIES, list_registered, study_schema
from neurojam.cli.app import app
from neurojam.core.live import messages as live_messages
from neurojam.dashboard.api.live import LiveUpdates
from neurojam.dashboard.api.schema_text import Schema, fields, kind, table
from neurojam.dashboard.app import create_app
from neurojam.dashboard.history.recorder import Recorder
from neurojam.dashboard.jobs.background import BackgroundTasks
from neurojam.dashboard.state.control import Control
from neurojam.dashboard.state.monitor import Monitor
from neurojam.dashboard.state.store import Store

ROOT = Path(__file__).parents[1]

STUDY_TABLES = {
    "Inclusion": "The table `inclusion`",
    "DecoderChoice": "A decoder",
    "AttackTable": "An attack",
    "Gate": "A gate",
    "AdaptiveBudget": "The table `adaptive`",
}


@event_priority(100)  # before mkdocstrings, which passes over a folder that is not there yet
def on_config(config: Any) -> None:
    """mkdocstrings finds a package by its path, so the folders are copied under their name."""
    package = ROOT / "build" / "api" / "neurojam"
    shutil.rmtree(package, ignore_errors=True)
    for marker in ROOT.glob("*/py.typed"):
        ignored = shutil.ignore_patterns("__pycache__", "static")
        shutil.copytree(marker.parent, package / marker.parent.name, ignore=ignored)
    (package / "__init__.py").touch()


def on_page_markdown(markdown: str, **_: Any) -> str:
    parts = {each.__name__: each for each in (commands, http, messages, registries, study)}

    markdown = re.sub(r"^- `neurojam\.[\w.]+`: [`\w, \n]+", api, markdown, flags=re.MULTILINE)
    return re.sub(r"<!-- generated: (\w+) -->", lambda at: "\n\n".join(parts[at[1]]()), markdown)


def commands(group: Any = None, prefix: str = "") -> Iterator[str]:
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
            continue
        context = command.context_class(
            command, info_name=f"neurojam {prefix}{name}", terminal_width=100
        )
        yield f"## {prefix}{name}"
        yield f"```text\n{command.get_help(context)}\n```"


def api(line: re.Match[str]) -> str:
    """A line that lists a module's names becomes their docstrings."""
    module, *names = re.findall(r"`([\w.]+)`", line[0])
    parts = []
    for name in names:
        parts.append(f"::: {module}.{name}")
        item = resolve_name(f"{module}.{name}")
        # Some settings have their help in their fields, and not in the docstring.
        if hasattr(item, "model_fields") and not re.search("Args:|Attributes:", item.__doc__):
            parts.append(fields(item.model_json_schema()))
    return "\n\n".join(["", *parts, ""])


def messages() -> Iterator[str]:
    rows = []
    for _, message in inspect.getmembers(live_messages, inspect.isclass):
        if issubclass(message, live_messages.Message) and message is not live_messages.Message:
            retained = "yes" if message.retained else "no"
            names = ", ".join(f"`{name}`" for name in message.model_fields)
            rows.append([f"`{message.topic}`", retained, message.__doc__, names])
    yield table("Topic | Retained | Says | Fields", sorted(rows))


def trait(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def registries() -> Iterator[str]:
    for registry in REGISTRIES:
        yield f"## {registry.capitalize()}"
        ours = [each for each in list_registered(registry) if each.package == "neurojam"]
        keys = list(ours[0].model_extra)
        rows = []
        for each in ours:
            traits = [trait(each.model_extra[key]) for key in keys]
            rows.append([f"`{each.name}`", each.title, each.summary, *traits])
        header = ["Name", "Title", "Summary", *(key.replace("_", " ").capitalize() for key in keys)]
        yield table(" | ".join(header), rows)
        for each in ours:
            if each.settings:
                yield f"### Settings of `{each.name}`"
                yield fields({"properties": each.settings})


def study() -> Iterator[str]:
    schema = study_schema()
    yield "## All keys\n\n### At the top"
    yield fields(schema)
    for name, title in STUDY_TABLES.items():
        yield f"### {title}"
        # The keys with no type are the settings of attacks and defences, which have their page.
        own = schema["$defs"][name]
        typed = {key: field for key, field in own["properties"].items() if kind(field)}
        yield fields(own | {"properties": typed})


def openapi() -> Schema:
    """The document of a dashboard that is never started."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        with closing(BackgroundTasks(home)) as tasks, closing(Recorder(home)) as recorder:
            monitor = Monitor(Store({}, home), recorder=recorder)
            control = Control(monitor, print)
            return create_app(monitor, control, LiveUpdates(monitor, []), tasks).openapi()


def http() -> Iterator[str]:
    document = openapi()

    def body(part: Schema) -> str:
        found = (kind(each["schema"]) for each in part.get("content", {}).values())
        return ", ".join(dict.fromkeys(found))

    rows = []
    for path, calls in document["paths"].items():
        for method, call in calls.items():
            answers = [
                f"{status} {body(answer) if status < '300' else answer['description']}"
                for status, answer in sorted(call["responses"].items())
                if "$ref" not in answer
            ]
            does = call.get("description", call["summary"])
            if takes := body(call.get("requestBody", {})):
                does += f"<br>Takes {takes}."
            rows.append([f"`{method.upper()} {path}`", does, "<br>".join(answers)])
    yield "## All calls"
    yield table("Call | Does | Answers", rows)
    yield "Calls share these errors, unless the table gives a status another meaning."
    shared = document["components"]["responses"].items()
    yield table("Status | Meaning", [[status, each["description"]] for status, each in shared])
    yield "## Their bodies"
    for name, schema in document["components"]["schemas"].items():
        yield f"#### {name}"
        yield schema.get("description", "").partition("\n\n")[0]
        yield fields(schema)
