"""A model's own predictions, from the arrays and files in which users keep them."""

import csv
import io
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ....core import InputError
from ....core.storage import read_file
from ...classifier import explained


def read_predictions(given: Any) -> np.ndarray:
    """Labels as text, shape (n_trials,), or scores as numbers, (n_trials, n_classes or 1)."""
    what = "`predictions`"
    if isinstance(given, str | os.PathLike):
        what, content = str(given), read_file(Path(given), "file of predictions")
        with explained(f"Cannot read {given}", "Save an array with np.save or np.savetxt."):
            is_npy = content.startswith(b"\x93NUMPY")
            given = np.load(io.BytesIO(content)) if is_npy else _table(content, Path(given))
    with explained(f"Cannot read {what}", "Give a label or a row of scores for each trial."):
        values = np.asarray(given.detach().cpu() if hasattr(given, "detach") else given)
    values = values.reshape(len(values), -1) if values.ndim and values.size else values
    if values.ndim != 2 or not values.size:
        raise InputError(f"{what} holds no predictions. Give a label or scores for each trial.")
    values = values.astype(str) if values.dtype.kind in "OS" else values
    try:
        numbers = values.astype(float)
    except ValueError:
        if values.shape[1] > 1:
            raise InputError(
                f"{what} has {values.shape[1]} columns, and not all are numbers. Keep one of "
                "labels, or one of scores for each class."
            ) from None
        return np.array([plain_value(each) for each in values[:, 0]])
    if np.isnan(numbers).any():
        raise InputError(f"{what} holds NaN. Give a prediction for every trial.")
    is_label = numbers.shape[1] == 1 and np.array_equal(numbers, numbers.round())
    return np.array([plain_value(each) for each in numbers[:, 0]]) if is_label else numbers


def _table(content: bytes, path: Path) -> list[list[str]]:
    """The rows of a text, less a header and a column that counts them, as pandas writes."""
    lines = [line.strip() for line in content.decode("utf-8-sig").splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    is_csv = path.suffix.lower() in (".csv", ".tsv")
    numeric = all(re.fullmatch(r"[\d\s.eE+-]+", line) for line in lines[1:] or lines)
    delimiter = next((each for each in "\t;," if each in lines[-1]), " " if numeric else "\0")
    if delimiter == ";":  # Such a spreadsheet has decimal commas.
        lines = [line.replace(",", ".") for line in lines]
    rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    if len(rows) == 1:  # All are on one line.
        return [[each] for each in rows[0]]
    counts = [row[0] for row in rows[1:]] == [str(number) for number in range(len(rows) - 1)]
    if counts and len(rows[-1]) > 1 and len(rows) > 3:
        return [row[1:] for row in rows[1:]]
    by_number = rows[0] == [str(number) for number in range(len(rows[0]))]
    if (by_number and len(rows[0]) > 1 and is_csv) or _is_header(rows):
        return rows[1:]
    return rows


def _is_header(rows: list[list[str]]) -> bool:
    """Whether words stand above numbers. Above labels, their count tells."""
    return not _are_numbers(rows[0]) and all(map(_are_numbers, rows[1:]))


def _are_numbers(row: list[str]) -> bool:
    with suppress(ValueError):
        return bool([float(each) for each in row])
    return False


def plain_value(label: object) -> str:
    """A label as text, the same for 1, 1.0 and True."""
    text = str(label).strip()
    with suppress(ValueError):
        return f"{float({'true': 1, 'false': 0}.get(text.casefold(), text)):.15g}"
    return text
