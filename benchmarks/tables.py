"""Writes measured tables into the pages of docs/results/."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean

from . import Row

PAGES = Path(__file__).parents[1] / "docs" / "results"

Table = list[Sequence[object]]  # the header, then the rows
Parts = Mapping[str, tuple[Callable, Callable]]  # by name: what measures, and what tabulates


def write_table(name: str, command: str, table: Table, *, update: bool = False) -> None:
    """Replace what stands between ``<!-- table: NAME -->`` and ``<!-- end -->`` in its page.

    With ``update``, a row replaces only the one with the same first cell, and the others stay.
    """
    header, *rows = [[str(cell) for cell in row] for row in table]
    page, place = _find(name)
    if update:
        by_name = {row[0]: row for row in read_table(name)[1:] + rows}
        rows = list(by_name.values())
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    lines.insert(1, "|---" * len(header) + "|")
    lines += ["", f"To measure it again: `{command}`", ""]
    before, after = place.string[: place.start(1)], place.string[place.end(1) :]
    page.write_text(before + "\n".join(lines) + after, "utf-8")


def read_table(name: str) -> list[list[str]]:
    """The header and the rows that a page holds."""
    _, place = _find(name)
    lines = [line for line in place[1].splitlines() if line.startswith("| ")]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def _find(name: str) -> tuple[Path, re.Match[str]]:
    marked = re.compile(rf"<!-- table: {re.escape(name)} -->\n(.*?)<!-- end -->", re.DOTALL)
    for page in PAGES.glob("*.md"):
        if place := marked.search(page.read_text("utf-8")):
            return page, place
    raise LookupError(f"No page in {PAGES} has a place for the table {name!r}.")


def printed(rows: Iterable[Row]) -> list[Row]:
    """Collect the rows, and print each as a line of JSON as soon as it is measured."""
    collected = []
    for row in rows:
        print(json.dumps(row), flush=True)
        collected.append(row)
    return collected


def write_parts(module: str, prefix: str, parts: Parts) -> None:
    """Measure and tabulate those that the command line names, or else all."""
    for name in sys.argv[1:] or parts:
        measure, tabulate = parts[name]
        command = f"python -m benchmarks.{module} {name}"
        write_table(f"{prefix}-{name}", command, tabulate(printed(measure())))


def write_parts_in_folder(module: str, prefix: str, parts: Parts) -> None:
    """The same, where the first argument is a folder that keeps what each part has trained."""
    folder, *names = sys.argv[1:]
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or parts:
        measure, tabulate = parts[name]
        command = f"python -m benchmarks.{module} FOLDER {name}"
        write_table(f"{prefix}-{name}", command, tabulate(printed(measure(Path(folder)))))


def grouped(rows: Iterable[Row], *keys: str) -> dict[tuple, list[Row]]:
    """The rows that share their values of ``keys``, in the order in which they first come."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[key] for key in keys)].append(row)
    return groups


def mean_rate(values: Iterable[float]) -> str:
    return f"{mean(values):.2f}"
