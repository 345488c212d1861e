"""Substitutes: networks that learn to copy a victim from its answers to made-up queries.

Nothing here is given the victim or any real data. It gets an ``Oracle``, a ``Space`` that holds
what the attacker is assumed to know, and an untrained ``Student``.
"""

from .eeg import Trials
from .extraction import METHODS, extract
from .images import Pictures
from .learner import Checkpoint, Student
from .oracle import Oracle, Predict, VictimError, decisions
from .space import Space

__all__ = [
    "METHODS",
    "Checkpoint",
    "Oracle",
    "Pictures",
    "Predict",
    "Space",
    "Student",
    "Trials",
    "VictimError",
    "decisions",
    "extract",
]
