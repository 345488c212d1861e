"""Attacks against decoders: measures and evaluation."""

from .evaluation import Evaluation, evaluate
from .measures import Trial

__all__ = ["Evaluation", "Trial", "evaluate"]
