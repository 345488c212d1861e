"""Recordings in: files, the simulated subject and the replay service."""

from .readers import read_recording
from .simulate import simulate

__all__ = ["read_recording", "simulate"]
