"""What commands print: results on standard output, everything else on standard error."""

import json
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python
from rich import progress as bars
from rich.columns import Columns
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from ..core import Progress, Template
from ..core.progress import in_lines


def _console(*, stderr: bool) -> Console:
    """Names from users' files are printed as they are, never read as markup."""
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=stderr)
    if not console.is_terminal:  # Rich takes a pipe for an old console, which is a column narrower.
        console.legacy_windows = False
    return console


out, err = _console(stderr=False), _console(stderr=True)


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False, default=to_jsonable_python))


def warn(*messages: str) -> None:
    for message in messages:
        err.print(f"Warning: {message}", style="yellow")


def report(
    result: BaseModel | dict[str, Any],
    as_json: bool,
    lines: Iterable[RenderableType],
    written: Path | None = None,
) -> None:
    """Print a result's warnings, then its JSON or else these lines, and the file written."""
    warn(*getattr(result, "warnings", ()))
    if as_json:
        facts = result if isinstance(result, dict) else result.model_dump()
        print_json({"out": written, **facts} if written else facts)
        return
    for line in lines:
        out.print(line, soft_wrap=not isinstance(line, Columns))
    if written:
        out.print(f"Wrote {written}")


def strong(text: str) -> Text:
    return Text(text, style="bold")


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    made = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        made.add_row(*row)
    return made


def if_simulated(simulated: bool) -> str:
    return " on simulated EEG" if simulated else ""


def progress_bar(title: str) -> AbstractContextManager[Progress]:
    """A bar on standard error, or plain lines if that is no terminal.

    It appears with the first report, so after input is checked.
    """
    return _bar(title) if err.is_interactive else _lines(title)


@contextmanager
def _lines(title: str) -> Iterator[Progress]:
    began, has_begun = time.monotonic(), False

    def write(line: str) -> None:
        nonlocal has_begun
        has_begun = True
        err.print(line)

    yield in_lines(title, write)
    if has_begun:
        err.print(f"{title}: done in {time.monotonic() - began:.0f} s")


@contextmanager
def _bar(title: str) -> Iterator[Progress]:
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
        bars.TextColumn("{task.fields[note]}", markup=False),
        console=err,
        redirect_stdout=False,
    )
    task = bar.add_task(title, total=1.0, note="")

    def report(done: float, note: str) -> None:
        bar.start()
        bar.update(task, completed=done, note=note)

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()


def describe_template(template: Template) -> str:
    aim = "untargeted" if template.target is None else f"towards {template.target}"
    if template.speller:
        aim = f"spelling {template.aim}"
    return (
        f"{template.method}, {aim}, {template.timing} on the {template.inject}, "
        f"xi {template.xi:g} (at most {template.max_uv:.2f} \N{MICRO SIGN}V)"
    )
