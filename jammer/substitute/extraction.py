"""The loop of a run: propose, ask, learn, and keep what is needed to resume."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...core import InputError, Progress
from ...core.device import gpu_memory
from ...core.storage import pack, read_file, unpack, write_atomically
from .methods import METHODS, Learner, Substitute
from .oracle import Oracle

_SAVE_EVERY_S = 15.0
_CHECKED, _CHECKED_AT_COUNT = 50, 1000  # new queries on which agreement is measured
KIND = "substitute run"
FORMAT_VERSION = 1

Weights = dict[str, Tensor]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    weights: Weights
    agreement: float | None  # with the victim on the last queries, before it learned from them


def _seed(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def _weights(substitute: Substitute) -> Weights:
    return {name: value.cpu().clone() for name, value in substitute.network.state_dict().items()}


@torch.no_grad()
def _agreement(learner: Learner, codes: NDArray[np.uint8], answers: NDArray[np.float32]) -> float:
    model = learner.best().frozen()
    batches = np.array_split(codes, math.ceil(len(codes) / _CHECKED))
    decided = torch.cat([model(learner.inputs(batch)).argmax(1) for batch in batches])
    return float(np.mean(decided.cpu().numpy() == answers.argmax(1)))


def extract(
    oracle: Oracle,
    new_substitute: Callable[[], Substitute],
    counts: Sequence[int],
    method: str,
    seed: int,
    state: Path | None,
    progress: Progress,
) -> dict[int, Checkpoint]:
    """The substitute after each count of queries, from one run. At 0 it is untrained.

    Progress is saved to the file ``state``, and taken up from there. Queries that the oracle
    holds from an earlier run are learned from in their turn, and not paid for again.
    """
    with gpu_memory(), torch.random.fork_rng(range(torch.cuda.device_count())):
        _seed(seed)
        learner = METHODS[method](new_substitute(), oracle.space, oracle.labels_only)
        spent = 0
        found = {0: Checkpoint(_weights(learner.substitute), None)}
        if state and (resumed := load_state(state, learner, counts, oracle.spent)):
            spent, found = resumed
        saved_at = time.monotonic()
        note = ""
        for count in sorted(set(counts) - set(found)):
            while spent < count:
                progress(spent / max(counts), f"{spent} queries{note}")
                size = learner.round_size(spent)
                n_new = size if count - spent >= 1.5 * size else count - spent
                _seed(seed, 1, spent)  # so that a resumed run draws what an unbroken one does
                oracle.ask(learner.propose(n_new).cpu().numpy()[oracle.spent - spent :])
                spent += n_new
                codes, answers = oracle.paid(spent)
                n_checked = min(n_new, _CHECKED_AT_COUNT if spent == count else _CHECKED)
                agreement = _agreement(learner, codes[-n_checked:], answers[-n_checked:])
                note = f", agreement {agreement:.2f}"
                learner.learn(codes, answers, n_new)
                if spent == count:
                    found[count] = Checkpoint(_weights(learner.best()), agreement)
                if state and (spent == count or time.monotonic() > saved_at + _SAVE_EVERY_S):
                    save_state(state, learner, spent, found)
                    saved_at = time.monotonic()
    progress(1.0, f"{max(counts)} queries{note}")
    return {count: found[count] for count in counts}


def save_state(path: Path, learner: Learner, spent: int, found: Mapping[int, Checkpoint]) -> None:
    """Store how far a run has learned. Losing this file costs time, but no query."""
    groups = {f"found{count}": each.weights for count, each in found.items()}
    for number, module in enumerate(learner.modules):
        groups[f"module{number}"] = module.state_dict()
    for number, optimiser in enumerate(learner.optimisers):
        for index, moments in enumerate(optimiser.moments):
            groups[f"optimiser{number}.{index}"] = moments._asdict()
    tensors = {
        f"{group}/{name}": value.numpy(force=True)
        for group, values in groups.items()
        for name, value in values.items()
    }
    metadata = {"spent": spent, "agreements": [(n, each.agreement) for n, each in found.items()]}
    write_atomically(path, pack(KIND, FORMAT_VERSION, tensors, metadata))


def load_state(
    path: Path, learner: Learner, counts: Sequence[int], n_paid: int
) -> tuple[int, dict[int, Checkpoint]] | None:
    """Restore ``learner``, and give the queries learned from and the checkpoints so far.

    None if there is no such file, or if it has passed one of ``counts`` without stopping there.
    """
    try:
        content = read_file(path, KIND)
        with unpack(content, KIND, FORMAT_VERSION, source=str(path)) as (tensors, metadata):
            spent, passed = metadata["spent"], dict(metadata["agreements"])
    except InputError:
        return None
    to_go = [count for count in counts if count not in passed]
    if to_go and spent > min(n_paid, min(to_go) - 1):
        return None

    groups: dict[str, Weights] = {}
    for key, value in tensors.items():
        group, name = key.split("/")
        groups.setdefault(group, {})[name] = torch.from_numpy(np.array(value))
    for number, module in enumerate(learner.modules):
        module.load_state_dict(groups[f"module{number}"])
    for number, optimiser in enumerate(learner.optimisers):
        for index in range(len(optimiser.weights)):
            if stored := groups.get(f"optimiser{number}.{index}"):
                optimiser.restore(index, stored)
    return spent, {count: Checkpoint(groups[f"found{count}"], passed[count]) for count in passed}
