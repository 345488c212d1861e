"""What commands print: results on standard output, everything else on standard error."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from rich import progress as bars
from rich.console import Console

from ..core import Progress, Template

# Names from users' files are printed as they are, never read as markup.
out = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
err = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def print_json(result: Mapping[str, Any]) -> None:
    print(json.dumps(result, allow_nan=False))


def warn(message: str) -> None:
    err.print(f"Warning: {message}", style="yellow")


@contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """A bar on standard error. It appears with the first report, so after input is checked."""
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
    aim = "non-target" if template.target is None else f"towards {template.target}"
    return (
        f"{template.method}, {aim}, {template.timing} on the {template.inject}, "
        f"xi {template.xi:g} (at most {template.max_uv:.2f} \N{MICRO SIGN}V)"
    )
