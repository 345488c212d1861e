"""Offline evaluation: recordings go through the same stages as a live stream does."""

from .deciding import cue_positions
from .offline import attacked_trials, attacker_hits, evaluate
from .streams import (
    add_to_epochs,
    as_stream,
    chunks_under,
    decibels,
    energies,
    epoch_rows,
    trial_windows,
)

__all__ = [
    "add_to_epochs",
    "as_stream",
    "attacked_trials",
    "attacker_hits",
    "chunks_under",
    "cue_positions",
    "decibels",
    "energies",
    "epoch_rows",
    "evaluate",
    "trial_windows",
]
