"""Attacks against decoders: measures, evaluation, and whole studies with their reports."""

from ..core.measures import Trial
from .auditing import run_study
from .evaluation import evaluate
from .evaluation_result import Evaluation
from .results import Results
from .study import Study, decoder_study, read_study

__all__ = [
    "Evaluation",
    "Results",
    "Study",
    "Trial",
    "decoder_study",
    "evaluate",
    "read_study",
    "run_study",
]
