"""The recordings that a model's Epochs were made from, as they were before the user's steps.

MNE filters a Raw in place, so the one at hand has seldom kept its samples. A decoder that was made
from it would have no filter, and be wrong on every file and stream. So its files stand for it.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ....core import InputError, Recording, listing
from ....streamer import read_recording


def readings(sources: Any) -> Iterator[tuple[list[Any], list[str]]]:
    """What may stand for the ``sources``, the best first, each with its notes for the decoder."""
    is_many = isinstance(sources, Iterable) and not isinstance(sources, str)
    given = list(sources) if is_many and not hasattr(sources, "info") else [sources]
    if not given or sources is None:
        raise InputError(
            "Give the recordings that the Epochs were cut from, too. Epochs do not record the kind "
            "of their filter, which every template must pass, and lack the signal before it."
        )
    stored = [_as_stored(each) for each in given]
    yield [one for files, own in zip(stored, given, strict=True) for one in files or [own]], []
    if any(stored):
        note = (
            "It was imported with a Raw that was changed in a way that it does not repeat. Give it "
            "only recordings that are changed alike, and not files such as "
            f"{listing(Path(each.name).name for files in stored for each in files)}."
        )
        yield given, [note]


def _as_stored(given: Any) -> list[Recording]:
    """The files of a Raw whose samples are no longer theirs. For anything else, none."""
    paths = list(dict.fromkeys(getattr(given, "filenames", ()))) if hasattr(given, "info") else []
    if not paths or not all(paths) or not given.preload:
        return []
    try:
        stored = [read_recording(path) for path in paths]
    except InputError:  # They have gone, or MNE's name for them is that of a part.
        return []
    own = read_recording(given)
    with suppress(InputError):  # Its channels have other names.
        rows = [each.pick(own.ch_names).data for each in stored]
        if _is_part(own.data, np.hstack(rows)):
            return []
    return stored


def _is_part(part: np.ndarray, whole: np.ndarray) -> bool:
    """Whether the samples (n_channels, n_times) stand unchanged within the others."""
    n_times = part.shape[1]
    starts = np.flatnonzero(
        (whole[:, : max(whole.shape[1] - n_times + 1, 0)] == part[:, :1]).all(0)
    )
    return any(np.array_equal(whole[:, start : start + n_times], part) for start in starts[:16])
