"""How long computations report to whoever shows their progress."""

from collections.abc import Callable

Progress = Callable[[float, str], None]
"""Called with the share done, from 0 to 1, and a short note. Raising from it cancels the work."""


def silent(done: float, note: str) -> None:
    """Report to nobody."""


def part(progress: Progress, start: float, stop: float) -> Progress:
    """Report a step that takes the stretch from ``start`` to ``stop`` of the whole."""
    return lambda done, note: progress(start + (stop - start) * done, note)
