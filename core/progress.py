"""How long computations report to whoever shows their progress."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Self, TypeVar

T = TypeVar("T")

LINE_EVERY_S = 10.0  # of progress, where there is no terminal to redraw

Progress = Callable[[float, str], None]
"""Called with the share done, from 0 to 1, and a short note. Raising from it cancels the work."""


class RateNote(str):
    """The note of a check while crafting. It reads as text, and holds its figure as a value.

    Attributes:
        rate: The best rate of success so far, from 0 to 1, on a few of the crafting trials.
    """

    rate: float

    @classmethod
    def of(cls, rate: float) -> Self:
        """The note that reads ``rate 0.93``."""
        note = cls(f"rate {rate:.2f}")
        note.rate = float(rate)
        return note


def silent(done: float, note: str) -> None:
    """Report to nobody."""


def in_lines(title: str, write: Callable[[str], object]) -> Progress:
    """Report as plain lines for a log: at once, and then every ``LINE_EVERY_S`` at most."""
    due = 0.0

    def report(done: float, note: str) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + LINE_EVERY_S
            write(f"{title}: {done:.0%}, {note}" if note else f"{title}: {done:.0%}")

    return report


def part(progress: Progress, start: float, stop: float) -> Progress:
    """Report a step that takes the part from ``start`` to ``stop`` of the whole."""
    return lambda done, note: progress(start + (stop - start) * done, note)


def in_parts(progress: Progress, items: Sequence[T]) -> Iterator[tuple[T, Progress]]:
    """Each item, with the ``part`` that is its equal share of the whole."""
    for number, item in enumerate(items):
        yield item, part(progress, number / len(items), (number + 1) / len(items))
