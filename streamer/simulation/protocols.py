"""The simulated experiments: each paradigm's cap and cues, put together into a recording."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core import Event, InputError, Recording, unknown
from . import signals
from .head import Floats, Head
from .signals import SFREQ, SimulatedRun

PREFIX = "simulated:"
MARGIN_S = 5.0  # before the first cue and after the last

_MOTOR_CAP = (
    *("Fz", "FC3", "FC1", "FCz", "FC2", "FC4"),
    *("C5", "C3", "C1", "Cz", "C2", "C4", "C6"),
    *("CP3", "CP1", "CPz", "CP2", "CP4", "P1", "Pz", "P2", "POz"),
)
_ERP_CAP = (
    *("F3", "Fz", "F4", "FC1", "FCz", "FC2", "C3", "Cz"),
    *("C4", "CPz", "P3", "Pz", "P4", "PO7", "Oz", "PO8"),
)
_SPELLER_CAP = ("Fz", "Cz", "P3", "Pz", "P4", "PO7", "Oz", "PO8")
_VISUAL_CAP = ("PO7", "PO3", "POz", "PO4", "PO8", "O1", "Oz", "O2")

_KEYS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ123456789_"  # row after row
_LINES = tuple(f"{kind}{number}" for kind in ("row", "col") for number in range(1, 7))
_ROUNDS = 5  # for each character; in a round, every row and column flashes once
_FLASH_INTERVAL_S, _PAUSE_S = 0.125, 2.0
_WORDS = (
    *("BACK", "BOOK", "CALL", "COLD", "COME", "DOOR", "FINE", "FOOD", "GIVE", "GOOD", "HELP"),
    *("HOME", "JAZZ", "LOVE", "MORE", "NEXT", "OPEN", "QUIT", "READ", "REST", "STAY", "WARM"),
)


def _blocks(
    block: Sequence[str], interval_s: tuple[float, float], rng: np.random.Generator, n_trials: int
) -> list[Event]:
    """The labels of ``block``, shuffled anew each time, the least to the most seconds apart."""
    blocks = np.tile(block, (math.ceil(n_trials / len(block)), 1))
    labels = rng.permuted(blocks, axis=1).ravel()[:n_trials]
    onsets_s = MARGIN_S + np.cumsum([0, *rng.uniform(*interval_s, n_trials - 1)])
    cues = np.rint(onsets_s * SFREQ).astype(np.int64)
    return list(map(Event, cues.tolist(), labels.tolist()))


def _spelling(rng: np.random.Generator, n_flashes: int) -> list[Event]:
    """Words with ``_`` after each, spelled from flashing rows and columns."""
    n_characters = math.ceil(n_flashes / (_ROUNDS * len(_LINES)))
    text = ""
    while len(text) < n_characters:
        text += "".join(f"{word}_" for word in rng.permutation(_WORDS))
    events, cue = [], round(MARGIN_S * SFREQ)
    for character in text[:n_characters]:
        row, column = divmod(_KEYS.index(character), 6)
        events.append(Event(cue - 1, f"char/{character}"))
        for line in rng.permuted(np.tile(_LINES, (_ROUNDS, 1)), axis=1).ravel():
            kind = "target" if line in (f"row{row + 1}", f"col{column + 1}") else "nontarget"
            events.append(Event(cue, f"{kind}/{line}"))
            cue += round(_FLASH_INTERVAL_S * SFREQ)
        cue += round(_PAUSE_S * SFREQ)
    return events


@dataclass(frozen=True)
class _Protocol:
    ch_names: tuple[str, ...]
    n_trials: int
    schedule: Callable[[np.random.Generator, int], list[Event]]  # for a number of trials
    response: Callable[[SimulatedRun], Floats]  # (n_channels, n_times), microvolts
    background: float = 1.0  # a factor on its usual size


_IMAGINING = partial(_blocks, tuple(signals.MOTOR_AREAS), (5.0, 6.0))
_FLASHING = partial(_blocks, ("target", *["nontarget"] * 5), (0.25, 0.25))
_JUDGING = partial(_blocks, ("error", *["correct"] * 3), (1.8, 2.4))
_WATCHING = partial(_blocks, tuple(signals.FLICKER_HZ), (5.0, 5.5))
# A paradigm's place seeds its runs, so new ones go last.
_PROTOCOLS = {
    "mi": _Protocol(_MOTOR_CAP, 144, _IMAGINING, signals.imagery),
    "p300": _Protocol(_ERP_CAP, 1800, _FLASHING, signals.oddball),
    "ern": _Protocol(_ERP_CAP, 420, _JUDGING, signals.feedback),
    "speller": _Protocol(_SPELLER_CAP, 1800, _spelling, signals.speller),
    "ssvep": _Protocol(_VISUAL_CAP, 96, _WATCHING, signals.flicker, background=0.35),
}


def simulate(
    paradigm: str, *, seed: int = 1, run: int = 1, n_trials: int | None = None
) -> Recording:
    """One run of a simulated subject, at 128 Hz. It proves nothing about people.

    Args:
        paradigm: ``mi`` (left, right, feet and tongue on 22 channels), ``p300`` (target and
            nontarget on 16), ``ern`` (error and correct on 16), ``speller`` (30 characters, each
            from 5 rounds of 6 rows and 6 columns, on 8) or ``ssvep`` (8.57, 10, 12 and 15 Hz on
            8). No other can be simulated.
        seed: The subject. It fixes the head, the rhythms' frequencies and the latencies.
        run: Draws the trials, a speller's words and the noise.
        n_trials: In place of the paradigm's usual number. A speller's trials are its flashes,
            60 to a character, and it finishes the last character.
    """
    if paradigm not in _PROTOCOLS:
        error = unknown("simulated paradigm", paradigm, _PROTOCOLS)
        raise InputError(f"{error} Any other paradigm needs real recordings.")
    protocol = _PROTOCOLS[paradigm]
    if n_trials is None:
        n_trials = protocol.n_trials
    if min(seed, run) < 0 or n_trials < 1:
        raise InputError("A simulation needs a seed and a run from 0, and at least one trial.")

    traits = np.random.default_rng([0, seed])
    rng = np.random.default_rng([1, seed, run, list(_PROTOCOLS).index(paradigm)])
    events = protocol.schedule(rng, n_trials)
    cues = np.array([sample for sample, _ in events])
    labels = np.array([label.partition("/")[0] for _, label in events])
    n_times = int(cues[-1] + MARGIN_S * SFREQ)

    state = SimulatedRun(Head(protocol.ch_names, traits), traits, rng, cues, labels, n_times)
    data = protocol.background * signals.background(state) + protocol.response(state)
    return Recording(
        name=f"{PREFIX}{paradigm}:{seed}:{run}",
        data=data.astype(np.float32),
        sfreq=SFREQ,
        ch_names=protocol.ch_names,
        events=tuple(events),
        simulated=True,
    )


def simulate_source(source: str) -> Recording:
    """The run named by ``simulated:PARADIGM[:SUBJECT[:RUN]]``. Both numbers default to 1."""
    parts = re.fullmatch(rf"{PREFIX}([^:]*)(?::(\d{{1,9}}))?(?::(\d{{1,9}}))?", source)
    if not parts:
        raise InputError(
            f"Cannot read {source!r}. Write simulated:PARADIGM, simulated:PARADIGM:SUBJECT or "
            "simulated:PARADIGM:SUBJECT:RUN with whole numbers, such as simulated:mi:2:1."
        )
    return simulate(parts[1].lower(), seed=int(parts[2] or 1), run=int(parts[3] or 1))
