"""The only way from an attacker to its victim: counted queries, within a hard budget."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ...core import InputError, option
from .spaces import QuerySpace

Predict = Callable[[NDArray], ArrayLike]
"""A victim: from n inputs to probabilities (n, n_classes) or to class numbers (n,)."""
Answers = NDArray[np.float32]  # (n, n_classes)

MAX_BYTES = 16 * 2**30  # of the queries and answers of one run
_VALUES_A_CALL, _QUERIES_A_CALL = 2**20, 1000
_SUM_TOLERANCE = 0.05  # leaves room for probabilities that were rounded


class VictimError(InputError):
    """The victim gave no usable answer."""


def _checked(reply: ArrayLike, n_queries: int, n_classes: int, labels_only: bool) -> Answers:
    def nonsense(what: str) -> VictimError:
        return VictimError(f"The victim answered {what}. Check the model behind it.")

    try:
        answers = np.asarray(reply, np.float64)
    except (OverflowError, TypeError, ValueError) as error:
        raise nonsense("something other than a table of numbers") from error
    if answers.shape == (n_queries,):
        if not np.isin(answers, np.arange(n_classes)).all():
            raise nonsense(f"labels other than the class numbers 0 to {n_classes - 1}")
        if not labels_only:
            raise VictimError(
                f"The victim answers with labels only. Add {option('labels_only', True)}."
            )
    elif answers.shape != (n_queries, n_classes):
        raise nonsense(
            f"values of shape {answers.shape} to {n_queries} queries about {n_classes} classes"
        )
    elif not ((answers >= 0).all() and (abs(answers.sum(1) - 1) <= _SUM_TOLERANCE).all()):
        raise nonsense("values that are not probabilities, from 0 to 1 with a sum of 1")
    elif labels_only:
        answers = answers.argmax(1)
    return (answers[:, None] == np.arange(n_classes) if labels_only else answers).astype(np.float32)


def _calls(inputs: NDArray) -> list[NDArray]:
    """The inputs in batches that an endpoint takes at once."""
    size = min(max(1, _VALUES_A_CALL // math.prod(inputs.shape[1:])), _QUERIES_A_CALL)
    return [inputs[start : start + size] for start in range(0, len(inputs), size)]


def decisions(predict: Predict, inputs: NDArray, n_classes: int) -> Answers:
    """For an auditor, outside any budget: 1 for the class that each input is decided as."""
    return np.concatenate(
        [_checked(predict(batch), len(batch), n_classes, True) for batch in _calls(inputs)]
    )


@contextmanager
def _keeping_in(ledger: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot keep the queries in {ledger}: {error.strerror}. "
            "Make room there, or keep them in another place."
        ) from error


class Oracle:
    """Asks the victim, and keeps each query with its answer.

    With a ``ledger`` they are appended to that file as they arrive, and those that it already
    holds count as spent. An answer is probabilities; with ``labels_only``, 1 for the decided class.
    """

    def __init__(
        self,
        predict: Predict,
        space: QuerySpace,
        budget: int,
        *,
        labels_only: bool = False,
        ledger: Path | None = None,
    ) -> None:
        record = np.dtype([("code", "u1", space.shape), ("answer", "<f4", (space.n_classes,))])
        most = MAX_BYTES // record.itemsize
        if not 0 <= budget <= most:
            raise InputError(f"A run on this victim makes at most {most} queries, not {budget}.")
        self.space, self.budget, self.labels_only = space, budget, labels_only
        self._predict, self._ledger = predict, ledger
        try:
            self._records = np.empty(budget, record)
        except MemoryError:
            raise InputError(f"{budget} queries do not fit in memory. Ask for fewer.") from None
        self.spent = self._read(ledger) if ledger else 0

    def paid(self, stop: int) -> tuple[NDArray[np.uint8], Answers]:
        """The codes and the answers of the first ``stop`` queries."""
        records = self._records[: min(stop, self.spent)]
        return records["code"], records["answer"]

    def ask(self, codes: NDArray[np.uint8]) -> None:
        """Spend one query on each code. None is sent unless the budget covers them all."""
        if self.spent + len(codes) > self.budget:
            raise InputError(
                f"{len(codes)} more queries would pass the budget of {self.budget}, of which "
                f"{self.spent} are spent. Raise the budget."
            )
        for batch in _calls(codes):
            try:
                reply = self._predict(self.space.for_victim(batch))
                answers = _checked(reply, len(batch), self.space.n_classes, self.labels_only)
            except VictimError as error:
                if self._ledger is None or not self.spent:
                    raise
                raise VictimError(
                    f"{error} The {self.spent} queries answered so far are kept in "
                    f"{self._ledger.parent}, and the same command resumes from them."
                ) from error
            records = self._records[self.spent : self.spent + len(batch)]
            records["code"], records["answer"] = batch, answers
            if self._ledger:
                with _keeping_in(self._ledger), self._ledger.open("ab") as file:
                    file.write(records.tobytes())
                    file.flush()
                    os.fsync(file.fileno())
            self.spent += len(batch)

    def _read(self, ledger: Path) -> int:
        size = self._records.itemsize
        with _keeping_in(ledger):
            # Opened for writing too, so that a bad path fails before a query is paid for.
            ledger.parent.mkdir(parents=True, exist_ok=True)
            with ledger.open("a+b") as file:
                file.truncate(file.tell() // size * size)  # A crash may have cut the last record.
                file.seek(0)
                return file.readinto(self._records.view(np.uint8).data) // size
