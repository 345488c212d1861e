"""From raw EEG to a classifier's input: on a stream, and from whole recordings."""

from .signals import conform
from .trials import is_artefact, no_trials, whole_trials

__all__ = ["conform", "is_artefact", "no_trials", "whole_trials"]
