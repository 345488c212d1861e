"""Defences: adversarial training, peer regularisation and the live detector."""

from .adversarial import Adversary, Opponent
from .detector import Detector, Reading, calibrate, calibration_warnings
from .peer_layer import PeerLayer
from .peers import PeerClassifier

DEFENCES = ("adversarial", "peers")  # those that change how a decoder is trained

__all__ = [
    "DEFENCES",
    "Adversary",
    "Detector",
    "Opponent",
    "PeerClassifier",
    "PeerLayer",
    "Reading",
    "calibrate",
    "calibration_warnings",
]
